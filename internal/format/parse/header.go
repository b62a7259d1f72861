package parse

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/saltline/saltline/internal/format/table"
)

// headerFinder tells a header from the titles, export details and units around it by the one
// thing that every table of readings has: a column of times.
type headerFinder struct{ options *Options }

func (h headerFinder) rank(name string) int {
	if fields := h.options.TimeFields; fields != nil {
		if table.Find(fields, name) >= 0 || table.Fold(name) == table.Fold(strings.Join(fields, "")) && name != "" {
			return 0
		}
		return noRank
	}
	return timeRank(name)
}

func (h headerFinder) isTime(cell string) bool {
	return isDate(cell) || h.options.TimeFormat.recognises(cell)
}

// weight is how much a row looks like a header that names a time, or 0 if it cannot be one.
func (h headerFinder) weight(row table.Row) int {
	best := noRank
	for _, cell := range row.Cells {
		if isDate(cell) {
			return 0
		}
		best = min(best, h.rank(cell))
	}
	if best == noRank || isAnnotation(row) {
		return 0
	}
	return row.Filled()*noRank - best
}

// isAnnotation reports whether row is one of those that InfluxDB puts above its header.
func isAnnotation(row table.Row) bool {
	word, _, _ := strings.Cut(row.Cells[0], " ")
	return word == "#datatype" || word == "#group" || word == "#default"
}

// annotate applies what InfluxDB's annotations say about the columns that have no role yet.
func (p *plan) annotate(annotations []table.Row) {
	for _, row := range annotations {
		kind, first, _ := strings.Cut(row.Cells[0], " ")
		for i := range p.columns {
			cell := row.Cell(i)
			if i == 0 {
				cell = first
			}
			switch c := &p.columns[i]; {
			case c.role != asValue || i == p.value:
			case kind == "#group" && cell == "true", kind == "#datatype" && cell == "tag":
				c.role, p.tags = asTag, append(p.tags, i)
			case kind == "#datatype" && cell == "measurement":
				p.metric = append(p.label(i), p.metric...)
			case kind == "#datatype" && strings.HasPrefix(cell, "ignore"):
				c.role = asNothing
			}
		}
	}
}

var zoneInText = regexp.MustCompile(`\b(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/[\w/]+|\b(?:UTC|GMT)[+-]0?[1-9][\d:]*`)

// zoneAbove returns a time zone that the rows above a header mention, or "".
func zoneAbove(rows []table.Row) string {
	for _, row := range rows {
		if zone := zoneInText.FindString(strings.Join(row.Cells, " ")); zone != "" {
			return zone
		}
	}
	return ""
}

func (h headerFinder) find(rows []table.Row) int {
	best, bestWeight := -1, 0
	for i, row := range rows {
		if weight := h.weight(row); weight > 0 && weight >= bestWeight {
			best, bestWeight = i, weight
		} else if best >= 0 && h.hasTimeUnder(rows[best], row) {
			return best
		}
	}
	if above := findAboveDates(rows); above >= 0 {
		return above
	}
	if best >= 0 && rows[best].Filled() > 1 && !slices.ContainsFunc(rows[best].Cells, isNumber) {
		return best
	}
	return -1
}

func (h headerFinder) hasTimeUnder(header, row table.Row) bool {
	for i, name := range header.Cells {
		if h.isTime(row.Cell(i)) && h.rank(name) < noRank {
			return len(row.Cells) > 1 && 2*header.Filled() > row.Filled()
		}
	}
	return false
}

// findAboveDates returns the fullest row above the column of dates, whatever that is called.
func findAboveDates(rows []table.Row) int {
	column := slices.IndexFunc(rows[len(rows)*3/4].Cells, func(cell string) bool { return isDate(cell) && !isNumber(cell) })
	if column < 0 {
		return -1
	}
	best := -1
	for i, row := range rows {
		if isDate(row.Cell(column)) && best >= 0 && len(row.Cells) >= rows[best].Filled() && 2*rows[best].Filled() >= row.Filled() {
			return best
		}
		if !slices.ContainsFunc(row.Cells, isDate) && (best < 0 || row.Filled() > rows[best].Filled() || row.Filled() == rows[best].Filled() && row.Line > rows[best].Line+1) {
			best = i
		}
	}
	return -1
}

// columnNames returns the names in a header, each of them different or else empty.
func columnNames(header table.Row) (names, notes []string, err error) {
	seen := map[string]int{}
	for i, name := range header.Cells {
		switch {
		case !utf8.ValidString(name):
			return nil, nil, stopf("line %d: the text is not UTF-8: name its encoding, such as --encoding windows-1252", header.Line)
		case isDate(name) || i == 0 && isEpoch(name):
			return nil, nil, stopf("line %d holds data where the header should be: name the columns, as in --columns time,temp,humidity", header.Line)
		case table.Blank(name):
			name = ""
		case i == 0 && name != "#":
			name = strings.TrimLeft(name, "\ufeff# ")
		}
		name = strings.Join(strings.Fields(name), " ")
		if seen[name]++; seen[name] > 1 && name != "" {
			notes = append(notes, fmt.Sprintf("several columns are called %q, so column %d is stored as \"%s_%d\"", name, i+1, name, seen[name]))
			name = fmt.Sprintf("%s_%d", name, seen[name])
		}
		names = append(names, name)
	}
	return names, notes, nil
}
