package reading

import (
	"strings"
	"time"
)

// parseLegacyTime holds the time formats of [Decoder.Legacy]. Stored batches
// are rebuilt with them, so they must never change.
func parseLegacyTime(text string, zone *time.Location) (time.Time, bool) {
	s := strings.ToUpper(text)
	if utc, ok := strings.CutSuffix(s, "UTC"); ok {
		s, zone = utc, time.UTC
	}
	s = strings.ReplaceAll(strings.Replace(s, " ", "T", 1), " ", "")
	for _, layout := range [...]string{
		"2006-01-02T15:04:05", time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
		"2006-01-02T15:04", "2006-01-02T15:04Z07:00", "20060102T150405Z0700", time.DateOnly,
	} {
		if t, err := time.ParseInLocation(layout, s, zone); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}
