package config

import (
	"testing"
	"time"
)

func TestMoments(t *testing.T) {
	march := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	now := march.Add(2 * day)
	for _, text := range []string{"2d", "-2d", "now-48h", "2026-03-01", "2026-03-01T01:00:00+01:00", "1772323200"} {
		if got, err := ParseMoment(text, now); err != nil || !got.Equal(march) {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-", "-5", "--2d", "now2d", "yesterday"} {
		if got, err := ParseMoment(text, now); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}
