package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/saltline/saltline/reading"
)

// ParseMoment reads a time as every flag and parameter takes it: "now", a span before
// now as 2h, -2h or now-2h, or what a reading's time may be, in UTC unless it has a zone.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	return ParseMomentIn(text, now, time.UTC)
}

// ParseMomentIn is [ParseMoment] with another zone for a time that names none.
func ParseMomentIn(text string, now time.Time, zone *time.Location) (time.Time, error) {
	if text == "now" {
		return now, nil
	}
	span, signed := strings.CutPrefix(text, "-")
	if at, err := reading.ParseTime(text, zone); err == nil && !signed {
		return at, nil
	}
	if ago, err := ParseDuration(strings.TrimPrefix(span, "now-")); err == nil {
		return now.Add(-ago), nil
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time such as -1h, -7d, now, 2026-03-01, 2026-03-01T08:00:00Z or a Unix epoch", text)
}
