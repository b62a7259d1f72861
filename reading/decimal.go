package reading

import "strings"

// decimal is a number literal in its parts. Times and large integers need
// their digits exactly, which a float64 would not give.
type decimal struct {
	negative        bool
	whole, fraction string
	exponent        string // With its sign, without the "e".
	isJSON          bool
}

func splitDecimal(s string) (d decimal, ok bool) {
	d.isJSON = true
	if s != "" && (s[0] == '-' || s[0] == '+') {
		d.negative, d.isJSON, s = s[0] == '-', s[0] == '-', s[1:]
	}
	d.whole, s = cutDigits(s)
	if d.whole == "" || len(d.whole) > 1 && d.whole[0] == '0' {
		d.isJSON = false
	}
	if s != "" && s[0] == '.' {
		d.fraction, s = cutDigits(s[1:])
		d.isJSON = d.isJSON && d.fraction != ""
	}
	if d.whole == "" && d.fraction == "" {
		return d, false
	}
	if s == "" {
		return d, true
	}
	if s[0]|0x20 != 'e' {
		return d, false
	}
	d.exponent, s = s[1:], s[1:]
	if s != "" && (s[0] == '-' || s[0] == '+') {
		s = s[1:]
	}
	digits, rest := cutDigits(s)
	return d, digits != "" && rest == ""
}

func cutDigits(s string) (digits, rest string) {
	i := 0
	for i < len(s) && s[i]-'0' <= 9 {
		i++
	}
	return s[:i], s[i:]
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
