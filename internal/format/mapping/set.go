package mapping

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/saltline/saltline/internal/format/sparkplug"
)

// The reasons for which a topic or path has no Route.
var (
	ErrIgnored  = errors.New("a mapping ignores it")
	errUnmapped = errors.New("no mapping matches it")
)

// Set is the user's mappings, followed by the built-in one. The first that
// matches a name takes it. A Set is safe for concurrent use.
type Set struct{ mappings []*mapping }

// Route is a mapping together with what one topic or path gave its captures,
// which it borrows.
type Route struct {
	// Device is used if neither the captures nor the message name one.
	Device string
	// Birth gives the aliases of a Sparkplug message their names.
	Birth *sparkplug.Birth

	mapping   *mapping
	shape     *shape
	captures  [maxCaptures]string
	precision time.Duration // of line protocol
}

// CapturedDevice returns the device if it is a capture of the topic or path, and otherwise "".
func (r *Route) CapturedDevice() string {
	if topic, ok := r.Sparkplug(); ok {
		return topic.DeviceID()
	}
	if device := r.shape.device; len(device) == 1 && device[0].text == "" && device[0].capture >= 0 {
		return r.captures[device[0].capture]
	}
	return ""
}

// Token returns the capture {token}, for senders that can give theirs only in the path.
func (r *Route) Token() string {
	if r.shape == nil || r.shape.token == 0 {
		return ""
	}
	return r.captures[r.shape.token-1]
}

// Webhook reports whether the sender never repeats a request that was refused.
func (r *Route) Webhook() bool { return r.mapping.webhook }

// NewSet compiles the mappings.
func NewSet(configs []Config) (*Set, error) {
	s := &Set{}
	for i, c := range append(slices.Clip(configs), builtIn()) {
		mappings, err := compileAll(c)
		if err != nil {
			return nil, fmt.Errorf("mappings[%d].%w", i, err)
		}
		s.mappings = append(s.mappings, mappings...)
	}
	return s, nil
}

// Topic returns the route of an MQTT topic, or ErrIgnored or errUnmapped.
func (s *Set) Topic(topic string) (Route, error) {
	if parsed, ok := sparkplug.ParseTopic(topic); ok {
		return s.sparkplugRoute(topic, parsed.Kind)
	}
	return s.route(topic, func(m *mapping) []pattern { return m.topics })
}

// Path returns the route of an HTTP path, or ErrIgnored or errUnmapped.
func (s *Set) Path(path string) (Route, error) {
	return s.route(path, func(m *mapping) []pattern { return m.paths })
}

// URL is Path for a request, in which %2F is a slash within a level.
func (s *Set) URL(u *url.URL) (Route, error) {
	if !strings.Contains(u.RawPath, "%2F") && !strings.Contains(u.RawPath, "%2f") {
		return s.Path(u.Path)
	}
	r, err := s.Path(u.RawPath)
	for i, capture := range r.captures {
		r.captures[i], _ = url.PathUnescape(capture) // Parsing the URL has checked its escapes.
	}
	return r, err
}

// Named returns the route of the mapping with that name, for messages that
// have no topic or path. The built-in mapping is called "native".
func (s *Set) Named(name string) (Route, error) {
	for _, m := range s.mappings {
		if m.name == name {
			return Route{mapping: m, shape: &m.unnamed}, nil
		}
	}
	return Route{}, fmt.Errorf("no mapping is called %q", name)
}

// route lets an ignore pattern beat a match only of its own mapping, and only
// if it is the more specific. So "tele/#" can ignore all but "tele/+/SENSOR",
// and a broad ignore never hides the topics of another mapping.
func (s *Set) route(name string, patternsOf func(*mapping) []pattern) (Route, error) {
	var r Route
	overruled := false
	for _, m := range s.mappings {
		patterns := patternsOf(m)
		for i := range patterns {
			p := &patterns[i]
			if !p.match(name, &r.captures) {
				continue
			}
			if m.ignores(name, p.literals) {
				overruled = true
				continue
			}
			r.mapping, r.shape = m, &p.shape
			return r, nil
		}
	}
	if overruled || slices.ContainsFunc(s.mappings, func(m *mapping) bool { return m.ignores(name, -1) }) {
		return Route{}, ErrIgnored
	}
	return Route{}, errUnmapped
}

// ignores reports whether name matches an ignore pattern with more than that many literal levels.
func (m *mapping) ignores(name string, literals int) bool {
	var captures [maxCaptures]string
	for i := range m.ignore {
		// A topic's pattern that starts with a wildcard must not swallow paths.
		p := &m.ignore[i]
		if p.literals > literals && p.match(name, &captures) && (p.levels[0].kind == literalLevel || !strings.HasPrefix(name, "/")) {
			return true
		}
	}
	return false
}

// Filters returns the MQTT filters that take in every mapped topic. None is
// covered by another, because a broker may deliver once for each that matches.
func (s *Set) Filters() []string {
	var filters []string
	for _, m := range s.mappings {
		for i := range m.topics {
			filter := m.topics[i].filter()
			if slices.ContainsFunc(filters, func(kept string) bool { return covers(kept, filter) }) {
				continue
			}
			filters = append(slices.DeleteFunc(filters, func(kept string) bool { return covers(filter, kept) }), filter)
		}
	}
	return filters
}
