package query

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"
)

// Format is a way to encode a result.
type Format string

// The formats.
const (
	CSV     Format = "csv"
	JSON    Format = "json"
	Parquet Format = "parquet"
)

// Export writes a result as its pages come. JSON is one array with a row on each
// line. A failure leaves that unclosed, and Parquet without its footer.
func Export(w io.Writer, format Format, pages iter.Seq2[Page, error]) error {
	if format == Parquet {
		return exportParquet(w, pages)
	}
	first := true
	for page, err := range pages {
		switch {
		case err != nil:
		case format == CSV:
			_, err = w.Write(page.CSV(first))
		default:
			err = page.writeElements(w, first)
		}
		if err != nil {
			return err
		}
		first = false
	}
	return nil
}

func (p Page) writeElements(w io.Writer, first bool) error {
	var out bytes.Buffer
	if first {
		out.WriteString("[")
	}
	for i, row := range p.Rows {
		element, err := json.Marshal(row)
		if err != nil {
			return err
		}
		if i > 0 || !first {
			out.WriteString(",")
		}
		fmt.Fprintf(&out, "\n%s", element)
	}
	if p.Next == "" {
		out.WriteString("\n]\n")
	}
	_, err := out.WriteTo(w)
	return err
}

// Texts returns the headings and then each row, as text.
func (p Page) Texts() [][]string { return p.texts(func(text string) string { return text }) }

// texts passes what a device or an imported file supplied through escape. A heading may be a metric's name.
func (p Page) texts(escape func(string) string) [][]string {
	headings := make([]string, len(p.Columns))
	for i, column := range p.Columns {
		headings[i] = escape(column.Name)
	}
	lines := [][]string{headings}
	for _, row := range p.Rows {
		line := make([]string, len(p.Columns))
		for i, c := range row.cells() {
			if line[i] = c.format(p.Columns[i].kind); c.text != "" {
				line[i] = escape(line[i])
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// CSV returns the page's rows, after a line of headings if wanted.
func (p Page) CSV(headings bool) []byte {
	lines := p.texts(escapeFormula)
	if !headings {
		lines = lines[1:]
	}
	var out bytes.Buffer
	_ = csv.NewWriter(&out).WriteAll(lines) // A buffer takes everything.
	return out.Bytes()
}

// escapeFormula puts an apostrophe before text that a spreadsheet would run as a formula.
// Text that starts with an apostrophe gets one too, so that dropping the first always undoes this.
func escapeFormula(text string) string {
	if strings.IndexAny(strings.TrimLeft(text, " "), "=+-@＝＋－＠\t\r\n'") == 0 {
		return "'" + text
	}
	return text
}
