// Package devices loads what people know about their devices, such as names and
// sites, into the table that every shard holds a copy of.
package devices

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/reading"
)

// mostProblems is how many bad rows one error lists.
const mostProblems = 10

// Device is one row of the table.
type Device struct {
	ID, Name, Site string
	Attributes     map[string]string
}

// Read reads a table with a header. The id is in the column idColumn or, if that
// is "", in the first of "device", "device id" and "id". Columns other than
// that, "name" and "site" are attributes. If any row is bad, it returns no devices.
func Read(text *textstream.Stream, idColumn string, rules reading.Rules) ([]Device, error) {
	idNames := []string{"device", "device id", "id"}
	if idColumn != "" {
		idNames = []string{idColumn}
	}
	scanner, layout, err := table.Open(text, table.Hints{FindHeader: func(rows []table.Row) int {
		return slices.IndexFunc(rows, func(row table.Row) bool { return findAny(row.Cells, idNames) >= 0 })
	}})
	if err != nil {
		return nil, err
	}
	columns, err := newColumns(layout.Header.Clone().Cells, idNames)
	if err != nil {
		return nil, err
	}
	var (
		devices  []Device
		problems []error
	)
	lines := make(map[string]int) // by id
	for len(problems) < mostProblems {
		row, err := scanner.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, table.ErrQuote) {
			return nil, err
		}
		var device Device
		if err == nil {
			device, err = columns.device(row.Clone(), &rules)
		}
		if first, repeated := lines[device.ID]; err == nil && repeated {
			err = fmt.Errorf("device %q is on line %d too", device.ID, first)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("line %d: %w", row.Line, err))
			continue
		}
		devices, lines[device.ID] = append(devices, device), row.Line
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	if len(devices) == 0 {
		return nil, errors.New("the file has a header and no devices")
	}
	return devices, nil
}

func findAny(header, names []string) int {
	for _, name := range names {
		if i := table.Find(header, name); i >= 0 {
			return i
		}
	}
	return -1
}

// columns is a header and the places in it of the columns that are not attributes, or -1.
type columns struct {
	header         []string
	id, name, site int
}

func newColumns(header, idNames []string) (columns, error) {
	c := columns{header, findAny(header, idNames), table.Find(header, "name"), table.Find(header, "site")}
	if c.id < 0 {
		return c, fmt.Errorf("no column is named %q: name the one with the ids with --id-column (the header is %.200q)", idNames[0], strings.Join(header, ","))
	}
	for i, name := range header {
		if name != "" && slices.Index(header, name) < i {
			return c, fmt.Errorf("two columns are named %q", name)
		}
	}
	return c, nil
}

func (c columns) device(row table.Row, rules *reading.Rules) (Device, error) {
	device := Device{ID: row.Cell(c.id), Attributes: make(map[string]string)}
	for i, cell := range row.Cells {
		switch {
		case cell == "":
		case i >= len(c.header) || c.header[i] == "":
			return Device{}, fmt.Errorf("%.40q is in a column with no heading: does a cell lack its quotes?", cell)
		case !utf8.ValidString(cell) || !utf8.ValidString(c.header[i]):
			return Device{}, errors.New("the text is not UTF-8: save the file as UTF-8")
		case i == c.name:
			device.Name = cell
		case i == c.site:
			device.Site = cell
		case i != c.id:
			device.Attributes[c.header[i]] = cell
		}
	}
	return device, rules.CheckDevice(device.ID)
}
