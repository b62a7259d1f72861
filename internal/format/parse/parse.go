// Package parse reads the readings in a file: CSV, JSON, line protocol or Parquet.
//
// It settles how a file is to be read from the file itself. What the file leaves open is never
// guessed: reading stops, before the first row that depends on it, with an error that names the
// flag of `producer send` that decides it.
package parse

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/internal/support/notation"
	"github.com/saltline/saltline/reading"
)

// Format is a kind of file.
type Format string

// The formats. NDJSON is JSON.
const (
	CSV          Format = "csv"
	JSON         Format = "json"
	LineProtocol Format = "line"
)

// What to do with a row that has cells under no column name.
const (
	ExtraStop   = "stop"
	ExtraDrop   = "drop"
	ExtraReject = "reject"
)

// Options settle what a file cannot say. Only Rules and Now are required.
type Options struct {
	Rules *reading.Rules
	// Now tells a two-digit year from a day: no reading is dated years ahead.
	Now time.Time

	Format Format

	// Device names the device of every row.
	Device string
	// DeviceFields are joined with "-" to name the device.
	DeviceFields []string
	// DeviceTags may name the device of a line of line protocol.
	DeviceTags []string

	// TimeFields are joined with " " to give the time.
	TimeFields []string
	TimeFormat TimeFormat
	// Zone is that of times that state none. Nil means UTC.
	Zone *time.Location
	// ArrivalTime lets rows have no time.
	ArrivalTime bool

	// MetricField and ValueField make a table long: one value a row, named by another cell.
	MetricField, ValueField             string
	TagFields, TextFields, IgnoreFields []string
	// Missing are further spellings of "no value", such as -999.
	Missing []string

	Delimiter  byte
	Decimal    notation.Marks
	Columns    []string
	ExtraCells string

	// Records is the key of the list that holds the records of a JSON document.
	Records string
	// Mapping, if set, reads each JSON record, in place of the fields named above.
	Mapping *mapping.Route
}

func (o *Options) hasFieldFlags() bool {
	return len(o.TimeFields)+len(o.TagFields)+len(o.TextFields)+len(o.IgnoreFields) > 0 || o.MetricField != ""
}

// Row is one row of a file: a reading that has yet to pass [reading.Rules.Check], or the reason
// why it is none. The reading is valid until the next row.
type Row struct {
	Line int
	// Element counts the records of a JSON array, which may all be on one line. Otherwise it is 0.
	Element int
	Reading *reading.Reading
	Err     error
}

// Fact is one thing that was settled about a file.
type Fact struct{ Subject, Finding string }

// Reader reads one file.
type Reader interface {
	// Read yields each fragment until yield returns false, and a [Chunk] makes rows of them. An error
	// means that it could not go on. The same text and options always give the same rows.
	Read(yield func(Fragment) bool) error
	// Facts tell how the rows so far were read.
	Facts() []Fact
	// Notes tell what the user may not expect.
	Notes() []string

	// newParser may return nil if no fragment has text.
	newParser() fragmentParser
}

// StopError ends the reading of a file where any other error rejects one row. Mostly, the file
// leaves something open which a flag must settle.
type StopError struct{ error }

func (e StopError) Unwrap() error { return e.error }

// ErrNoRows means that a file is empty, or has nothing but a header.
var ErrNoRows = errors.New("the file has no rows")

func stopf(format string, args ...any) error { return StopError{fmt.Errorf(format, args...)} }

var (
	errNoTime = errors.New("the row has no time")

	jsonStart = regexp.MustCompile(`^\s*(?:(?://|#|` + "```" + `).*\s+)*(?:\{\s*["}]|\[[\s\[]*[{\]])|(?m:^\{"[^"]*" ?:)`)
)

type foreignFormat struct {
	start  *regexp.Regexp // which takes each byte that is not UTF-8 for one character
	advice string
}

// foreignFormats are recognised only to be named in a refusal.
var foreignFormats = []foreignFormat{
	{regexp.MustCompile(`(?s)^PK\x03\x04.*(?:\[Content_Types]|xl/|_rels/|docProps/)`), "this is an Excel workbook (xlsx): save the sheet as CSV"},
	{regexp.MustCompile(`^PK\x03\x04`), "this is a zip archive or a workbook (xlsx, ods): unpack it, or save the sheet as CSV"},
	{regexp.MustCompile(`^..\x11.\x1a`), "this is an Excel workbook (xls): save the sheet as CSV"},
	{regexp.MustCompile(`^PAR1[\x00-\x1f]`), "this is Parquet, which is read from its end: give it as a file, neither gzipped nor through a pipe"},
	{regexp.MustCompile(`^\(\x{fffd}/\x{fffd}`), "this is compressed with zstd: pipe it through zstd -dc"},
	{regexp.MustCompile(`^BZh\d1AY`), "this is compressed with bzip2: pipe it through bzip2 -dc"},
	{regexp.MustCompile(`^.7zXZ\x00`), "this is compressed with xz: pipe it through xz -dc"},
	{regexp.MustCompile(`(?s)^7z.{1,2}'\x1c|^.{257}ustar[\x00 ]`), "this is a 7z or tar archive: unpack it"},
	{regexp.MustCompile(`^SQLite format 3\x00`), "this is an SQLite database: export a table as CSV"},
	{regexp.MustCompile(`^(?:ARROW1\x00|Obj\x01|ORC[\x00-\x1f])`), "this is Arrow (Feather), Avro or ORC: convert it to Parquet"},
	{regexp.MustCompile(`^(?:.HDF\r\n|CDF[\x01\x02\x05])`), "this is HDF5 or NetCDF: convert it to CSV or Parquet"},
	{regexp.MustCompile(`^%PDF-`), "this is a PDF: export the data as CSV"},
	{regexp.MustCompile(`(?i)^\s*<(?:\?xml|!doctype|html|table)`), "this is XML or HTML: export the data as CSV or JSON"},
	{
		regexp.MustCompile(`^(?:[^\n{\[]+\n)?[^\s{\["#/][^\n{\["]{0,200}[,; ]\{"[^"\n]*" ?:`),
		`the lines mix two formats, as each is some text and then JSON: if the JSON is the whole reading, pipe the file through sed 's/^[^{]*//'`,
	},
}

// New looks at the start of text, and returns the Reader for it.
func New(text *textstream.Stream, options Options) (Reader, error) {
	head, _, err := text.Head(1)
	foreign := slices.IndexFunc(foreignFormats, func(f foreignFormat) bool { return f.start.Match(head[:min(len(head), 4096)]) })
	switch {
	case err != nil:
		return nil, err
	case len(bytes.TrimSpace(head)) == 0:
		return nil, ErrNoRows
	case foreign >= 0:
		return nil, stopf("%s", foreignFormats[foreign].advice)
	case len(head) > 3 && (head[0] == 0) != (head[1] == 0) && (head[2] == 0) != (head[3] == 0):
		return nil, stopf("the text is not UTF-8: name its encoding, such as --encoding utf-16le")
	}
	if format := recognize(head, &options); format != "" && !isLineProtocol(head) {
		return newPayloadReader(text, head, format, options)
	}
	switch format := options.Format; {
	case format == JSON, format == "" && (options.Mapping != nil || jsonStart.Match(head[:min(len(head), 4096)])):
		return newJSONReader(text, options)
	case format == LineProtocol, format == "" && isLineProtocol(head):
		return newLineReader(text, head, options)
	}
	return newCSVReader(text, options)
}
