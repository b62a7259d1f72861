package query

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/saltline/saltline/internal/app/config"
)

const (
	second = int64(time.Second)
	hour   = int64(time.Hour)
	day    = 24 * hour
	// longestStep keeps the ends of steps within the range of Unix nanoseconds.
	longestStep = 100 * 366 * day
)

// grid divides time into numbered steps. Times are Unix nanoseconds.
type grid struct {
	zone *time.Location
	// A step is either some calendar months, or length nanoseconds.
	months, length int64
	// onClock measures length on the zone's clock, so that a day may last 23 or 25 hours.
	onClock bool
	// shift is added to a time before it is divided by length.
	shift int64
}

var calendarStep = regexp.MustCompile(`^([1-9][0-9]?)(w|mo|y)$`)

// parseGrid aligns steps that do not follow the clock by the zone's offset at the time from.
func parseGrid(step string, zone *time.Location, from int64) (grid, error) {
	g := grid{zone: zone}
	if match := calendarStep.FindStringSubmatch(step); match != nil {
		count, _ := strconv.ParseInt(match[1], 10, 64)
		switch match[2] {
		case "w": // 1970 began on a Thursday, three days into its week.
			g.length, g.shift, g.onClock = count*7*day, 3*day, true
		case "mo":
			g.months = count
		case "y":
			g.months = 12 * count
		}
		return g, nil
	}
	length, err := config.ParseDuration(step)
	if g.length = int64(length); err != nil || length < time.Millisecond || g.length > longestStep {
		return grid{}, badRequest("step: %.40q is not a duration from 1ms to 100 years, such as 10s, 1m, 1d, 1w, 1mo or 1y", step)
	}
	// Steps of an hour or less keep their length, so the hour that a clock change repeats has rows of its own.
	if g.onClock = g.length > hour && g.length%hour == 0; !g.onClock {
		g.shift = g.offset(from)
	}
	return g, nil
}

func (g grid) offset(t int64) int64 {
	_, seconds := time.Unix(0, t).In(g.zone).Zone()
	return int64(seconds) * second
}

// index returns the number of the step that holds a time.
func (g grid) index(t int64) int64 {
	if g.months > 0 {
		year, month, _ := time.Unix(0, t).In(g.zone).Date()
		return int64(year*12+int(month)-1) / g.months
	}
	if g.onClock {
		t += g.offset(t)
	}
	return floorTo(t+g.shift, g.length) / g.length
}

// indexSQL is [grid.index] for a DateTime64 expression. It needs the parameter zone.
func (g grid) indexSQL(ts string) string {
	local := "toTimeZone(" + ts + ", {zone:String})"
	if g.months > 0 {
		return fmt.Sprintf("toInt64(intDiv(toRelativeMonthNum(%s) - 1, %d))", local, g.months)
	}
	t := fmt.Sprintf("toUnixTimestamp64Nano(%s) + %d", ts, g.shift)
	if g.onClock && g.zone != time.UTC {
		t += fmt.Sprintf(" + toInt64(timeZoneOffset(%s)) * %d", local, second)
	}
	return fmt.Sprintf("toInt64(intDiv(%[1]s - toInt64(positiveModulo(%[1]s, %[2]d)), %[2]d))", t, g.length)
}

// start returns the first time of a step.
func (g grid) start(index int64) int64 {
	clock := index*g.length - g.shift
	if g.months > 0 {
		clock = time.Date(0, time.Month(index*g.months+1), 1, 0, 0, 0, 0, time.UTC).UnixNano()
	} else if !g.onClock {
		return clock
	}
	// Around a change, the clock may show this time twice or skip it. The step starts when it first shows it or later.
	first := int64(math.MaxInt64)
	for _, near := range []int64{clock - day, clock + day} {
		if t := clock - g.offset(near); t+g.offset(t) >= clock {
			first = min(first, t)
		}
	}
	return first
}

// holdsWholeHours reports whether every step between two times starts on a whole hour of UTC.
func (g grid) holdsWholeHours(from, to int64) bool {
	if g.length%hour != 0 {
		return false
	}
	for t := time.Unix(0, from).In(g.zone); !t.IsZero() && t.UnixNano() < to; _, t = t.ZoneBounds() {
		if g.offset(t.UnixNano())%hour != 0 {
			return false
		}
	}
	return true
}

func floorTo(t, unit int64) int64 { return t - (t%unit+unit)%unit }
func ceilTo(t, unit int64) int64  { return floorTo(t+unit-1, unit) }
