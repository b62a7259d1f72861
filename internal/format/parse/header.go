package parse

import (
	"cmp"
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

// declare gives the columns the types in InfluxDB's annotations.
func declare(columns []column, annotations []table.Row) {
	types := map[string]table.Type{
		"#group true": table.Tag, "#datatype tag": table.Tag, "#datatype string": table.Text, "#datatype measurement": table.Measurement,
		"#datatype ignore": table.Ignored, "#datatype ignored": table.Ignored,
	}
	for _, row := range annotations {
		kind, _, _ := strings.Cut(row.Cells[0], " ")
		for i := range columns {
			if declared := types[kind+" "+strings.TrimPrefix(row.Cell(i), kind+" ")]; declared != table.Undeclared && columns[i].declared != table.Tag {
				columns[i].declared = declared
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
	column := -1
	for _, row := range rows[len(rows)*3/4:] { // The last quarter is below any preamble.
		if column = slices.IndexFunc(row.Cells, func(cell string) bool { return isDate(cell) && !isNumber(cell) }); column >= 0 {
			break
		}
	}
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

// withRowNames adds a name for the first column where the header has none, as R writes tables.
func (h headerFinder) withRowNames(header table.Row, sample []table.Row) table.Row {
	at := slices.IndexFunc(header.Cells, func(name string) bool { return h.rank(name) < noRank })
	if width := len(header.Cells); len(sample) == 0 || header.Line == 0 || slices.ContainsFunc(sample, func(row table.Row) bool { return len(row.Cells) != width+1 }) {
		return header
	}
	if first := sample[0]; at >= 0 && !h.isTime(first.Cells[at]) && h.isTime(first.Cells[at+1]) ||
		at < 0 && isDate(first.Cells[0]) && first.Filled() == len(first.Cells) && header.Filled() == len(header.Cells) {
		header.Cells = slices.Insert(slices.Clone(header.Cells), 0, "")
	}
	return header
}

var onlyUnit = regexp.MustCompile(`^[(\[].*[)\]]$`)

// withRowsAbove completes names that repeat, or are only a unit, from the rows right above the header.
// It takes each row, from the top, that tells more columns apart. A merged cell is blank but for its first column.
func withRowsAbove(header table.Row, above []table.Row) table.Row {
	var vague []int
	for i, name := range header.Cells {
		if name != "" && (onlyUnit.MatchString(name) || slices.Contains(header.Cells[i+1:], name) || slices.Contains(header.Cells[:i], name)) {
			vague = append(vague, i)
		}
	}
	top := len(above)
	for top > 0 && above[top-1].Line == header.Line-(len(above)-top+1) && len(above[top-1].Cells) == len(header.Cells) && !isAnnotation(above[top-1]) {
		top--
	}
	kinds := func(prefixes []string) int {
		names := map[[2]string]bool{}
		for _, i := range vague {
			names[[2]string{prefixes[i], onlyUnit.ReplaceAllString(header.Cells[i], "")}] = true
		}
		return len(names)
	}
	prefixes := make([]string, len(header.Cells))
	for _, row := range above[top:] {
		longer, group := slices.Clone(prefixes), ""
		for i, cell := range row.Cells {
			if group = cmp.Or(cell, group); group != "" {
				longer[i] += group + "."
			}
		}
		if kinds(longer) > kinds(prefixes) || len(vague) == 1 {
			prefixes = longer
		}
	}
	header = header.Clone()
	for _, i := range vague {
		if prefixes[i] != "" {
			header.Cells[i] = strings.TrimSuffix(prefixes[i]+onlyUnit.ReplaceAllString(header.Cells[i], ""), ".")
		}
	}
	return header
}

// namedColumns returns the columns of a header, each with a different name or else none.
func namedColumns(header table.Row, sample []table.Row) (columns []column, notes []string, err error) {
	seen := map[string]int{}
	for i, name := range header.Cells {
		switch {
		case !utf8.ValidString(name):
			return nil, nil, stopf("line %d: the text is not UTF-8: name its encoding, such as --encoding windows-1252", header.Line)
		case (isDate(name) || isClock(name) && isClock(header.Cell(i+1))) && len(sample) > 0 && i > 0 &&
			!isDate(sample[0].Cell(i)) && !isClock(sample[0].Cell(i)):
			return nil, nil, stopf("line %d: the times are columns, such as %.64q: unpivot the table, so that each row has one time", header.Line, name)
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
		columns = append(columns, column{name: name})
	}
	return columns, notes, nil
}
