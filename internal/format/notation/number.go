// Package notation rewrites numbers and times from the ways people and spreadsheets spell them
// into the ones that package reading takes. It never chooses between two meanings: it reports
// what a spelling proves and what it leaves open, and the caller weighs the whole file.
package notation

import (
	"strings"
	"unicode/utf8"
)

// Marks is a set of decimal marks.
type Marks uint8

// The decimal marks. Whichever is not the decimal mark may separate thousands.
const (
	Point Marks = 1 << iota
	Comma
	EitherMark = Point | Comma
)

// MarksOf returns the decimal marks under which text is a number: none for "eco", Point for
// "1,234.5", Comma for "12,5", and both for "12" and for "1.234". open is true if the choice
// changes the value, as it does for the last.
func MarksOf(text string) (marks Marks, open bool) {
	var scratch [64]byte
	if _, ok := AppendNumber(scratch[:0], text, Point); ok {
		marks |= Point
	}
	if _, ok := AppendNumber(scratch[:0], text, Comma); ok {
		marks |= Comma
	}
	return marks, marks == EitherMark && strings.ContainsAny(text, ".,")
}

// AppendNumber appends text as a JSON number with the same digits, reading mark as its decimal
// mark. If text is no number under that mark, it returns dst and false.
func AppendNumber(dst []byte, text string, mark Marks) ([]byte, bool) {
	decimal, thousands := byte('.'), ','
	if mark == Comma {
		decimal, thousands = ',', '.'
	}
	out, text := appendSign(dst, text)

	whole, text := cutDigits(text)
	significant := strings.TrimLeft(whole, "0")
	if significant == "" {
		out = append(out, '0')
	}
	out = append(out, significant...)
	if whole != "" && len(whole) <= 3 && significant == whole {
		out, text = appendGroups(out, text, thousands)
	}

	var fraction string
	if text != "" && text[0] == decimal {
		if fraction, text = cutDigits(text[1:]); fraction != "" {
			out = append(append(out, '.'), fraction...)
		}
	}
	if whole == "" && fraction == "" {
		return dst, false
	}

	if text != "" && text[0]|0x20 == 'e' {
		var exponent string
		out, text = appendSign(append(out, 'e'), text[1:])
		if exponent, text = cutDigits(text); exponent == "" {
			return dst, false
		}
		out = append(out, exponent...)
	}
	if text != "" {
		return dst, false
	}
	return out, true
}

func appendSign(dst []byte, text string) (out []byte, rest string) {
	switch sign, size := utf8.DecodeRuneInString(text); sign {
	case '-', '−':
		return append(dst, '-'), text[size:]
	case '+':
		return dst, text[size:]
	}
	return dst, text
}

// appendGroups appends the groups of three digits that follow one and the same separator.
func appendGroups(dst []byte, text string, thousands rune) (out []byte, rest string) {
	separator, size := utf8.DecodeRuneInString(text)
	switch separator {
	case thousands, ' ', '\u00a0', '\u2009', '\u202f', '\'', '’':
	default:
		return dst, text
	}
	for prefix := text[:size]; strings.HasPrefix(text, prefix); {
		group, after := cutDigits(text[size:])
		if len(group) != 3 {
			break
		}
		dst, text = append(dst, group...), after
	}
	return dst, text
}

func cutDigits(text string) (digits, rest string) {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// Missing reports whether text is one of the usual ways to say that there is no value.
func Missing(text string) bool {
	var scratch [16]byte
	switch string(appendLower(scratch[:0], text)) {
	case "nan", "-nan", "inf", "+inf", "-inf", "infinity", "+infinity", "-infinity", "∞", "-∞",
		"null", "none", "nil", "undefined", `\n`, "na", "n/a", "n.a.", "-", "--", "---", "–", "—", "?",
		"unavailable", "unknown",
		"#n/a", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!":
		return true
	}
	return false
}

// appendLower appends text with its ASCII letters in lower case, or nothing if it would not fit.
func appendLower(dst []byte, text string) []byte {
	if len(text) > cap(dst)-len(dst) {
		return dst
	}
	for i := range len(text) {
		c := text[i]
		if 'A' <= c && c <= 'Z' {
			c |= 0x20
		}
		dst = append(dst, c)
	}
	return dst
}
