package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/format/parse"
	"github.com/saltline/saltline/internal/input/files"
	"github.com/saltline/saltline/internal/support/notation"
)

// sendFlags are the flags of producer send. Those that need no conversion go straight to options.
type sendFlags struct {
	options parse.Options

	dryRun, replace bool
	skip            int64
	timeout         time.Duration

	format, encoding, delimiter, decimal, timeFormat, timezone, mapping string
}

func (f *sendFlags) register(command *cobra.Command) {
	flags, o := command.Flags(), &f.options
	flags.SortFlags = false
	flags.BoolVarP(&f.dryRun, "dry-run", "n", false, "show how the files are read, with counts and sums, and send nothing")
	flags.StringVar(&o.Device, "device", "", "`name` of the device of every row; {file} stands for the file's name")
	flags.StringSliceVar(&o.DeviceFields, "device-field", nil, "`columns` that name the device, joined with -")
	flags.StringSliceVar(&o.TimeFields, "time-field", nil, "`columns` that hold the time, such as Date,Time")
	flags.StringVar(&f.timeFormat, "time-format", "", "`format`: dmy, mdy, ymd, an epoch's unit (s, ms, us, ns), excel, or a pattern such as '%d.%m.%Y %H:%M'")
	flags.StringVar(&f.timezone, "timezone", "", "`zone` of times that state none, such as Europe/Berlin or +05:30 (default UTC)")
	flags.BoolVar(&o.ArrivalTime, "arrival-time", false, "give rows that have no time the time of sending")
	flags.StringVar(&o.MetricField, "metric-field", "", "`column` that names the metric, in a table with one value a row")
	flags.StringVar(&o.ValueField, "value-field", "", "`column` that holds that value")
	flags.StringSliceVar(&o.TagFields, "tag-fields", nil, "`columns` to store as tags")
	flags.StringSliceVar(&o.TextFields, "text-fields", nil, "`columns` to keep as text even if they look like numbers")
	flags.StringSliceVar(&o.IgnoreFields, "ignore-fields", nil, "`columns` to leave out")
	flags.StringSliceVar(&o.Missing, "missing", nil, "`values` that mean no value, such as -999")
	flags.StringVar(&f.format, "format", "", "`format`: csv, json, ndjson or line (default: told from the content)")
	flags.StringVar(&f.encoding, "encoding", "", "`encoding` of files with no byte-order mark, such as windows-1252 (default UTF-8)")
	flags.StringVar(&f.delimiter, "delimiter", "", "`character` between cells, or tab (default: told from the content)")
	flags.StringVar(&f.decimal, "decimal", "", "decimal `mark`, point or comma, of numbers such as 1.234")
	flags.StringSliceVar(&o.Columns, "columns", nil, "`names` of the columns of a file that has no header")
	flags.StringVar(&o.ExtraCells, "extra-cells", parse.ExtraStop, "`action` for a row wider than the header: stop, reject the row, or drop the extra cells")
	flags.StringVar(&o.Records, "records", "", "`key` of the list that holds the records in a JSON document")
	flags.StringVar(&f.mapping, "mapping", "", "`name` of a mapping in the settings by which to read JSON records")
	flags.BoolVar(&f.replace, "replace", false, "put the values in place of stored ones of the same series and time")
	flags.Int64Var(&f.skip, "skip", 0, "`rows` at the start of the first file that were sent already")
	flags.DurationVar(&f.timeout, "timeout", 5*time.Minute, "how long to wait for a Kafka that has stopped answering")

	command.MarkFlagsMutuallyExclusive("device", "device-field")
	for _, name := range []string{"device-field", "time-field", "time-format", "timezone", "metric-field", "value-field", "tag-fields", "text-fields", "ignore-fields"} {
		command.MarkFlagsMutuallyExclusive("mapping", name)
	}
}

func (f *sendFlags) sender(cfg config.Config) (*files.Sender, error) {
	s := &files.Sender{Parse: f.options, Replace: f.replace, MaxRecordBytes: int(cfg.Publisher.MaxRecordBytes), Grace: cfg.Publisher.Timeout}
	o := &s.Parse
	o.Rules, o.Now, o.DeviceTags = new(cfg.Rules()), time.Now(), cfg.Influx.DeviceTags

	var faults []error
	check := func(flag string, err error) {
		if err != nil {
			faults = append(faults, fmt.Errorf("--%s: %w", flag, err))
		}
	}
	var err error
	o.Format, err = oneOf(f.format, map[string]parse.Format{"csv": parse.CSV, "json": parse.JSON, "ndjson": parse.JSON, "line": parse.LineProtocol})
	check("format", err)
	o.Decimal, err = oneOf(f.decimal, map[string]notation.Marks{"point": notation.Point, ".": notation.Point, "comma": notation.Comma, ",": notation.Comma})
	check("decimal", err)
	o.ExtraCells, err = oneOf(o.ExtraCells, map[string]string{"stop": parse.ExtraStop, "reject": parse.ExtraReject, "drop": parse.ExtraDrop})
	check("extra-cells", err)
	o.TimeFormat, err = parse.ParseTimeFormat(f.timeFormat)
	check("time-format", err)
	o.Zone, err = parseZone(f.timezone)
	check("timezone", err)
	o.Delimiter, err = parseDelimiter(f.delimiter)
	check("delimiter", err)
	o.Mapping, err = namedMapping(cfg, f.mapping)
	check("mapping", err)
	if f.encoding != "" {
		if s.Encoding, err = htmlindex.Get(f.encoding); err != nil {
			check("encoding", fmt.Errorf("%q is not an encoding such as windows-1252, utf-16le or shift_jis", f.encoding))
		}
	}
	if o.Device != "" {
		check("device", o.Rules.CheckDevice(o.Device))
	}
	if f.skip < 0 {
		check("skip", errors.New("must not be negative"))
	}
	if f.timeout <= 0 {
		check("timeout", errors.New("must be above 0"))
	}
	return s, errors.Join(faults...)
}

func oneOf[T any](word string, meanings map[string]T) (T, error) {
	meaning, known := meanings[strings.ToLower(word)]
	if !known && word != "" {
		return meaning, fmt.Errorf("%q is none of %q", word, slices.Sorted(maps.Keys(meanings)))
	}
	return meaning, nil
}

func parseZone(name string) (*time.Location, error) {
	if minutes, rest, ok := notation.CutOffset(strings.TrimPrefix(strings.TrimPrefix(name, "UTC"), "GMT")); ok && rest == "" {
		return time.FixedZone(name, minutes*60), nil
	}
	switch zone, err := time.LoadLocation(name); {
	case name == "":
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("%q is neither a zone such as Europe/Berlin nor an offset such as +05:30", name)
	default:
		return zone, nil
	}
}

func parseDelimiter(text string) (byte, error) {
	switch {
	case text == "":
		return 0, nil
	case text == "tab" || text == `\t`:
		return '\t', nil
	case len(text) > 1 || strings.ContainsAny(text, "\"\r\n"):
		return 0, fmt.Errorf("%q is not one ASCII character that can stand between cells", text)
	}
	return text[0], nil
}

func namedMapping(cfg config.Config, name string) (*mapping.Route, error) {
	if name == "" {
		return nil, nil
	}
	set, err := mapping.NewSet(cfg.Mappings)
	if err != nil {
		return nil, err
	}
	route, err := set.Named(name)
	return &route, err
}
