package reading

import (
	"math"
	"strings"
)

// decimal is a number literal in its parts. Times and large integers need
// their digits exactly, which a float64 would not give.
type decimal struct {
	negative        bool
	whole, fraction string
	exponent        string // With its sign, without the "e".
}

// splitDecimal takes more than JSON does: "+1", ".5", "5." and "007".
func splitDecimal(s string) (d decimal, ok bool) {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		d.negative, s = s[0] == '-', s[1:]
	}
	d.whole, s = cutDigits(s)
	if s != "" && s[0] == '.' {
		d.fraction, s = cutDigits(s[1:])
	}
	if exponentLength(s) != len(s) || d.whole == "" && d.fraction == "" {
		return d, false
	}
	if s != "" {
		d.exponent = s[1:]
	}
	return d, true
}

// jsonNumberLength measures the JSON number that s starts with, and is 0 if there is none.
func jsonNumberLength(s string) (length int, hasExponent bool) {
	start := 0
	if s != "" && s[0] == '-' {
		start = 1
	}
	end := skipDigits(s, start)
	if end == start || end > start+1 && s[start] == '0' {
		return 0, false
	}
	if end+1 < len(s) && s[end] == '.' && s[end+1]-'0' <= 9 {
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
	rest := s[1:]
	if rest[0] == '-' || rest[0] == '+' {
		rest = rest[1:]
	}
	digits, rest := cutDigits(rest)
	if digits == "" {
		return 0
	}
	return len(s) - len(rest)
}

func cutDigits(s string) (digits, rest string) {
	end := skipDigits(s, 0)
	return s[:end], s[end:]
}

func skipDigits(s string, i int) int {
	for i < len(s) && s[i]-'0' <= 9 {
		i++
	}
	return i
}

// json spells the number in JSON's grammar.
func (d decimal) json() string {
	s := strings.TrimLeft(d.whole, "0")
	if s == "" {
		s = "0"
	}
	if d.negative {
		s = "-" + s
	}
	if d.fraction != "" {
		s += "." + d.fraction
	}
	if d.exponent != "" {
		s += "e" + d.exponent
	}
	return s
}

// shortDecimal converts the kind of JSON number that sensors send, in a third of
// strconv's time. Up to 15 digits and a power of ten are both exact as floats,
// so their quotient is correctly rounded.
func shortDecimal(literal string) (number float64, ok bool) {
	digits, negative := strings.CutPrefix(literal, "-")
	if len(digits) > 15 {
		return 0, false
	}
	whole, places := int64(0), 0
	for i := range len(digits) {
		switch c := digits[i]; {
		case c-'0' <= 9:
			whole = whole*10 + int64(c-'0')
		case c == '.':
			places = len(digits) - 1 - i
		default:
			return 0, false
		}
	}
	if number = float64(whole) / math.Pow10(places); negative {
		number = -number
	}
	return number, true
}
