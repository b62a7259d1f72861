package parse

import (
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/support/notation"
)

// withoutFirstDay drops the date that spreadsheets and pandas put before a time of day.
func withoutFirstDay(cell string) string {
	for _, day := range [...]string{"1899-12-30 ", "1899-12-31 ", "1900-01-01 "} {
		cell = strings.TrimPrefix(cell, day)
	}
	return cell
}

func isDate(cell string) bool {
	stamp, ok := notation.ParseStamp(withoutFirstDay(cell))
	return ok && stamp.HasDate
}

func isTimeOfDay(cell string) bool {
	stamp, ok := notation.ParseStamp(withoutFirstDay(cell))
	return ok && !stamp.HasDate
}

// isEpoch reports whether cell is a number as large as the seconds from 1970 to 1990.
func isEpoch(cell string) bool {
	number, ok := numberOf(cell)
	return ok && number > 6e8
}

// tellsHour reports whether any sampled cell has a time of day besides its date.
func (c *column) tellsHour() bool {
	return slices.ContainsFunc(c.sample, func(cell string) bool {
		stamp, ok := notation.ParseStamp(cell)
		return !ok && isEpoch(cell) || ok && !stamp.Midnight()
	})
}

// findTime picks the column that holds the time, or those that hold its parts.
func (p *plan) findTime(options *Options) error {
	dated := p.with(func(c *column) bool {
		named := timeRank(c.name) < noRank
		// Only its name can tell a time from any other large number.
		return c.role == asValue && c.mostly(func(cell string) bool { return options.TimeFormat.recognises(cell) && (named || !isNumber(cell)) })
	})
	order := func(i int) int {
		c := &p.columns[i]
		if r := timeRank(c.name); r == noRank {
			return 3 * noRank
		} else if !c.tellsHour() {
			return noRank + r
		}
		return timeRank(c.name)
	}
	slices.SortStableFunc(dated, func(a, b int) int { return order(a) - order(b) })

	year, month, day := p.best("year yyyy", nil), p.best("month mm", nil), p.best("day dd", nil)
	switch {
	case min(year, month, day) >= 0 && (dated == nil || order(dated[0]) >= noRank):
		p.time = append(p.label(year, month, day), p.findTimeOfDay(day)...)
	case dated == nil && options.ArrivalTime:
	case dated == nil:
		// Reading such a column explains what is wrong with it.
		if p.time = p.label(p.best(timeNames, func(c *column) bool { return !isOneOf("data", c.name) })); p.time == nil {
			return stopf("no column holds the time: give --time-field with one of %s, or --arrival-time to store the rows as of now", p.list())
		}
	case len(dated) > 1 && order(dated[0]) == order(dated[1]) && p.columns[dated[1]].tellsHour() == p.columns[dated[0]].tellsHour():
		return stopf("the time could be in any of %s: choose with --time-field", p.names(dated))
	default:
		p.time = p.label(dated[0])
		if !p.columns[dated[0]].tellsHour() {
			p.time = append(p.time, p.findTimeOfDay(dated[0])...)
		}
	}
	return nil
}

// findTimeOfDay returns the columns that complete the date in the given one.
func (p *plan) findTimeOfDay(date int) []int {
	if hour := p.best("hour hh hr", func(c *column) bool { return c.mostly(isNumber) }); hour >= 0 {
		return p.label(hour, p.best("minute min", nil), p.best("second sec", nil))
	}
	if named := p.best(clockNames, nil); named >= 0 {
		return p.label(named)
	}
	clocks := p.with(func(c *column) bool { return c.role == asValue && c.mostly(isTimeOfDay) && !c.mostly(isNumber) })
	for _, i := range clocks {
		if timeRank(p.columns[i].name) < noRank || i == date+1 || i == date-1 {
			return p.label(i)
		}
	}
	return nil
}
