package files

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/format/input"
)

// DisplayName returns a path as messages show it.
func DisplayName(path string) string {
	if path == input.Stdin {
		return "stdin"
	}
	return cli.Safe(path)
}

func plural(count int64, noun string) string {
	return humanize.Comma(count) + " " + english.PluralWord(int(count), noun, "")
}

func (t Totals) span() string {
	return t.First.UTC().Format(time.RFC3339Nano) + " to " + t.Last.UTC().Format(time.RFC3339Nano)
}

// leftOut lists what was read and not sent, each item after a comma.
func (t Totals) leftOut() string {
	var text strings.Builder
	if t.Rejected > 0 {
		fmt.Fprintf(&text, ", %s rejected", plural(t.Rejected, "row"))
	}
	if t.Empty > 0 {
		fmt.Fprintf(&text, ", %s with no values", plural(t.Empty, "row"))
	}
	if t.Missing > 0 {
		fmt.Fprintf(&text, ", %s skipped", plural(t.Missing, "missing value"))
	}
	return text.String()
}

// PrintSummary writes what was sent, in one line, and then the notes.
func (r Result) PrintSummary(w io.Writer) {
	fmt.Fprintf(w, "%s: sent %s (%s)", DisplayName(r.Path), plural(r.Readings, "reading"), plural(r.Values, "value"))
	if r.Readings > 0 {
		fmt.Fprintf(w, " from %s", r.span())
	}
	fmt.Fprintln(w, r.leftOut())
	r.printNotes(w)
}

func (r Result) printNotes(w io.Writer) {
	for _, note := range r.Notes {
		fmt.Fprintf(w, "  note: %s\n", cli.Safe(note))
	}
}

// PrintDryRun writes how the file was read, and figures to check against its source.
func (r Result) PrintDryRun(w io.Writer) error {
	fact := func(subject, finding string) { fmt.Fprintf(w, "  %-9s %s\n", subject, cli.Safe(finding)) }
	fmt.Fprintln(w, DisplayName(r.Path))
	for _, f := range r.Facts {
		fact(f.Subject, f.Finding)
	}
	fact("readings", humanize.Comma(r.Readings)+r.leftOut())
	if r.Readings == 0 {
		return nil
	}
	if devices, more := r.Census.Devices(); more {
		fact("devices", humanize.Comma(int64(devices))+" or more")
	} else {
		fact("devices", humanize.Comma(int64(devices)))
	}
	fact("span", r.span())
	for _, example := range r.Census.Examples {
		const most = 400
		if runes := []rune(example); len(runes) > most {
			example = string(runes[:most]) + "…"
		}
		fact("record", example)
	}
	r.printNotes(w)

	fmt.Fprintln(w)
	metrics := cli.NewTable("metric", "numbers", "sum", "texts")
	for _, m := range r.Census.Metrics {
		const reliableDigits = 15
		metrics.Row(m.Name, humanize.Comma(m.Numbers), strconv.FormatFloat(m.Sum(), 'g', reliableDigits, 64), humanize.Comma(m.Texts))
	}
	return metrics.Print(w)
}
