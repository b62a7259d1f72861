package parse

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/support/notation"
	"github.com/saltline/saltline/reading"
)

var clockRange = regexp.MustCompile(`^(\d\d?:\d\d) ?- ?\d\d?:\d\d$`)

// timeOfDay drops the date that spreadsheets and pandas put before a time of day, and the end of a period.
func timeOfDay(cell string) string {
	if !strings.Contains(cell, "-") {
		return cell
	}
	for _, day := range [...]string{"1899-12-30 ", "1899-12-31 ", "1900-01-01 "} {
		cell = strings.TrimPrefix(cell, day)
	}
	if match := clockRange.FindStringSubmatch(cell); match != nil {
		return match[1]
	}
	return cell
}

// parseStamp is notation.ParseStamp, but takes a period such as "1 May 2024 to 2 May 2024" for its start.
func parseStamp(cell string) (notation.Stamp, bool) {
	stamp, ok := notation.ParseStamp(cell)
	if ok || len(cell) < len("2024-05-01/2024-05-02") {
		return stamp, ok
	}
	for _, separator := range [...]string{" to ", " - ", " – ", " bis ", "/"} {
		start, end, _ := strings.Cut(cell, separator)
		if _, ok := notation.ParseStamp(end); ok {
			return notation.ParseStamp(start)
		}
	}
	return stamp, false
}

func isDate(cell string) bool {
	stamp, ok := parseStamp(timeOfDay(cell))
	return ok && stamp.HasDate
}

func isTimeOfDay(cell string) bool {
	stamp, ok := parseStamp(timeOfDay(cell))
	return ok && !stamp.HasDate
}

// isClock reports whether cell is a time of day that cannot be a number, as 10.30 can.
func isClock(cell string) bool { return isTimeOfDay(cell) && !isNumber(cell) }

func isOffset(cell string) bool {
	_, rest, ok := notation.CutOffset(cell)
	return ok && rest == ""
}

// isEpoch reports whether cell is a number as large as the seconds from 1970 to 1990.
func isEpoch(cell string) bool {
	number, ok := numberOf(cell)
	return ok && number > 6e8
}

// tellsHour reports whether any sampled cell has a time of day besides its date.
func (c *column) tellsHour() bool {
	return slices.ContainsFunc(c.sample, func(cell string) bool {
		stamp, ok := parseStamp(cell)
		return !ok && isEpoch(cell) || ok && !stamp.Midnight()
	})
}

// statesZone reports whether the column's name or its cells say which instants they are.
func (c *column) statesZone() bool {
	return zoneInName.MatchString(c.name) || c.mostly(func(cell string) bool {
		stamp, ok := parseStamp(cell)
		return ok && stamp.HasOffset || !ok && isEpoch(cell)
	})
}

var (
	timeWords = regexp.MustCompile(`date|time|stamp|epoch|unix|datum|uhrzeit|zeit|heure|fecha|hora|tijd|day|hour|^ts$`)
	zoneWords = regexp.MustCompile(`utc|gmt|local|lokal`)
)

// stem is what a name says besides that it is a time: "from" for both "From (date)" and "From (time)".
func (c *column) stem() string { return timeWords.ReplaceAllString(table.Fold(c.name), "") }

// findTime picks the column that holds the time, or those that hold its parts.
func (p *plan) findTime(options *Options) error {
	if p.time != nil {
		return p.completeChosenTime(options)
	}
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
	default:
		chosen, rivals := dated[0], []int(nil)
		first := &p.columns[chosen]
		for _, i := range dated[1:] {
			switch other := &p.columns[i]; {
			case other.tellsHour() != first.tellsHour():
			case other.statesZone() != first.statesZone() && zoneWords.ReplaceAllString(other.stem(), "") == zoneWords.ReplaceAllString(first.stem(), ""):
				// These are one time in two zones.
				if other.statesZone() {
					chosen = i
				}
			case order(i) == order(dated[0]),
				!first.statesZone() && options.Zone == nil && (other.statesZone() || timeRank(other.name) < nestedRank) && p.differByZone(dated[0], i):
				rivals = append(rivals, i)
			}
		}
		if rivals != nil && (chosen == dated[0] || order(rivals[0]) == order(dated[0])) {
			return stopf("the time could be in any of %s: choose with --time-field", p.names(append(dated[:1], rivals...)))
		}
		if p.time = p.label(chosen); !first.tellsHour() {
			p.time = append(p.time, p.findTimeOfDay(chosen)...)
		}
	}
	return nil
}

// completeChosenTime keeps a --time-field that names only a date from putting every row at midnight.
func (p *plan) completeChosenTime(options *Options) error {
	date := &p.columns[p.time[0]]
	if len(p.time) > 1 || options.TimeFormat.layout != "" || !date.mostly(isDate) || date.tellsHour() {
		return nil
	}
	p.time = append(p.time, p.label(p.clockNamedLike(p.time[0]))...)
	clocks := p.with(func(c *column) bool { return c.role == asValue && timeRank(c.name) < noRank && c.mostly(isClock) })
	if len(p.time) > 1 || clocks == nil {
		return nil
	}
	return stopf("column %q has no time of day: give --time-field %q, or if the date alone is meant, --text-fields %s",
		date.name, date.name+","+p.columns[clocks[0]].name, p.flagValue(clocks))
}

// differByZone reports whether two columns of times lie as far apart, in every row, as two zones could.
func (p *plan) differByZone(a, b int) bool {
	const least, most = 14 * time.Minute, 15 * time.Hour // a little beyond the offsets in use
	return !slices.ContainsFunc(p.sample, func(row table.Row) bool {
		for order := notation.DMY; order <= notation.MDY; order <<= 1 {
			if gap := roughTime(row.Cell(a), order).Sub(roughTime(row.Cell(b), order)).Abs(); gap > least && gap < most {
				return false
			}
		}
		return true
	})
}

// roughTime reads a cell in UTC, and in the given order if it allows several.
func roughTime(cell string, order notation.Orders) time.Time {
	t, err := reading.ParseTime(cell, nil)
	if stamp, ok := parseStamp(cell); err != nil && ok && stamp.Orders&order != 0 {
		return stamp.Time(order, time.UTC)
	}
	return t
}

// clockNamedLike returns the column of times of day whose name pairs with that of a date, or -1.
func (p *plan) clockNamedLike(date int) int {
	return slices.IndexFunc(p.columns, func(c column) bool {
		return c.role == asValue && c.name != "" && c.stem() == p.columns[date].stem() && c.mostly(isTimeOfDay)
	})
}

// findTimeOfDay returns the columns that complete the date in the given one.
func (p *plan) findTimeOfDay(date int) []int {
	if paired := p.clockNamedLike(date); paired >= 0 {
		return p.label(paired)
	}
	if hour := p.best("hour hh hr", func(c *column) bool { return c.mostly(isNumber) }); hour >= 0 {
		return p.label(hour, p.best("minute min", nil), p.best("second sec", nil))
	}
	if named := p.best(clockNames, nil); named >= 0 {
		return p.label(named)
	}
	clocks := p.with(func(c *column) bool { return c.role == asValue && c.mostly(isClock) })
	for _, i := range clocks {
		if timeRank(p.columns[i].name) < noRank || i == date+1 || i == date-1 {
			return p.label(i)
		}
	}
	return nil
}

// findOffset completes times that state no zone from a column that does.
func (p *plan) findOffset(options *Options) error {
	zone := p.best(zoneNames, func(c *column) bool { return len(c.sample) > 0 })
	if zone < 0 || p.time == nil || p.columns[p.time[0]].statesZone() || options.Zone != nil {
		return nil
	}
	switch c := &p.columns[zone]; {
	case c.mostly(isOffset) && options.TimeFormat.layout == "" && !options.TimeFormat.serial:
		p.offset = p.label(zone)
	case !c.mostly(func(cell string) bool { return cell == "UTC" || cell == "GMT" || cell == "Z" || cell == "0" }):
		return stopf("the times state no zone, and column %q holds %.64q: name the zone, such as --timezone Europe/Berlin or --timezone -08:00", c.name, c.sample[0])
	}
	return nil
}
