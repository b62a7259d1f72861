package mapping

import (
	"fmt"
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/support/borrow"
)

// template builds a name from text, captures and fields.
type template []part

// part is a placeholder with the text before it, or only text.
type part struct {
	text     string
	name     string
	capture  int // index among the pattern's captures, or -1 for a field
	optional bool
}

func parseTemplate(text string, captures []string) (template, error) {
	var t template
	for rest := text; rest != ""; {
		before, after, opened := strings.Cut(rest, "{")
		name, after, closed := strings.Cut(after, "}")
		name, optional := strings.CutSuffix(name, "?")
		if opened && (!closed || name == "") || strings.ContainsAny(before+name, "{}") {
			return nil, fmt.Errorf("%q is not a template such as \"{model}-{id}\"", text)
		}
		t = append(t, part{text: before, name: name, capture: slices.Index(captures, name), optional: optional})
		rest = after
	}
	return t, nil
}

func (t template) fields() []string {
	var fields []string
	for _, p := range t {
		if p.name != "" && p.capture < 0 {
			fields = append(fields, p.name)
		}
	}
	return fields
}

// expand fills in the template. If a required placeholder has nothing to stand
// for, it returns that one's name as missing. An optional one goes, together
// with the text before it.
func (rd *Reader) expand(t template, message []byte) (text, missing string) {
	start := len(rd.names)
	for _, p := range t {
		var value string
		if p.capture >= 0 {
			value = rd.route.captures[p.capture]
		} else if p.name != "" {
			value = rd.label(message, p.name)
		}
		switch {
		case value == "" && p.optional:
		case value == "" && p.name != "":
			return "", p.name
		default:
			rd.names = append(append(rd.names, p.text...), value...)
		}
	}
	return borrow.String(rd.names[start:]), ""
}
