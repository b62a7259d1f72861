package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/term"
	"golang.org/x/text/width"
)

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Safe escapes whatever in text could drive a terminal or break a line: control
// characters, direction overrides and bytes that are not UTF-8.
func Safe(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// safeLines is Safe for a message that may be laid out with newlines and tabs.
func safeLines(text string) string {
	lines := strings.Split(strings.TrimRight(strings.ReplaceAll(text, "\t", "  "), "\n"), "\n")
	for i, line := range lines {
		lines[i] = Safe(line)
	}
	return strings.Join(lines, "\n")
}

// SafeOnTerminal returns w, made to pass each line through [Safe] if it is a
// terminal. It is for formats such as CSV, which must be exact in a file.
func SafeOnTerminal(w io.Writer) io.Writer {
	if IsTerminal(w) {
		return safeWriter{w}
	}
	return w
}

type safeWriter struct{ terminal io.Writer }

func (w safeWriter) Write(text []byte) (int, error) {
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		lines[i] = Safe(line)
	}
	_, err := io.WriteString(w.terminal, strings.Join(lines, "\n"))
	return len(text), err
}

// Table lays out rows in aligned columns. Every cell passes through [Safe], and
// a column of numbers is aligned to the right.
type Table struct{ rows [][]string }

// NewTable returns a table with the given column headings.
func NewTable(headings ...string) *Table {
	table := &Table{}
	table.Row(headings...)
	return table
}

// Row adds a row, of at most as many cells as there are headings.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Safe(cell)
	}
	t.rows = append(t.rows, row)
}

// Print writes the table.
func (t *Table) Print(w io.Writer) error {
	widths := make([]int, len(t.rows[0]))
	holdsText := make([]bool, len(widths))
	for n, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], displayWidth(cell))
			holdsText[i] = holdsText[i] || n > 0 && !looksNumeric(cell)
		}
	}
	rule := make([]string, len(widths))
	for i, columns := range widths {
		rule[i] = strings.Repeat("─", columns)
	}
	out := bufio.NewWriter(w)
	for _, row := range slices.Insert(slices.Clone(t.rows), 1, rule) {
		padded := make([]string, len(row))
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-displayWidth(cell))
			if holdsText[i] {
				padded[i] = cell + padding
			} else {
				padded[i] = padding + cell
			}
		}
		fmt.Fprintln(out, strings.TrimRight(strings.Join(padded, "  "), " "))
	}
	return out.Flush()
}

func looksNumeric(cell string) bool {
	_, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimRight(cell, "%x"), ",", ""), 64)
	return err == nil || cell == "" || cell == "-" || cell == "NULL"
}

func displayWidth(text string) int {
	columns := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}

// Count is a number with its noun, as in "1,200 rows".
func Count[N int64 | uint64](count N, noun string) string {
	return humanize.Comma(int64(count)) + " " + english.PluralWord(int(count), noun, "")
}
