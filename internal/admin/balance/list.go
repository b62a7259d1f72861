package balance

import (
	"errors"
	"fmt"
	"io"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/saltline/saltline/internal/kafka/control"
)

const listVersion = 1

// list is the file that holds a whole set of rules. It leaves out who and when,
// which the file's own history tells.
type list struct {
	Version int        `yaml:"version"`
	Rules   []listRule `yaml:"rules"`
}

type listRule struct {
	Device  string         `yaml:"device"`
	Action  control.Action `yaml:"action"`
	Buckets int            `yaml:"buckets,omitempty"`
	Why     string         `yaml:"why,omitempty"`
	Expires time.Time      `yaml:"expires,omitempty"`
}

// WriteList writes rules as a salt list.
func WriteList(w io.Writer, rules []control.Change) error {
	file := list{Version: listVersion}
	for _, rule := range rules {
		file.Rules = append(file.Rules, listRule{rule.Device, rule.Action, rule.Buckets, rule.Why, rule.Expires})
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(file), encoder.Close())
}

// ReadList returns the rules of a salt list.
func ReadList(r io.Reader) ([]control.Change, error) {
	var file list
	decoder := yaml.NewDecoder(r)
	decoder.KnownFields(true)
	switch err := decoder.Decode(&file); {
	case file.Version > listVersion:
		return nil, fmt.Errorf("version %d is past %d, and so %w", file.Version, listVersion, control.ErrNewerVersion)
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case file.Version < 1 || file.Rules == nil:
		// A file that was cut short must not remove every rule.
		return nil, errors.New(`a salt list needs "version: 1" and "rules:", with "[]" for none; 'saltline salt export' writes one`)
	case !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF):
		return nil, errors.New(`a salt list is one YAML document: remove the "---"`)
	}
	var rules []control.Change
	seen := make(map[string]bool)
	for i, entry := range file.Rules {
		rule := control.Change{Action: entry.Action, Device: entry.Device, Buckets: entry.Buckets, Why: entry.Why, Expires: entry.Expires}
		switch err := rule.Validate(); {
		case rule.Action != control.ActionPin && rule.Action != control.ActionNever:
			return nil, fmt.Errorf("rule %d: the action must be pin or never, not %q", i+1, rule.Action)
		case err != nil:
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		case seen[rule.Device]:
			return nil, fmt.Errorf("rule %d: device %q has a rule already", i+1, rule.Device)
		}
		seen[rule.Device] = true
		rules = append(rules, rule)
	}
	return rules, nil
}

// Diff returns the changes that turn the current rules into the wanted ones. A
// wanted rule that has expired counts as absent.
func Diff(current, wanted []control.Change, now time.Time) (changes []control.Change) {
	have, want := control.State{}.With(current...), control.State{}.With(wanted...)
	for _, rule := range inForce(want, now) {
		old := have.Devices[rule.Device]
		if old.Action != rule.Action || old.Buckets != rule.Buckets || old.Why != rule.Why || !old.Expires.Equal(rule.Expires) {
			changes = append(changes, rule)
		}
	}
	kept := want.Rules(now)
	for _, rule := range inForce(have, now) {
		if _, ok := kept[rule.Device]; !ok {
			changes = append(changes, control.Change{Action: control.ActionAuto, Device: rule.Device, Why: "not in the salt list"})
		}
	}
	return changes
}
