package salting

import (
	"errors"
	"fmt"
	"time"
)

// Mode says whether the planner's choices are applied. Rules apply in every mode.
type Mode string

// The modes.
const (
	// ModeDefault is ModeAuto on a topic that saltline created. On any other it
	// is ModeRecommend, since its consumers may rely on each device's order.
	ModeDefault Mode = "default"
	// ModeAuto salts the devices that the planner chooses.
	ModeAuto Mode = "auto"
	// ModeRecommend only reports them.
	ModeRecommend Mode = "recommend"
)

// Validate reports whether the mode is one of the three.
func (m Mode) Validate() error {
	if m != ModeDefault && m != ModeAuto && m != ModeRecommend {
		return fmt.Errorf("%q is not %s, %s or %s", m, ModeAuto, ModeRecommend, ModeDefault)
	}
	return nil
}

// Settings tune a [Planner].
type Settings struct {
	// Trigger is how many times the mean a partition must carry for salting to begin.
	Trigger float64 `json:"trigger"`
	// Target is how many times the mean a partition may carry once it has begun.
	Target float64 `json:"target"`
	// MinRate is the rate below which a partition is never relieved.
	MinRate float64 `json:"min_rate"`
	// Hold is how long a device stays salted after it last needed to be.
	Hold time.Duration `json:"hold_nanoseconds"`
	// MaxDevices is the most devices that the planner salts at once.
	MaxDevices int `json:"max_devices"`
}

// DefaultSettings returns the settings of a gateway that is not tuned.
func DefaultSettings() Settings {
	return Settings{Trigger: 1.2, Target: 1.02, MinRate: 1000, Hold: 30 * time.Second, MaxDevices: 512}
}

// Validate reports the first setting that is out of range.
func (s Settings) Validate() error {
	switch {
	case !(s.Target > 1):
		return errors.New("target: must be above 1")
	case !(s.Trigger >= s.Target):
		return errors.New("trigger: must be at least the target")
	case !(s.MinRate >= 0):
		return errors.New("min_rate: must not be negative")
	case s.Hold < 0:
		return errors.New("hold: must not be negative")
	case s.MaxDevices < 1:
		return errors.New("max_devices: must be at least 1")
	}
	return nil
}
