package parse

import (
	"slices"
	"strings"
	"unicode"

	"github.com/saltline/saltline/internal/format/table"
)

// splitUnit parts a cell such as "61.5 °C" or "40%". With no unit, it returns cell and "".
func splitUnit(cell string) (number, unit string) {
	const longestUnit = 8
	at := strings.IndexFunc(cell, func(r rune) bool { return unicode.IsLetter(r) || strings.ContainsRune("°%℃℉", r) })
	if at <= 0 || len(cell)-at > longestUnit || strings.Contains(cell[at:], " ") || isNumber(cell) {
		return cell, ""
	}
	if number = strings.TrimSpace(cell[:at]); !isNumber(number) {
		return cell, ""
	}
	return number, cell[at:]
}

// isQuantity reports whether cell is plainly a number and a unit, which "12A" and "3rd" are not.
func isQuantity(cell string) bool {
	_, unit := splitUnit(cell)
	return unit != "" && strings.ContainsAny(cell, " \u00a0.,°%") && !isDate(cell)
}

// checkUnits takes the unit from each column that has another anywhere, as 950 W and 1.05 kW must not be compared.
func (cr *cellReader) checkUnits(sample []table.Row) {
	check := func(row table.Row, live bool) (more bool) {
		for i := range cr.columns {
			if col := &cr.columns[i]; col.unit != "" {
				if _, unit := splitUnit(row.Cell(col.index)); unit != "" && unit != col.unit {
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
	number := cell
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
