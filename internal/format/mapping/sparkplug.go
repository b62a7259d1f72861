package mapping

import (
	"slices"

	"github.com/saltline/saltline/internal/format/sparkplug"
	"github.com/saltline/saltline/reading"
)

// Sparkplug B fixes its own topics, names and times, so no mapping chooses it or shapes it.
var sparkplugMapping = &mapping{format: &format{name: "sparkplug", newParser: func(rd *Reader) parser { return &sparkplugParser{rd: rd} }}}

// sparkplugRoute returns the route of a Sparkplug topic, or ErrIgnored. Its one capture is the whole topic.
func (s *Set) sparkplugRoute(topic string, kind sparkplug.Kind) (Route, error) {
	if kind == sparkplug.KindCommand || slices.ContainsFunc(s.mappings, func(m *mapping) bool { return m.ignores(topic, 0) }) {
		return Route{}, ErrIgnored
	}
	return Route{mapping: sparkplugMapping, shape: &sparkplugMapping.unnamed, captures: [maxCaptures]string{topic}}, nil
}

// Sparkplug returns the route's topic if it is one of Sparkplug B.
func (r *Route) Sparkplug() (topic sparkplug.Topic, ok bool) {
	if r.mapping != sparkplugMapping {
		return topic, false
	}
	return sparkplug.ParseTopic(r.captures[0])
}

type sparkplugParser struct {
	rd      *Reader
	metrics sparkplug.Reader
}

func (p *sparkplugParser) start(body []byte) {
	topic, _ := p.rd.route.Sparkplug()
	p.metrics.Rules = p.rd.Rules
	p.metrics.Start(topic, body, p.rd.route.Birth)
}

func (p *sparkplugParser) next() (*reading.Reading, error) { return p.metrics.Next() }

func (p *sparkplugParser) line() int { return 1 }

func (p *sparkplugParser) keep(l *Leftover) { l.text = p.metrics.AppendLast(l.text) }
