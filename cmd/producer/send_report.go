package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/internal/input/files"
)

// displayName returns a path as messages show it.
func displayName(path string) string {
	if path == textstream.Stdin {
		return "stdin"
	}
	return cli.Safe(path)
}

func span(t files.Totals) string {
	return t.First.UTC().Format(time.RFC3339Nano) + " to " + t.Last.UTC().Format(time.RFC3339Nano)
}

// leftOut lists what was read and not sent, each item after a comma.
func leftOut(t files.Totals) string {
	var text strings.Builder
	if t.Rejected > 0 {
		fmt.Fprintf(&text, ", %s rejected", cli.Count(t.Rejected, "row"))
	}
	if t.Empty > 0 {
		fmt.Fprintf(&text, ", %s with no values", cli.Count(t.Empty, "row"))
	}
	if t.Missing > 0 {
		fmt.Fprintf(&text, ", %s skipped", cli.Count(t.Missing, "missing value"))
	}
	return text.String()
}

// printSummary writes what was sent, in one line, and then the notes.
func printSummary(w io.Writer, r files.Result) {
	fmt.Fprintf(w, "%s: sent %s (%s)", displayName(r.Path), cli.Count(r.Readings, "reading"), cli.Count(r.Values, "value"))
	if r.Readings > 0 {
		fmt.Fprintf(w, " from %s", span(r.Totals))
	}
	fmt.Fprintln(w, leftOut(r.Totals))
	printNotes(w, r)
}

func printNotes(w io.Writer, r files.Result) {
	for _, note := range r.Notes {
		fmt.Fprintf(w, "  note: %s\n", cli.Safe(note))
	}
}

// printDryRun writes how the file was read, and figures to check against its source.
func printDryRun(w io.Writer, r files.Result) error {
	fact := func(subject, finding string) { fmt.Fprintf(w, "  %-9s %s\n", subject, cli.Safe(finding)) }
	fmt.Fprintln(w, displayName(r.Path))
	for _, f := range r.Facts {
		fact(f.Subject, f.Finding)
	}
	fact("readings", humanize.Comma(r.Readings)+leftOut(r.Totals))
	if r.Readings == 0 {
		return nil
	}
	if devices, more := r.Stats.Devices(); more {
		fact("devices", humanize.Comma(int64(devices))+" or more")
	} else {
		fact("devices", humanize.Comma(int64(devices)))
	}
	fact("span", span(r.Totals))
	for _, example := range r.Stats.Examples {
		const most = 400
		if runes := []rune(example); len(runes) > most {
			example = string(runes[:most]) + "…"
		}
		fact("record", example)
	}
	printNotes(w, r)

	fmt.Fprintln(w)
	metrics := cli.NewTable("metric", "numbers", "sum", "texts")
	for _, m := range r.Stats.Metrics {
		const reliableDigits = 15
		metrics.Row(m.Name, humanize.Comma(m.Numbers), strconv.FormatFloat(m.Sum(), 'g', reliableDigits, 64), humanize.Comma(m.Texts))
	}
	return metrics.Print(w)
}
