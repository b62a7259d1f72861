package cli

import (
	"time"

	"github.com/saltline/saltline/internal/app/config"
)

// Moment is a flag that takes a time, or a duration that counts back from now.
type Moment time.Time

// Set implements pflag.Value.
func (m *Moment) Set(text string) error {
	at, err := config.ParseMoment(text, time.Now())
	*m = Moment(at)
	return err
}

func (m *Moment) String() string {
	if time.Time(*m).IsZero() {
		return ""
	}
	return time.Time(*m).Format(time.RFC3339)
}

// Type implements pflag.Value.
func (*Moment) Type() string { return "time" }
