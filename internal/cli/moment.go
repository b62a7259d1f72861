package cli

import (
	"errors"
	"time"

	"github.com/saltline/saltline/internal/config"
	"github.com/saltline/saltline/reading"
)

// Moment is a flag that takes a time, or a duration that counts back from now.
type Moment time.Time

// Set implements pflag.Value.
func (m *Moment) Set(text string) error {
	if ago, err := config.ParseDuration(text); err == nil {
		*m = Moment(time.Now().Add(-ago))
		return nil
	}
	at, err := reading.ParseTime(text, time.UTC)
	if err != nil {
		return errors.New("give a time such as 2026-12-30T10:00:00Z, or a duration back from now such as 90m or 2d")
	}
	*m = Moment(at)
	return nil
}

func (m *Moment) String() string {
	if time.Time(*m).IsZero() {
		return ""
	}
	return time.Time(*m).Format(time.RFC3339)
}

// Type implements pflag.Value.
func (*Moment) Type() string { return "time" }
