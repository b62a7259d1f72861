package reading

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseTime reads RFC 3339 and its near relatives, or an epoch whose unit its
// size tells. A time that states no zone is read in zone, or in UTC if that is nil.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	if t, ok := wholeEpoch(text); ok {
		return t, nil
	}
	if number, ok := splitDecimal(text); ok {
		return number.epoch(text, 0)
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = parseLooseTime(text, zone)
	}
	if err == nil && t.IsZero() {
		// It would pass for "no time given" and be replaced unseen.
		return t, fmt.Errorf("time %s is from an unset clock", quote(text))
	}
	return t, err
}

// ParseEpoch reads an epoch in the given unit: a second, millisecond,
// microsecond or nanosecond. Fractions are kept to the nanosecond.
func ParseEpoch(text string, unit time.Duration) (time.Time, error) {
	number, ok := splitDecimal(text)
	if !ok {
		return time.Time{}, fmt.Errorf("time %s is not a number", quote(text))
	}
	return number.epoch(text, unit)
}

func parseLooseTime(text string, zone *time.Location) (time.Time, error) {
	if zone == nil {
		zone = time.UTC
	}
	s := strings.ToUpper(strings.TrimSpace(text))
	if utc, ok := strings.CutSuffix(s, "UTC"); ok {
		s, zone = utc, time.UTC
	}
	s = strings.ReplaceAll(strings.Replace(s, " ", "T", 1), " ", "")
	for _, layout := range [...]string{
		"2006-01-02T15:04:05", time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
		"2006-01-02T15:04", "2006-01-02T15:04Z07:00", "20060102T150405Z0700", time.DateOnly,
	} {
		if t, err := time.ParseInLocation(layout, s, zone); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("time %s is neither a valid RFC 3339 time, such as 2026-12-30T10:00:00Z, nor an epoch", quote(text))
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
func (d decimal) epoch(text string, unit time.Duration) (time.Time, error) {
	const maxSecondsDigits = 12
	point := len(d.whole)
	if d.exponent != "" {
		shift, err := strconv.ParseInt(d.exponent, 10, 16)
		if err != nil {
			return time.Time{}, errTimeRange(text)
		}
		point += int(shift)
	}
	digits := d.whole + d.fraction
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
	if d.negative {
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
