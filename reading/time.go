package reading

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/saltline/saltline/internal/support/notation"
)

// ParseTime reads an epoch whose unit its size tells, or any date and time that has only one
// meaning: RFC 3339, "2026/12/30 10:00" or "30 Dec 2026 10:00 GMT", but not "03/04/2026".
// A time that states no zone is read in zone, or in UTC if that is nil.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	return parseTime(text, zone, parseStamp)
}

// parseTime leaves to fallback what is neither an epoch nor RFC 3339.
func parseTime(text string, zone *time.Location, fallback func(string, *time.Location) (time.Time, bool)) (time.Time, error) {
	if t, ok := wholeEpoch(text); ok {
		return t, nil
	}
	if number, ok := notation.ParseNumber(text, notation.Strict); ok {
		return epoch(number, text, 0)
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		var ok bool
		if t, ok = fallback(strings.TrimSpace(text), cmp.Or(zone, time.UTC)); !ok {
			return t, fmt.Errorf("time %s is neither a valid RFC 3339 time, such as 2026-12-30T10:00:00Z, nor an epoch", quote(text))
		}
	}
	if t.IsZero() {
		// It would pass for "no time given" and be replaced unseen.
		return t, fmt.Errorf("time %s is from an unset clock", quote(text))
	}
	return t, nil
}

// ParseEpoch reads an epoch in the given unit: a second, millisecond,
// microsecond or nanosecond. Fractions are kept to the nanosecond.
func ParseEpoch(text string, unit time.Duration) (time.Time, error) {
	number, ok := notation.ParseNumber(text, notation.Strict)
	if !ok {
		return time.Time{}, fmt.Errorf("time %s is not a number", quote(text))
	}
	return epoch(number, text, unit)
}

func parseStamp(text string, zone *time.Location) (time.Time, bool) {
	stamp, ok := notation.ParseStamp(text)
	if !ok || !stamp.Evident || stamp.Orders&(stamp.Orders-1) != 0 || stamp.Zone != "" {
		return time.Time{}, false
	}
	return stamp.Time(stamp.Orders, zone), true
}

// wholeEpoch reads, in one pass, the bare integer that most times are.
func wholeEpoch(text string) (t time.Time, ok bool) {
	const uint64Digits = 19
	if text == "" || text[0] == '0' || len(text) > uint64Digits {
		return t, false
	}
	var count uint64
	for i := range len(text) {
		digit := text[i] - '0'
		if digit > 9 {
			return t, false
		}
		count = count*10 + uint64(digit)
	}
	unit := uint64(unitBySize(len(text)))
	perSecond := uint64(time.Second) / unit
	return time.Unix(int64(count/perSecond), int64(count%perSecond*unit)).UTC(), true
}

// epoch converts the number, in unit or, if that is 0, in the unit that its size tells.
func epoch(d notation.Number, text string, unit time.Duration) (time.Time, error) {
	const maxSecondsDigits = 12
	point := len(d.Whole)
	if d.Exponent != "" {
		shift, err := strconv.ParseInt(d.Exponent, 10, 16)
		if err != nil {
			return time.Time{}, errTimeRange(text)
		}
		point += int(shift)
	}
	digits := d.Whole + d.Fraction
	significant := strings.TrimLeft(digits, "0")
	point -= len(digits) - len(significant)
	if unit == 0 {
		unit = unitBySize(point)
	}
	for ; unit < time.Second; unit *= 1000 {
		point -= 3
	}
	if point > maxSecondsDigits {
		return time.Time{}, errTimeRange(text)
	}
	seconds, nanos := digitsAt(significant, 0, point), digitsAt(significant, point, point+9)
	if d.Negative {
		seconds, nanos = -seconds, -nanos
	}
	t := time.Unix(seconds, nanos).UTC()
	if t.IsZero() {
		return t, errTimeRange(text)
	}
	return t, nil
}

// digitsAt reads the number in digits[from:to], with zeros beyond both ends.
func digitsAt(digits string, from, to int) (number int64) {
	for i := max(from, 0); i < to; i++ {
		number *= 10
		if i < len(digits) {
			number += int64(digits[i] - '0')
		}
	}
	return number
}

// unitBySize is unambiguous from 1974 to 5138, where the four ranges do not overlap.
func unitBySize(digits int) time.Duration {
	switch {
	case digits <= 11:
		return time.Second
	case digits <= 14:
		return time.Millisecond
	case digits <= 17:
		return time.Microsecond
	}
	return time.Nanosecond
}

func errTimeRange(text string) error {
	return fmt.Errorf("time %s is out of range for an epoch", quote(text))
}
