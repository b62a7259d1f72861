// Package notation holds the one grammar of numbers and the one set of time formats. It never
// chooses between two meanings: it reports what a spelling proves and what it leaves open.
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
	// Strict is a decimal point as programs write it, with nothing between thousands.
	Strict Marks = 0
)

// MarksOf returns the decimal marks under which text is a number: none for "eco", Point for
// "1,234.5", Comma for "12,5", and both for "12" and for "1.234". open is true if the choice
// changes the value, as it does for the last.
func MarksOf(text string) (marks Marks, open bool) {
	for mark := Point; mark <= Comma; mark++ {
		if _, ok := ParseNumber(text, mark); ok {
			marks |= mark
		}
	}
	return marks, marks == EitherMark && strings.ContainsAny(text, ".,")
}

// Number is a decimal number in its parts. Times and large integers need
// their digits exactly, which a float64 would not give.
type Number struct {
	Negative bool
	// Whole includes any separators of thousands.
	Whole, Fraction string
	// Exponent has its sign, but not the "e".
	Exponent string
}

// ParseNumber reads text with mark as its decimal mark. It takes more than JSON does: "+1", ".5",
// "5." and "007", and unless mark is Strict also "1,234.5", "1 234" and a typographic minus.
func ParseNumber(text string, mark Marks) (n Number, ok bool) {
	decimal, thousands := byte('.'), ','
	if mark == Comma {
		decimal, thousands = ',', '.'
	}
	if sign, size := utf8.DecodeRuneInString(text); sign == '+' || sign == '-' || sign == '−' && mark != Strict {
		n.Negative, text = sign != '+', text[size:]
	}
	end := skipDigits(text, 0)
	if mark != Strict && end >= 1 && end <= 3 && text[0] != '0' {
		end = skipGroups(text, end, thousands)
	}
	n.Whole, text = text[:end], text[end:]
	if text != "" && text[0] == decimal {
		n.Fraction, text = cutDigits(text[1:])
	}
	if exponentLength(text) != len(text) || n.Whole == "" && n.Fraction == "" {
		return n, false
	}
	if text != "" {
		n.Exponent = text[1:]
	}
	return n, true
}

// AppendJSON spells the number in JSON's grammar, with the same digits.
func (n Number) AppendJSON(dst []byte) []byte {
	if n.Negative {
		dst = append(dst, '-')
	}
	whole := strings.TrimLeft(n.Whole, "0")
	if whole == "" {
		dst = append(dst, '0')
	}
	for i := range len(whole) {
		if isDigit(whole[i]) {
			dst = append(dst, whole[i])
		}
	}
	if n.Fraction != "" {
		dst = append(append(dst, '.'), n.Fraction...)
	}
	if n.Exponent != "" {
		dst = append(append(dst, 'e'), strings.TrimPrefix(n.Exponent, "+")...)
	}
	return dst
}

// AppendNumber appends text as a JSON number. If text is no number under mark, it returns dst and false.
func AppendNumber(dst []byte, text string, mark Marks) ([]byte, bool) {
	n, ok := ParseNumber(text, mark)
	if !ok {
		return dst, false
	}
	return n.AppendJSON(dst), true
}

// JSONLength measures the JSON number that s starts with, and is 0 if there is none.
// Such a number needs no rewriting.
func JSONLength(s string) (length int, hasExponent bool) {
	start := 0
	if s != "" && s[0] == '-' {
		start = 1
	}
	end := skipDigits(s, start)
	if end == start || end > start+1 && s[start] == '0' {
		return 0, false
	}
	if end+1 < len(s) && s[end] == '.' && isDigit(s[end+1]) {
		end = skipDigits(s, end+2)
	}
	if end == len(s) || s[end]|0x20 != 'e' {
		return end, false
	}
	return end + exponentLength(s[end:]), true
}

// exponentLength measures the exponent that s starts with, and is 0 if there is none.
func exponentLength(s string) int {
	if len(s) < 2 || s[0]|0x20 != 'e' {
		return 0
	}
	start := 1
	if s[1] == '-' || s[1] == '+' {
		start++
	}
	if end := skipDigits(s, start); end > start {
		return end
	}
	return 0
}

// skipGroups moves i past the groups of three digits that follow one and the same separator.
func skipGroups(text string, i int, thousands rune) int {
	separator, size := utf8.DecodeRuneInString(text[i:])
	switch separator {
	case thousands, ' ', '\u00a0', '\u2009', '\u202f', '\'', '’':
		for prefix := text[i : i+size]; strings.HasPrefix(text[i:], prefix) && skipDigits(text, i+size) == i+size+3; {
			i += size + 3
		}
	}
	return i
}

func cutDigits(text string) (digits, rest string) {
	end := skipDigits(text, 0)
	return text[:end], text[end:]
}

func skipDigits(text string, i int) int {
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	return i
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
