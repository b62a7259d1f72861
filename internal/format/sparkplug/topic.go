// Package sparkplug reads Eclipse Sparkplug B, in which an edge node publishes
// Protocol Buffers for itself and for the devices behind it.
//
// A birth message gives each metric's name, type and alias. Later messages may give only
// the alias, so a [Reader] needs the [Birth]. Keeping the births is up to the caller.
//
// The payloads are read field by field, since generated code allocates for every
// field of every metric. The package does no I/O and reads no clock.
package sparkplug

import "strings"

// Namespace starts every Sparkplug B topic.
const Namespace = "spBv1.0/"

// Kind is the type of a message. A node and its devices have the same ones.
type Kind uint8

// The kinds of message.
const (
	KindBirth Kind = iota
	KindData
	KindDeath
	// KindCommand is what a host application sends: a command, or its own state.
	KindCommand
)

var kindNames = [...]string{KindBirth: "BIRTH", KindData: "DATA", KindDeath: "DEATH", KindCommand: "CMD"}

// Node is an edge node.
type Node struct{ Group, ID string }

// Topic is spBv1.0/GROUP/TYPE/NODE, or that and /DEVICE.
type Topic struct {
	Kind Kind
	Node Node
	// Device is empty for the node's own messages.
	Device string
}

// ParseTopic reports false if the topic is not one that Sparkplug B defines. The result borrows from it.
func ParseTopic(topic string) (t Topic, ok bool) {
	rest, ok := strings.CutPrefix(topic, Namespace)
	if !ok {
		return t, false
	}
	var kind string
	t.Node.Group, rest, _ = strings.Cut(rest, "/")
	kind, rest, _ = strings.Cut(rest, "/")
	if t.Node.Group == "STATE" && rest == "" {
		return Topic{Kind: KindCommand}, true
	}
	t.Node.ID, t.Device, _ = strings.Cut(rest, "/")
	kind, ok = strings.CutPrefix(kind, t.kindPrefix())
	if !ok || t.Node.Group == "" || t.Node.ID == "" || strings.Contains(t.Device, "/") {
		return t, false
	}
	for k, name := range kindNames {
		if t.Kind = Kind(k); kind == name {
			return t, true
		}
	}
	return t, false
}

func (t Topic) kindPrefix() string {
	if t.Device == "" {
		return "N"
	}
	return "D"
}

func (t Topic) String() string {
	return strings.TrimSuffix(Namespace+t.Node.Group+"/"+t.kindPrefix()+kindNames[t.Kind]+"/"+t.Node.ID+"/"+t.Device, "/")
}

// appendDeviceID appends the id that the readings get: GROUP/NODE, or GROUP/NODE/DEVICE.
func (t Topic) appendDeviceID(dst []byte) []byte {
	dst = append(append(append(dst, t.Node.Group...), '/'), t.Node.ID...)
	if t.Device != "" {
		dst = append(append(dst, '/'), t.Device...)
	}
	return dst
}

// DeviceID is [Topic.appendDeviceID] as a string.
func (t Topic) DeviceID() string { return string(t.appendDeviceID(nil)) }

// MatchesNodeCommands reports whether an MQTT filter takes in the commands for some node.
func MatchesNodeCommands(filter string) bool {
	levels := strings.SplitN(filter, "/", 5)
	for i, want := range []string{strings.TrimSuffix(Namespace, "/"), "", "NCMD", ""} {
		switch {
		case i == len(levels):
			return false
		case levels[i] == "#":
			return true
		case want != "" && levels[i] != want && levels[i] != "+":
			return false
		}
	}
	return true
}
