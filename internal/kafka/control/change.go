package control

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/saltline/saltline/salting"
)

// Action is what a [Change] does.
type Action string

// The actions.
const (
	// ActionPin spreads a device evenly over a number of buckets.
	ActionPin Action = "pin"
	// ActionNever keeps a device on one partition, in order.
	ActionNever Action = "never"
	// ActionAuto ends a device's rule.
	ActionAuto Action = "auto"
	// ActionMode sets the mode of every gateway.
	ActionMode Action = "mode"
	// ActionCreated records that saltline created the readings topic.
	ActionCreated Action = "created"
)

// Change is one message on the rules topic.
type Change struct {
	Action Action    `json:"action"`
	At     time.Time `json:"at"`
	By     string    `json:"by"`
	Why    string    `json:"why,omitempty"`

	Device  string       `json:"device,omitempty"`
	Buckets int          `json:"buckets,omitempty"`
	Expires time.Time    `json:"expires,omitzero"`
	Mode    salting.Mode `json:"mode,omitempty"`
	// TopicID tells the topic that saltline created from a later one of the same name.
	TopicID string `json:"topic_id,omitempty"`
}

// Validate reports whether the change makes sense.
func (c Change) Validate() error {
	switch c.Action {
	case ActionCreated:
		return nil
	case ActionMode:
		return c.Mode.Validate()
	case ActionPin, ActionNever, ActionAuto:
	default:
		return fmt.Errorf("%q is not an action", c.Action)
	}
	switch {
	case c.Device == "":
		return errors.New("a rule needs a device")
	case c.Action == ActionPin && (c.Buckets < 2 || c.Buckets > math.MaxInt16):
		return fmt.Errorf("a pin needs from 2 to %d buckets, not %d", math.MaxInt16, c.Buckets)
	case c.Action != ActionPin && c.Buckets != 0:
		return errors.New("only a pin has buckets")
	}
	return nil
}

// String says what the change does, as in "pin pump-7 to 8 buckets".
func (c Change) String() string {
	text := string(c.Action) + " " + c.Device
	switch c.Action {
	case ActionCreated:
		return "topic created"
	case ActionMode:
		return "mode " + string(c.Mode)
	case ActionPin:
		text += fmt.Sprintf(" to %d buckets", c.Buckets)
	}
	if !c.Expires.IsZero() {
		text += " until " + c.Expires.Format(time.RFC3339)
	}
	return text
}

// Rule returns the rule that a pin or a never sets.
func (c Change) Rule() salting.Rule { return salting.Rule{Buckets: c.Buckets, Expires: c.Expires} }

// State is what the changes so far add up to. The zero value has none.
type State struct {
	// Devices holds the pin or never that was last set for each device, expired or not.
	Devices map[string]Change
	mode    salting.Mode
	created Change
}

// With returns the state after more changes. The receiver is left as it is.
func (s State) With(changes ...Change) State {
	devices := make(map[string]Change, len(s.Devices))
	maps.Copy(devices, s.Devices)
	s.Devices = devices
	for _, change := range changes {
		switch change.Action {
		case ActionPin, ActionNever:
			s.Devices[change.Device] = change
		case ActionAuto:
			delete(s.Devices, change.Device)
		case ActionMode:
			s.mode = change.Mode
		case ActionCreated:
			s.created = change
		}
	}
	return s
}

// Rules returns the rules in force, by device.
func (s State) Rules(now time.Time) map[string]salting.Rule {
	rules := make(map[string]salting.Rule, len(s.Devices))
	for device, change := range s.Devices {
		if rule := change.Rule(); rule.InForce(now) {
			rules[device] = rule
		}
	}
	return rules
}

// Mode returns ModeAuto or ModeRecommend, and the reason. An operator's choice
// comes first, then a gateway's configured mode, then who created the topic.
func (s State) Mode(configured salting.Mode, topicID [16]byte) (mode salting.Mode, reason string) {
	switch {
	case s.mode == salting.ModeAuto || s.mode == salting.ModeRecommend:
		return s.mode, "set with 'saltline salt mode'"
	case configured == salting.ModeAuto || configured == salting.ModeRecommend:
		return configured, "set by salting.mode"
	case s.created.TopicID == formatTopicID(topicID) || s.CreatedWithoutID():
		return salting.ModeAuto, "saltline created this topic"
	default:
		return salting.ModeRecommend, "saltline did not create this topic, so others may rely on its order"
	}
}

// CreatedWithoutID reports whether saltline created the topic on a broker that
// had no topic ids. Until the mark is renewed, it stands for any topic of that name.
func (s State) CreatedWithoutID() bool { return s.created.TopicID == formatTopicID([16]byte{}) }

func formatTopicID(id [16]byte) string { return fmt.Sprintf("%x", id) }
