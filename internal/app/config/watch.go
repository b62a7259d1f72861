package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
)

// Watch picks out the devices that need an operator.
type Watch struct {
	Name   string        `key:"name" doc:"What the console, the metrics and the alerts call it: letters, digits, _, . and -."`
	Device string        `key:"device" doc:"Watch only this device."`
	Prefix string        `key:"prefix" doc:"Watch only the devices whose ids start with this. With neither device nor prefix, all are watched."`
	Silent time.Duration `key:"silent" doc:"List a device whose last reading is older than this."`
	Metric string        `key:"metric" doc:"The metric that above and below apply to. With silent, only its readings count."`
	Above  string        `key:"above" doc:"List a device whose metric is over this number."`
	Below  string        `key:"below" doc:"List a device whose metric is under this number."`
	For    time.Duration `key:"for" doc:"How long the metric must have been past its limit without a break."`
	Forget time.Duration `key:"forget" doc:"Stop listing a device whose last reading is older than this, as one that was taken out of service. 0 never does."`
}

// Limits returns the range of good values, which is open on a side with no limit. A limit that is no number is NaN.
func (w Watch) Limits() (low, high float64) {
	parse := func(text string, unset float64) float64 {
		if text == "" {
			return unset
		}
		if number, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(number, 0) {
			return number
		}
		return math.NaN()
	}
	return parse(w.Below, -math.MaxFloat64), parse(w.Above, math.MaxFloat64)
}

var watchName = regexp.MustCompile(`^[\pL\pN_.-]{1,100}$`)

// Validate implements the check that follows loading.
func (w Watch) Validate() error {
	hasLimit := w.Above != "" || w.Below != ""
	switch low, high := w.Limits(); {
	case !watchName.MatchString(w.Name):
		return errors.New("name: give the watch a name of up to 100 letters, digits, _, . and -")
	case w.Device != "" && w.Prefix != "":
		return errors.New("prefix: a watch is for one device or for a prefix, not both")
	case w.Silent < 0 || w.For < 0 || w.Forget < 0:
		return errors.New("silent: it, for and forget must not be negative")
	case hasLimit == (w.Silent > 0):
		return errors.New("silent: set either it, or a metric with above or below")
	case hasLimit && w.Metric == "":
		return errors.New("metric: name the metric that the limit is for")
	case !hasLimit && w.For > 0:
		return errors.New("for: it applies only to above and below")
	case math.IsNaN(high):
		return fmt.Errorf("above: %q is not a number", w.Above)
	case math.IsNaN(low):
		return fmt.Errorf("below: %q is not a number", w.Below)
	case low > high:
		return errors.New("below: must not be more than above, or every value would be past a limit")
	case w.Forget > 0 && w.Forget <= w.Silent:
		return errors.New("forget: must be longer than silent")
	}
	return nil
}

// validateWatches checks what no watch can by itself: the name is a label of the metrics.
func validateWatches(watches []Watch) error {
	named := map[string]bool{}
	for i, w := range watches {
		if named[w.Name] {
			return fmt.Errorf("watches[%d].name: another watch is named %q", i, w.Name)
		}
		named[w.Name] = true
	}
	return nil
}
