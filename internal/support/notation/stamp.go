package notation

import (
	"math"
	"regexp"
	"strings"
	"time"
)

// Orders is a set of orders in which a date may be written.
type Orders uint8

// The orders of day, month and year.
const (
	DMY Orders = 1 << iota
	MDY
	YMD
	AnyOrder = DMY | MDY | YMD
)

// Stamp is a date, a time of day or both, split into numbers but not yet interpreted.
type Stamp struct {
	// Fields are the three numbers of the date, in the order written.
	Fields [3]int
	// Orders are those under which Fields make a real date.
	Orders Orders
	// Evident is set if the spelling alone tells the order, as in 2024-01-02 or 2 Jan 24.
	Evident bool
	// Zone is an abbreviation such as CEST, which does not by itself give an offset.
	Zone string

	HasDate, HasClock, HasOffset bool

	hour, minute, second, nanos, offsetMinutes int
}

// ctime has the year last, as C and date(1) write it: "Wed Jan 31 18:00:00 UTC 2024".
var ctime = regexp.MustCompile(`^(\w{3} \w{3} +\d\d?) (\d\d:\d\d:\d\d(?: [AP]M)?)( \S+)? (\d{4})$`)

// ParseStamp splits spellings such as "31/01/2024 18.00.00", "1/31/24 6:00 PM",
// "Wed, 31 Jan 2024 18:00:00 GMT+0100", "20240131T180000Z" and "18:00".
func ParseStamp(text string) (s Stamp, ok bool) {
	if len(text) >= len(time.ANSIC)-1 && isLetter(text[0]) && isLetter(text[4]) {
		text = ctime.ReplaceAllString(text, "$1 $4 $2$3")
	}
	c := cursor{text}
	if s.date(&c) {
		c.skip(" ,_-Tt:@")
		c.rest = strings.TrimPrefix(c.rest, "at ")
	} else {
		s, c = Stamp{}, cursor{text}
	}
	if c.rest != "" && !s.clock(&c) {
		return Stamp{}, false
	}
	s.zone(&c)
	return s, c.rest == "" && (s.HasDate || s.HasClock)
}

func (s *Stamp) date(c *cursor) bool {
	if after := *c; nameIndex(after.word(), "monday tuesday wednesday thursday friday saturday sunday") > 0 {
		*c = after
		c.skip(", ")
	}
	s.HasDate = true
	if digits, _ := cutDigits(c.rest); len(digits) == 8 || len(digits) == 12 || len(digits) == 14 {
		s.Fields = [3]int{atoi(digits[:4]), atoi(digits[4:6]), atoi(digits[6:8])}
		c.rest = c.rest[8:]
		s.Evident = true
		s.keepReal(YMD)
		return s.Orders != 0 && s.Fields[0]/100 >= 19 && s.Fields[0]/100 <= 20
	}

	orders := AnyOrder
	yearAt := [3]Orders{YMD, 0, DMY | MDY}
	monthAt := [3]Orders{MDY, DMY | YMD, 0}
	for i := range s.Fields {
		afterSpace := strings.HasPrefix(c.rest, " ")
		if i > 0 && !c.skip("/.-, ") {
			return false
		}
		switch digits := c.digits(); len(digits) {
		case 0:
			s.Fields[i] = nameIndex(c.word(), "january february march april may june july august september october november december")
			if s.Fields[i] == 0 {
				return false
			}
			orders, s.Evident = orders&monthAt[i], true
		case 1:
			s.Fields[i], orders = atoi(digits), orders&^yearAt[i]
		case 2:
			if afterSpace && strings.HasPrefix(c.rest, ":") {
				return false // "Mar 14 10:00" has an hour here, and no year.
			}
			s.Fields[i] = atoi(digits)
		case 4:
			s.Fields[i], orders = atoi(digits), orders&yearAt[i]
		default:
			return false
		}
	}
	if s.Evident && orders == DMY|YMD {
		orders = DMY // 14-Mar-24 is how spreadsheets write it; nothing writes 24-Mar-14.
	}
	s.Evident = s.Evident || s.Fields[0] > 99
	s.keepReal(orders)
	return s.Orders != 0
}

func (s *Stamp) keepReal(orders Orders) {
	for order := DMY; order <= YMD; order <<= 1 {
		year, month, day := s.Date(order)
		if orders&order != 0 && month >= 1 && month <= 12 && day >= 1 &&
			(day <= 28 || time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Day() == day) {
			s.Orders |= order
		}
	}
}

// Date reads Fields in one order. A two-digit year lies between 1969 and 2068, as in POSIX.
func (s *Stamp) Date(order Orders) (year, month, day int) {
	switch f := s.Fields; order {
	case DMY:
		day, month, year = f[0], f[1], f[2]
	case MDY:
		month, day, year = f[0], f[1], f[2]
	default:
		year, month, day = f[0], f[1], f[2]
	}
	switch {
	case year < 69:
		year += 2000
	case year < 100:
		year += 1900
	}
	return year, month, day
}

func (s *Stamp) clock(c *cursor) bool {
	s.HasClock = true
	parts := 1
	switch digits := c.digits(); {
	case s.HasDate && (len(digits) == 4 || len(digits) == 6):
		s.hour, s.minute, s.second, parts = atoi(digits[:2]), atoi(digits[2:4]), atoi(digits[4:]), len(digits)/2
	case len(digits) == 1 || len(digits) == 2:
		s.hour = atoi(digits)
		// A dash separates only if it does so twice; once, it starts an offset.
		separator := ":.h "
		if len(c.rest) > 3 && c.rest[0] == '-' && c.rest[3] == '-' {
			separator = "-"
		}
		for _, part := range [...]*int{&s.minute, &s.second} {
			mark := c.rest[:min(1, len(c.rest))]
			if digits = c.digitsAfter(separator); digits == "" {
				break
			}
			if len(digits) > 2 || mark == "." && len(digits) < 2 {
				return false
			}
			*part, parts, separator = atoi(digits), parts+1, strings.Replace(mark, "h", ":", 1)
		}
	default:
		return false
	}
	if parts == 3 {
		fraction := c.digitsAfter(".,")
		for i := range 9 {
			if s.nanos *= 10; i < len(fraction) {
				s.nanos += int(fraction[i] - '0')
			}
		}
	}
	// 24:00 is the end of a day to many loggers.
	if s.minute > 59 || s.second > 59 || s.hour > 24 || s.hour == 24 && s.minute|s.second|s.nanos != 0 {
		return false
	}

	c.skip(" \u00a0\u202f")
	afternoon := c.take("pm") || c.take("p.m.") || c.take("p")
	if afternoon || c.take("am") || c.take("a.m.") || c.take("a") {
		if s.hour > 12 {
			return afternoon
		}
		if s.hour %= 12; afternoon {
			s.hour += 12
		}
		return true
	}
	return s.HasDate || parts > 1
}

func (s *Stamp) zone(c *cursor) {
	c.skip(" ")
	switch word := c.word(); {
	case strings.EqualFold(word, "Z") || strings.EqualFold(word, "UTC") || strings.EqualFold(word, "GMT"):
		s.HasOffset = true
	case len(word) >= 3 && len(word) <= 5:
		s.Zone = word
		return
	case word != "":
		c.rest = word
		return
	}
	if minutes, rest, ok := CutOffset(c.rest); ok {
		s.offsetMinutes, s.HasOffset, c.rest = minutes, true, rest
		// Go, Java and JavaScript follow the offset with the zone's name, which adds nothing.
		if c.skip(" ") && (c.word() == "" && strings.HasPrefix(c.rest, "(") && strings.HasSuffix(c.rest, ")")) {
			c.rest = ""
		}
		if strings.HasPrefix(c.rest, "[") && strings.HasSuffix(c.rest, "]") {
			c.rest = ""
		}
	}
}

// CutOffset reads an offset from UTC such as "+2", "-04:00" or "+0530" from the start of text.
func CutOffset(text string) (minutes int, rest string, ok bool) {
	c := cursor{text}
	var mins string
	hours := c.digitsAfter("+-")
	if len(hours) == 4 {
		hours, mins = hours[:2], hours[2:]
	} else {
		mins = c.digitsAfter(":")
	}
	if hours == "" || len(hours) > 2 || len(mins) > 2 || atoi(hours) > 14 || atoi(mins) > 59 {
		return 0, text, false
	}
	if minutes = atoi(hours)*60 + atoi(mins); text[0] == '-' {
		minutes = -minutes
	}
	return minutes, c.rest, true
}

// Time returns the instant of the stamp, in zone unless it has an offset of its own. order must
// be one of s.Orders.
func (s *Stamp) Time(order Orders, zone *time.Location) time.Time {
	year, month, day := s.Date(order)
	if s.HasOffset {
		zone = time.UTC
	}
	return time.Date(year, time.Month(month), day, s.hour, s.minute-s.offsetMinutes, s.second, s.nanos, zone)
}

// Midnight reports whether the stamp has no time of day, or 00:00.
func (s *Stamp) Midnight() bool { return s.hour|s.minute|s.second|s.nanos == 0 }

// nameIndex returns the position, from 1, of the name that word spells or shortens; else 0.
func nameIndex(word, names string) int {
	if len(word) < 3 {
		return 0
	}
	position := 0
	for name := range strings.SplitSeq(names, " ") {
		if position++; len(word) <= len(name) && strings.EqualFold(word, name[:len(word)]) {
			return position
		}
	}
	return 0
}

// Serial reads a spreadsheet's serial date: days since 30 December 1899 on the clocks of zone.
// It rounds to the second, as spreadsheets show it, since the saved digits rarely reach further.
func Serial(days float64, zone *time.Location) (time.Time, bool) {
	const (
		lastDay       = 2958465 // 31 December 9999
		secondsPerDay = 24 * 60 * 60
	)
	if !(days >= 1 && days <= lastDay) {
		return time.Time{}, false
	}
	whole, part := math.Modf(days)
	return time.Date(1899, time.December, 30+int(whole), 0, 0, int(math.Round(part*secondsPerDay)), 0, zone), true
}
