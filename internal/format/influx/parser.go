package influx

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// ErrStatement is the reason given for the CREATE statements that start an export of InfluxDB 1.
var ErrStatement = errors.New("this is a statement, not a line of line protocol")

// parser is the grammar: measurement[,tag=value...] field=value[,field=value...] [timestamp]
type parser struct {
	rules *reading.Rules
	text  string
	pos   int
	// A string may span lines, but not in the text before suspect, which a broken
	// line has already searched for its closing quote. That keeps the work linear.
	suspect int

	reading     reading.Reading
	measurement string
	names       []byte // holds metric names and unescaped text
}

// skipToLine passes over blank lines and comments, and reports whether a line follows.
func (p *parser) skipToLine() bool {
	for p.pos < len(p.text) {
		switch p.text[p.pos] {
		case ' ', '\t', '\r', '\n':
			p.pos++
		case '#':
			p.skipLine()
		default:
			return true
		}
	}
	return false
}

func (p *parser) skipLine() {
	for !p.atLineEnd() {
		p.pos++
	}
}

func (p *parser) atLineEnd() bool {
	return p.pos == len(p.text) || p.text[p.pos] == '\n' || p.text[p.pos] == '\r'
}

func (p *parser) accept(c byte) bool {
	if p.pos < len(p.text) && p.text[p.pos] == c {
		p.pos++
		return true
	}
	return false
}

func (p *parser) skipSpaces() {
	for p.pos < len(p.text) && (p.text[p.pos] == ' ' || p.text[p.pos] == '\t') {
		p.pos++
	}
}

// parseLine fills in the reading's tags and values. Past a limit it keeps one
// too many and no more, so that Rules.Check refuses the line in its own words.
func (p *parser) parseLine() (timestamp string, err error) {
	r := &p.reading
	r.Reset()
	p.names = p.names[:0]
	if p.text[p.pos] == '{' || p.text[p.pos] == '[' {
		return "", errors.New("this is JSON, not line protocol: post it to /v1/readings")
	}
	if rest := p.text[p.pos:]; strings.HasPrefix(rest, "CREATE DATABASE ") || strings.HasPrefix(rest, "CREATE RETENTION POLICY ") {
		return "", ErrStatement
	}
	measurement := p.name(false)
	if measurement == "" {
		return "", errors.New("the line has no measurement")
	}
	measurement = measurement[:min(len(measurement), p.rules.MaxNameBytes)]
	p.measurement = measurement
	for p.accept(',') {
		tag := reading.Tag{Name: p.name(true)}
		if p.accept('=') {
			tag.Value = p.name(false)
		}
		if tag.Name == "" || tag.Value == "" {
			return "", fmt.Errorf("tag %.64q must be written name=value, with \\ before any space or comma", tag.Name)
		}
		if len(r.Tags) <= p.rules.MaxTags+1 { // one of them is the device
			r.Tags = append(r.Tags, tag)
		}
	}
	p.skipSpaces()
	if p.atLineEnd() {
		return "", errors.New("the line has no fields: a line looks like boiler,device=a temp=71.5")
	}
	for more := true; more; more = p.accept(',') {
		if err := p.field(measurement); err != nil {
			return "", err
		}
	}
	return p.timestamp()
}

func (p *parser) field(measurement string) error {
	key := p.name(true)
	if key == "" || !p.accept('=') {
		return fmt.Errorf("field %.64q must be written name=value, with \\ before any space or comma in a name or tag", key)
	}
	value, err := p.value()
	if err != nil {
		return fmt.Errorf("field %.64q: %w", key, err)
	}
	if r := &p.reading; len(r.Values) <= p.rules.MaxValues {
		start := len(p.names)
		p.names = append(append(append(p.names, measurement...), '.'), key...)
		value.Name = borrow.String(p.names[start:])
		r.Values = append(r.Values, value)
	}
	return nil
}

func (p *parser) value() (reading.Value, error) {
	if p.accept('"') {
		text, err := p.quoted()
		return reading.Text("", text), err
	}
	word := p.word()
	literal := word
	if last := len(word) - 1; last > 0 && (word[last] == 'i' || word[last] == 'u' && word[0] != '-') && isInteger(word[:last]) {
		literal = word[:last]
	}
	if number, ok := reading.ParseNumber("", literal); ok {
		return number, nil
	}
	switch word {
	case "t", "T", "true", "True", "TRUE":
		return reading.Bool("", true), nil
	case "f", "F", "false", "False", "FALSE":
		return reading.Bool("", false), nil
	case "null":
		return reading.Float("", math.NaN()), nil
	}
	return reading.Value{}, fmt.Errorf("%.64q is not a number, a boolean or a string in double quotes", word)
}

func (p *parser) timestamp() (string, error) {
	end := p.pos
	p.skipSpaces()
	spaced := p.pos > end
	timestamp := p.word()
	p.skipSpaces()
	if !p.atLineEnd() || timestamp != "" && (!spaced || !isInteger(timestamp)) {
		p.skipLine()
		return "", fmt.Errorf("%.64q follows the fields, where only a whole number can stand as the timestamp", strings.TrimSpace(p.text[end:p.pos]))
	}
	return timestamp, nil
}

// word reads up to a comma or white space.
func (p *parser) word() string {
	text, end := p.text, p.pos
	for end < len(text) && text[end] > ' ' && text[end] != ',' {
		end++
	}
	word := text[p.pos:end]
	p.pos = end
	return word
}

// name reads up to a comma, a space, the end of the line or, for a key, an equals sign.
func (p *parser) name(key bool) string {
	const escapable = ", ="
	text, end, escaped := p.text, p.pos, false
	for ; end < len(text); end++ {
		c := text[end]
		if c > '=' && c != '\\' {
			continue
		}
		if c == ',' || c == ' ' || c == '\n' || c == '\r' || c == '=' && key {
			break
		}
		if c == '\\' && end+1 < len(text) && strings.IndexByte(escapable, text[end+1]) >= 0 {
			end, escaped = end+1, true
		}
	}
	name := text[p.pos:end]
	if p.pos = end; escaped {
		return p.unescape(name, escapable, escapable)
	}
	return name
}

// quoted reads a string whose opening quote has been passed.
func (p *parser) quoted() (string, error) {
	start, escaped := p.pos, false
	for ; p.pos < len(p.text) && (p.text[p.pos] != '\n' || start >= p.suspect); p.pos++ {
		switch p.text[p.pos] {
		case '\\':
			p.pos, escaped = min(p.pos+1, len(p.text)-1), true
		case '"':
			text := p.text[start:p.pos]
			if p.pos++; escaped {
				text = p.unescapeString(text)
			}
			return text, nil
		}
	}
	return "", errors.New("the string has no closing quote")
}

// unescapeString follows InfluxData's grammar, in which \n, \r and \t are control characters.
// InfluxDB's servers leave those three as they are, and senders of Windows paths rely on that.
func (p *parser) unescapeString(text string) string {
	if strings.Contains(text, `:\`) && windowsPath.MatchString(text) {
		return p.unescape(text, `"\`, `"\`)
	}
	return p.unescape(text, `"\nrt`, "\"\\\n\r\t")
}

// windowsPath matches a drive letter whose backslash is not escaped.
var windowsPath = regexp.MustCompile(`\b[A-Z]:\\[^\\]`)

// unescape replaces a backslash and one of the escapable bytes by that byte's
// counterpart in meanings. Any other backslash is text.
func (p *parser) unescape(text, escapable, meanings string) string {
	start := len(p.names)
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' && i+1 < len(text) {
			if escape := strings.IndexByte(escapable, text[i+1]); escape >= 0 {
				c, i = meanings[escape], i+1
			}
		}
		p.names = append(p.names, c)
	}
	return borrow.String(p.names[start:])
}

func isInteger(text string) bool {
	text = strings.TrimPrefix(text, "-")
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return text != ""
}
