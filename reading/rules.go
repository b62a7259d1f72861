package reading

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/saltline/saltline/internal/support/notation"
)

// ErrNoValues means that a reading has nothing to store.
var ErrNoValues = errors.New("the reading has no values")

// SensorsFailed reports whether err, from checking r, means only that every value
// was null or NaN. That is no fault of the sender, so inputs do not refuse it.
func SensorsFailed(r *Reading, err error) bool { return errors.Is(err, ErrNoValues) && r.Skipped > 0 }

// Rules say which readings are accepted. Every input and ingest itself apply
// the same ones. Errors name the setting that changes the rule.
type Rules struct {
	MaxValues    int // In one reading.
	MaxTags      int
	MaxNameBytes int // Of a device, a metric, and a tag's name or value.
	MaxDepth     int // Of nested JSON.
	// Earliest catches clocks that were never set.
	Earliest time.Time
	// MaxAhead is how far a device's clock may run ahead.
	MaxAhead time.Duration
	// Retention refuses what storage would delete at once. Zero keeps everything.
	Retention time.Duration
	// KeepRepeats sets [Reading.Keep] on every reading.
	KeepRepeats bool
}

// DefaultRules are set above what real devices send.
func DefaultRules() Rules {
	return Rules{
		MaxValues:    10_000,
		MaxTags:      128,
		MaxNameBytes: 1024,
		MaxDepth:     32,
		Earliest:     time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC),
		MaxAhead:     24 * time.Hour,
	}
}

// Check makes r canonical or says why it cannot be stored. It gives a reading
// with no time the time now, drops and counts NaN values, merges a value
// that is repeated exactly, and sorts the tags.
func (rules *Rules) Check(r *Reading, now time.Time) error {
	if err := rules.check(r, now, true); err != nil {
		return err
	}
	return mergeRepeats(r)
}

func (rules *Rules) check(r *Reading, now time.Time, withValues bool) error {
	if err := rules.CheckDevice(r.Device); err != nil {
		return err
	}
	if r.Time.IsZero() {
		r.Stamp(now)
	}
	r.Keep = r.Keep || rules.KeepRepeats
	if err := rules.checkTime(r.Time, now); err != nil {
		return err
	}
	if withValues {
		if err := rules.checkValues(r); err != nil {
			return err
		}
	}
	return rules.checkTags(r.Tags)
}

// CheckDevice says why a device cannot have this id, if it cannot.
func (rules *Rules) CheckDevice(device string) error {
	if device == "" {
		return errors.New(`the reading has no device: give one as "device"`)
	}
	for i := range len(device) {
		if device[i] < ' ' || device[i] == 0x7f {
			return fmt.Errorf("device %s holds a control character", quote(device))
		}
	}
	return rules.checkName("device", device)
}

func (rules *Rules) checkTime(t, now time.Time) error {
	// Whole seconds keep this cheap, and no window needs more.
	const maxSeconds = math.MaxInt64 / int64(time.Second)
	seconds := t.Unix()
	switch {
	case seconds < rules.Earliest.Unix():
		return fmt.Errorf("time %s is before %s (limits.earliest): is the device's clock set?", show(t), show(rules.Earliest))
	case seconds > now.Unix()+int64(rules.MaxAhead/time.Second):
		return fmt.Errorf("time %s is more than %s ahead (limits.max_ahead)", show(t), rules.MaxAhead)
	case rules.Retention > 0 && seconds < now.Unix()-int64(rules.Retention/time.Second):
		return fmt.Errorf("time %s is older than the %s that are kept (storage.retention)", show(t), rules.Retention)
	case seconds < 0 || seconds >= maxSeconds:
		return fmt.Errorf("time %s is outside the years 1970 to 2262 that can be stored", show(t))
	}
	return nil
}

func (rules *Rules) checkValues(r *Reading) error {
	if len(r.Values) > rules.MaxValues {
		return rules.errTooManyValues()
	}
	failed := 0
	for i := range r.Values {
		v := &r.Values[i]
		if err := rules.checkName("metric", v.Name); err != nil {
			return err
		}
		switch {
		case v.isFailed():
			failed++
		case v.Kind == KindText && !utf8.ValidString(v.Text):
			return fmt.Errorf("value %s is not valid UTF-8", quote(v.Name))
		case v.Kind == KindNumber && !isFloat(v.Text):
			return fmt.Errorf("value %s: %s is not a number that a float can hold", quote(v.Name), quote(v.Text))
		case v.Kind == KindBool && v.Text != "true" && v.Text != "false",
			v.Kind == KindQuotedNumber && kindOfString(v.Text) != v.Kind, v.Kind > KindQuotedNumber:
			return fmt.Errorf("value %s is malformed: make it with reading.Bool, Float, Int or Text", quote(v.Name))
		}
	}
	if failed > 0 {
		r.Values = slices.DeleteFunc(r.Values, Value.isFailed)
		r.Skipped += failed
	}
	if len(r.Values) == 0 {
		return ErrNoValues
	}
	return nil
}

// isFloat reports whether literal is a JSON number within float64's range.
func isFloat(literal string) bool {
	length, hasExponent := notation.JSONLength(literal)
	if length == 0 || length < len(literal) {
		return false
	}
	if plainlyInRange(length, hasExponent) {
		return true
	}
	_, err := strconv.ParseFloat(literal, 64)
	return err == nil
}

// plainlyInRange tells from a JSON number's outline that a float can hold it.
func plainlyInRange(length int, hasExponent bool) bool { return !hasExponent && length < 300 }

func (rules *Rules) checkTags(tags []Tag) error {
	if len(tags) > rules.MaxTags {
		return rules.errTooManyTags()
	}
	if len(tags) > 1 {
		slices.SortFunc(tags, func(a, b Tag) int { return cmp.Compare(a.Name, b.Name) })
	}
	for i, tag := range tags {
		if i > 0 && tag.Name == tags[i-1].Name {
			return fmt.Errorf("tag %s is given twice", quote(tag.Name))
		}
		if err := rules.checkName("tag", tag.Name); err != nil {
			return err
		}
		if tag.Value != "" {
			if err := rules.checkName("tag value", tag.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (rules *Rules) checkName(what, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("a %s has an empty name", what)
	case len(name) > rules.MaxNameBytes:
		return fmt.Errorf("%s %s is longer than %d bytes (limits.max_name_bytes)", what, quote(name), rules.MaxNameBytes)
	case !utf8.ValidString(name):
		return fmt.Errorf("%s %s is not valid UTF-8", what, quote(name))
	}
	return nil
}

func (rules *Rules) errTooManyValues() error {
	return fmt.Errorf("the reading has more than %d values (limits.max_values)", rules.MaxValues)
}

func (rules *Rules) errTooManyTags() error {
	return fmt.Errorf("the reading has more than %d tags (limits.max_tags)", rules.MaxTags)
}

func show(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// quote shows a sender's text in an error: short, and harmless in a terminal.
func quote(s string) string {
	const most = 64
	if len(s) > most {
		s = strings.ToValidUTF8(s[:most], "") + "…"
	}
	return strconv.Quote(s)
}
