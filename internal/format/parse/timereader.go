package parse

import (
	"cmp"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/internal/support/notation"
	"github.com/saltline/saltline/reading"
)

// lookAhead visits the rows after the one at hand until visit returns false. live tells it that
// they come from a pipe, which may never end.
type lookAhead func(visit func(row table.Row, live bool) bool) error

// timeReader reads the time of each row.
type timeReader struct {
	plan    *plan
	options *Options
	ahead   lookAhead
	dates   *dateOrder

	zone       *time.Location
	zoneSource string // "" if nothing says what the zone is
	joined     []byte

	zoneless, rounded bool
	repeatedHour
}

var (
	zoneInName     = regexp.MustCompile(`(?i)(?:^|[^a-z]|date|time|stamp)(?:UTC|GMT)(?:$|[ _]*([+−-]?\d[\d:]*)|[^a-z]|date|time)`)
	zoneWordInName = regexp.MustCompile(`[(\[, ]([A-Z]{2,3}T)(?:/[A-Z]+)?[)\]]?$`)
	// roundedEpoch is what a spreadsheet leaves of a number too wide for its column.
	roundedEpoch = regexp.MustCompile(`^\d[.,]?\d{0,5}[eE]\+\d\d$`)
)

func newTimeReader(p *plan, options *Options, dates *dateOrder, ahead lookAhead) (*timeReader, error) {
	c := &timeReader{plan: p, options: options, dates: dates, ahead: ahead, zone: time.UTC}
	if options.Zone != nil {
		c.zone, c.zoneSource = options.Zone, "--timezone"
	}
	for _, i := range p.time {
		name := p.columns[i].name
		if match := zoneInName.FindStringSubmatch(name); match != nil {
			minutes, rest, _ := notation.CutOffset(strings.Replace(match[1], "−", "-", 1))
			if rest == "" {
				c.zone, c.zoneSource = time.FixedZone("UTC"+match[1], minutes*60), "the column's name"
			} else if options.Zone == nil {
				return nil, stopf("the offset in the name of column %q cannot be read: give it with --timezone, such as --timezone -04:00", name)
			}
		} else if match := zoneWordInName.FindStringSubmatch(name); match != nil && options.Zone == nil {
			return nil, errZoneWord(match[1])
		}
	}
	if len(p.time) == 1 {
		return c, c.checkColumn(&p.columns[p.time[0]])
	}
	return c, nil
}

func errZoneWord(word string) error {
	return stopf("the times are in %s, and an abbreviation can stand for several zones: name yours, such as --timezone Europe/Berlin or --timezone +01:00", word)
}

// checkColumn stops at a column in which every row would be rejected for the same reason.
func (c *timeReader) checkColumn(col *column) error {
	// Weather services write the hour so. As epochs, such numbers lie in the future.
	if len(col.sample) > 0 && c.options.TimeFormat == (TimeFormat{}) && !slices.ContainsFunc(col.sample, func(cell string) bool {
		_, err := time.Parse("2006010215", cell)
		seconds, _ := numberOf(cell)
		return err != nil || seconds <= float64(c.options.Now.Add(c.options.Rules.MaxAhead).Unix())
	}) {
		return stopf("column %q holds numbers such as %s: if they are a date and an hour, give --time-format %%Y%%m%%d%%H", col.name, col.sample[0])
	}
	if len(col.sample) == 0 || slices.ContainsFunc(col.sample, c.options.TimeFormat.recognises) {
		return nil
	}
	const serial1990, serial2100 = 32874, 73051
	first := col.sample[0]
	switch number, isNumber := numberOf(first); {
	case isNumber && number > serial1990 && number < serial2100:
		return stopf("column %q holds numbers such as %s: if they are a spreadsheet's serial dates, give --time-format excel", col.name, first)
	case isNumber || isTimeOfDay(first):
		return stopf("column %q holds %.64q, which has no date: name the columns that do with --time-field, or give --arrival-time", col.name, first)
	}
	return stopf("column %q holds times such as %.64q: say how to read them, as in --time-format '%%d.%%m.%%Y %%H:%%M'", col.name, first)
}

// text returns the row's time as written, or "" if a part of it is missing.
func (c *timeReader) text(row table.Row) string {
	if len(c.plan.time) == 1 {
		return row.Cell(c.plan.time[0])
	}
	c.joined = c.joined[:0]
	for n, i := range c.plan.time {
		cell := row.Cell(i)
		if cell == "" {
			return ""
		}
		if n > 0 {
			c.joined = append(c.joined, ' ')
			cell = timeOfDay(cell)
		} else if at := strings.LastIndexAny(cell, " T"); at > 0 && strings.Trim(cell[at+1:], "0:") == "" {
			cell = cell[:at] // A spreadsheet's date comes with a midnight of its own.
		}
		c.joined = append(c.joined, cell...)
	}
	return borrow.String(c.joined)
}

// read returns the row's time, which is zero only with Options.ArrivalTime.
func (c *timeReader) read(row table.Row) (time.Time, error) {
	text, format := c.text(row), &c.options.TimeFormat
	switch {
	case text == "" && c.options.ArrivalTime:
		return time.Time{}, nil
	case text == "":
		return time.Time{}, errNoTime
	case format.layout != "":
		t, err := time.ParseInLocation(format.layout, text, c.zone)
		if err != nil || t.IsZero() {
			return t, fmt.Errorf("time %.64q does not fit --time-format", text)
		}
		c.wall(t.Location() == c.zone)
		return t, nil
	case format.serial:
		days, _ := numberOf(text)
		t, ok := notation.Serial(days, c.zone)
		if !ok {
			return t, fmt.Errorf("time %.64q is not a serial date", text)
		}
		c.wall(true)
		return t, nil
	case format.unit == 0:
		if strings.HasSuffix(text, "Z") { // As most programs write it, and with nothing to weigh.
			if t, err := time.Parse(time.RFC3339, text); err == nil && !t.IsZero() {
				c.wall(false)
				return t, nil
			}
		}
		if stamp, ok := parseStamp(text); ok && stamp.HasDate {
			return c.readStamp(&stamp, row)
		}
	}
	return c.readEpoch(text)
}

func (c *timeReader) wall(zoneless bool) { c.zoneless, c.onWall = c.zoneless || zoneless, zoneless }

func (c *timeReader) readEpoch(text string) (time.Time, error) {
	c.wall(false)
	c.rounded = c.rounded || strings.IndexByte(text, '+') > 0 && roundedEpoch.MatchString(text)
	t, err := reading.ParseEpoch(strings.Replace(text, ",", ".", 1), c.options.TimeFormat.unit)
	if err != nil && c.options.TimeFormat.unit == 0 && !isNumber(text) {
		err = fmt.Errorf("%.64q is not a time", text)
	}
	return t, err
}

func (c *timeReader) readStamp(stamp *notation.Stamp, row table.Row) (time.Time, error) {
	orders := stamp.Orders
	if !stamp.Evident {
		var err error
		if orders, err = c.orderOf(stamp, row); err != nil {
			return time.Time{}, err
		}
	}
	if c.plan.offset != nil && !stamp.HasOffset {
		minutes, _, ok := notation.CutOffset(row.Cell(c.plan.offset[0]))
		if c.wall(false); !ok {
			return time.Time{}, fmt.Errorf("the row has no offset such as +01:00 in %s", c.plan.names(c.plan.offset))
		}
		return stamp.Time(orders, time.UTC).Add(-time.Duration(minutes) * time.Minute), nil
	}
	t := stamp.Time(orders, c.zone)
	c.wall(!stamp.HasOffset && stamp.Zone == "")
	if stamp.Zone == "" {
		return t, nil
	}
	if c.zoneSource == "" {
		return t, errZoneWord(stamp.Zone)
	}
	// The abbreviation tells the two passes of a repeated hour apart.
	first, second := passes(t)
	if name, _ := second.Zone(); name == stamp.Zone {
		return second, nil
	}
	return first, nil
}

// orderOf returns the one order in which to read a date such as 01/02/2024.
func (c *timeReader) orderOf(stamp *notation.Stamp, row table.Row) (notation.Orders, error) {
	if order := c.options.TimeFormat.order; order != 0 {
		if stamp.Orders&order == 0 {
			return 0, fmt.Errorf("time %.64q is not a date in the order %s", c.text(row), orderName(order))
		}
		return order, nil
	}
	dates := c.dates
	dates.weigh(stamp, row.Line)
	if !dates.surveyed {
		// A file is searched to its end, since a later date may contradict the first.
		dates.surveyed = true
		err := c.ahead(func(next table.Row, live bool) bool {
			if live && bits.OnesCount8(uint8(dates.possible)) <= 1 {
				return false
			}
			if stamp, ok := parseStamp(c.text(next)); ok && stamp.HasDate && !stamp.Evident {
				dates.weigh(&stamp, next.Line)
			}
			return dates.possible != 0 && (!live || bits.OnesCount8(uint8(dates.possible)) > 1)
		})
		if err != nil {
			return 0, StopError{err}
		}
		// The search wrote over the text that the stamp borrows from.
		*stamp, _ = parseStamp(c.text(row))
	}
	order, err := dates.choose(stamp)
	if err != nil {
		return 0, stopf("the date %.64q %w", c.text(row), err)
	}
	return order, nil
}

func (c *timeReader) describe() string {
	if c.plan.time == nil {
		return "the time of sending"
	}
	text := c.plan.names(slices.Concat(c.plan.time, c.plan.offset))
	if order := c.options.TimeFormat.order; order != 0 {
		text += ", dates as " + orderName(order)
	} else if c.dates.provedBy > 0 {
		text += fmt.Sprintf(", dates as %s (shown by line %d)", orderName(c.dates.possible), c.dates.provedBy)
	}
	if c.zoneless {
		text += fmt.Sprintf(", in %s (%s)", c.zone, cmp.Or(c.zoneSource, "the default"))
	}
	return text
}

func (c *timeReader) notes() (notes []string) {
	if c.zoneless && c.zoneSource == "" {
		notes = append(notes, "the times state no zone and were read as UTC; --timezone names another")
	}
	if c.rounded {
		notes = append(notes, "times such as 1.71E+09 have lost digits, probably in a spreadsheet: export them again as whole numbers")
	}
	if c.repeated > 0 {
		notes = append(notes, fmt.Sprintf("%d times fall in the hour that repeats when clocks go back, and were placed by the order of the rows", c.repeated))
	}
	return notes
}
