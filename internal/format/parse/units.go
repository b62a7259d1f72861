package parse

import (
	"slices"
	"strings"
	"unicode"

	"github.com/saltline/saltline/internal/format/table"
)

// unitOf returns the unit of a cell such as "61.5 °C" or "40%", or "".
func unitOf(cell string) string {
	const longestUnit = 8
	at := strings.IndexFunc(cell, func(r rune) bool { return unicode.IsLetter(r) || strings.ContainsRune("°%℃℉", r) })
	if at <= 0 || len(cell)-at > longestUnit || strings.Contains(cell[at:], " ") || isNumber(cell) || !isNumber(strings.TrimSpace(cell[:at])) {
		return ""
	}
	return cell[at:]
}

// isQuantity reports whether cell is plainly a number and a unit, which "12A" and "3rd" are not.
func isQuantity(cell string) bool {
	return unitOf(cell) != "" && strings.ContainsAny(cell, " \u00a0.,°%") && !isDate(cell)
}

// checkUnits takes the unit from each column that has another anywhere, as 950 W and 1.05 kW must not be compared.
func (cr *cellReader) checkUnits(sample []table.Row) {
	check := func(row table.Row, live bool) (more bool) {
		for i := range cr.columns {
			if col := &cr.columns[i]; col.unit != "" {
				if unit := unitOf(row.Cell(col.index)); unit != "" && unit != col.unit {
					col.unit = ""
				}
				more = !live
			}
		}
		return more
	}
	if !slices.ContainsFunc(sample, func(row table.Row) bool { return !check(row, false) }) {
		_ = cr.ahead(check) // Reading the file itself meets any error again.
	}
}

// bare takes the column's unit off a cell, and the minus of accountants and SAP: (3.5) and 3.5-.
func (col *valueColumn) bare(cell string) string {
	var number string
	switch last := len(cell) - 1; {
	case col.unit != "" && strings.HasSuffix(cell, col.unit):
		number = strings.TrimSpace(strings.TrimSuffix(cell, col.unit))
	case col.words || last < 1:
		return cell
	case cell[last] == '-':
		number = "-" + cell[:last]
	case cell[0] == '(' && cell[last] == ')':
		number = "-" + cell[1:last]
	default:
		return cell
	}
	if isNumber(number) {
		return number
	}
	return cell
}
