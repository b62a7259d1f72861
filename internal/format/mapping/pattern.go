package mapping

import (
	"fmt"
	"slices"
	"strings"
)

// pattern matches topics and paths level by level. It is an MQTT filter whose
// wildcards may have names: {name} is a +, and {name...} is one or more levels.
type pattern struct {
	levels []level
	names  []string // of the captures, in order
	shape  shape
	// literals counts the levels that are plain text. Of two patterns that match
	// the same name, the one with more is the more specific.
	literals int
}

// maxCaptures lets a Route hold its captures without allocating.
const maxCaptures = 8

type level struct {
	kind    levelKind
	literal string
	named   bool
}

type levelKind uint8

const (
	literalLevel levelKind = iota
	oneLevel               // + or {name}
	manyLevels             // {name...}
	restLevels             // #, which also matches nothing
)

func parsePattern(text string) (pattern, error) {
	var p pattern
	parts := strings.Split(text, "/")
	spans := 0
	for i, part := range parts {
		var l level
		switch {
		case part == "+":
			l.kind = oneLevel
		case part == "#" && i == len(parts)-1:
			l.kind = restLevels
		case len(part) > 2 && part[0] == '{' && strings.IndexAny(part[1:], "{}") == len(part)-2 && part[len(part)-1] == '}':
			name, many := strings.CutSuffix(part[1:len(part)-1], "...")
			if slices.Contains(p.names, name) {
				return p, fmt.Errorf("%q names {%s} twice", text, name)
			}
			l = level{kind: oneLevel, named: true}
			if many {
				l.kind = manyLevels
				spans++
			}
			p.names = append(p.names, name)
		case strings.ContainsAny(part, "+#{}"):
			return p, fmt.Errorf("in %q, %q must be a whole level: text, +, {name}, {name...} or a final #", text, part)
		default:
			l.literal = part
			p.literals++
		}
		p.levels = append(p.levels, l)
	}
	if spans > 1 || len(p.names) > maxCaptures {
		return p, fmt.Errorf("%q may have only %d captures, and only one {name...}", text, maxCaptures)
	}
	return p, nil
}

// match reports whether name matches, and fills in the captures if so.
func (p *pattern) match(name string, captures *[maxCaptures]string) bool {
	return matchLevels(p.levels, name, true, captures[:])
}

// matchLevels needs more because "a" has no level after a, while "a/" has an empty one.
func matchLevels(levels []level, rest string, more bool, captures []string) bool {
	for i, l := range levels {
		if l.kind == restLevels {
			return true
		}
		if !more {
			return false
		}
		if l.kind == manyLevels {
			return matchSpan(levels[i+1:], rest, captures)
		}
		var part string
		part, rest, more = strings.Cut(rest, "/")
		if l.kind == literalLevel && part != l.literal {
			return false
		}
		if l.named {
			captures[0], captures = part, captures[1:]
		}
	}
	return !more
}

// matchSpan captures the fewest levels that let the ones after them match.
func matchSpan(after []level, name string, captures []string) bool {
	for end := range len(name) {
		if name[end] == '/' && matchLevels(after, name[end+1:], true, captures[1:]) {
			captures[0] = name[:end]
			return true
		}
	}
	captures[0] = name
	return matchLevels(after, "", false, captures[1:])
}

// filter returns the narrowest MQTT filter that takes in all that p matches.
func (p *pattern) filter() string {
	var parts []string
	for _, l := range p.levels {
		switch l.kind {
		case literalLevel:
			parts = append(parts, l.literal)
		case oneLevel:
			parts = append(parts, "+")
		case manyLevels, restLevels:
			return strings.Join(append(parts, "#"), "/")
		}
	}
	return strings.Join(parts, "/")
}

// covers reports whether every topic that the filter narrow matches is matched by wide too.
func covers(wide, narrow string) bool {
	w, n := strings.Split(wide, "/"), strings.Split(narrow, "/")
	for i, part := range w {
		if part == "#" {
			return true
		}
		if i == len(n) || n[i] == "#" || part != "+" && part != n[i] {
			return false
		}
	}
	return len(w) == len(n)
}
