package query

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/saltline/saltline/internal/app/cli"
)

// Format is a way to print a result.
type Format string

// The formats.
const (
	Table Format = "table"
	CSV   Format = "csv"
	JSON  Format = "json"
)

// Print writes a result as its pages come, and returns the number of rows. JSON
// is one array with a row on each line, which a failure leaves unclosed.
func Print(w io.Writer, format Format, pages iter.Seq2[Page, error]) (rows int, err error) {
	for page, err := range pages {
		if err != nil {
			return rows, err
		}
		switch format {
		case Table:
			err = page.writeTable(w)
		case CSV:
			_, err = w.Write(page.CSV(rows == 0))
		case JSON:
			err = page.writeElements(w, rows == 0)
		}
		if err != nil {
			return rows, err
		}
		rows += len(page.Rows)
	}
	return rows, nil
}

func (p Page) writeTable(w io.Writer) error {
	if len(p.Rows) == 0 {
		return nil
	}
	table := cli.NewTable(p.Columns...)
	for _, row := range p.Rows {
		table.Row(texts(row, func(text string) string { return text })...)
	}
	return table.Print(w)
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

// CSV returns the page's rows, after a line of headings if wanted.
func (p Page) CSV(headings bool) []byte {
	var records [][]string
	if headings {
		records = append(records, p.Columns)
	}
	for _, row := range p.Rows {
		records = append(records, texts(row, inert))
	}
	var out bytes.Buffer
	_ = csv.NewWriter(&out).WriteAll(records) // A buffer takes everything.
	return out.Bytes()
}

func texts(row Row, escapeForeign func(string) string) []string {
	cells := row.cells()
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = cell.text; cell.foreign {
			texts[i] = escapeForeign(cell.text)
		}
	}
	return texts
}

// inert puts an apostrophe before text that a spreadsheet would run as a formula.
// Text that starts with an apostrophe gets one too, so that dropping the first always undoes this.
func inert(text string) string {
	if strings.IndexAny(strings.TrimLeft(text, " "), "=+-@＝＋－＠\t\r\n'") == 0 {
		return "'" + text
	}
	return text
}
