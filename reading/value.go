package reading

import (
	"math"
	"strconv"
	"strings"
)

// Kind is the type of a [Value].
type Kind uint8

// The kinds of value.
const (
	KindNumber Kind = iota
	KindBool
	KindText
)

// Value is one named measurement. Make one with [Float], [Int], [Bool], [Text]
// or [ParseNumber].
type Value struct {
	Name string
	Kind Kind
	// Text is the string itself, "true" or "false", or a number's JSON literal.
	// A number stays as it was written until it is stored, so no digit is lost
	// on the way and a gateway need not convert it twice.
	Text string
}

// notANumber stands for NaN and the infinities, which [Rules.Check] drops.
const notANumber = "NaN"

// Float makes a number. NaN and the infinities are skipped when the reading is checked.
func Float(name string, f float64) Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return Value{Name: name, Text: notANumber}
	}
	format := byte('f')
	if math.Abs(f) > maxExactInteger || f != 0 && math.Abs(f) < 1e-6 {
		format = 'e' // Short, and not mistaken for an integer with exact digits.
	}
	return Value{Name: name, Text: strconv.FormatFloat(f, format, -1, 64)}
}

// Int makes a number whose digits are kept exactly, however large.
func Int(name string, i int64) Value {
	return Value{Name: name, Text: strconv.FormatInt(i, 10)}
}

// Bool makes a value that is stored as 0 or 1.
func Bool(name string, b bool) Value {
	return Value{Name: name, Kind: KindBool, Text: strconv.FormatBool(b)}
}

// Text makes a string value.
func Text(name, s string) Value {
	return Value{Name: name, Kind: KindText, Text: s}
}

// ParseNumber makes a number from a decimal literal. Beyond JSON's grammar it
// takes "+1", ".5", "5." and "007". NaN and the infinities parse, and are
// skipped when the reading is checked.
func ParseNumber(name, literal string) (Value, bool) {
	if length, _ := jsonNumberLength(literal); length == len(literal) && length > 0 {
		return Value{Name: name, Text: literal}, true
	}
	if number, ok := splitDecimal(literal); ok {
		return Value{Name: name, Text: number.json()}, true
	}
	if isNonFinite(literal) {
		return Value{Name: name, Text: notANumber}, true
	}
	return Value{}, false
}

// maxExactInteger is where float64 starts to skip integers.
const maxExactInteger = 1 << 53

// Stored gives the value as the table holds it: a float unless the value is
// text, and text for a string or for an integer that the float cannot hold.
func (v Value) Stored() (number float64, hasNumber bool, text string) {
	switch v.Kind {
	case KindText:
		return 0, false, v.Text
	case KindBool:
		if v.Text == "true" {
			return 1, true, ""
		}
		return 0, true, ""
	default:
		if number, ok := shortDecimal(v.Text); ok {
			return number, true, ""
		}
		number, _ = strconv.ParseFloat(v.Text, 64) // Check has refused what is out of range.
		if math.Abs(number) >= maxExactInteger && !strings.ContainsAny(v.Text, ".eE") &&
			strconv.FormatFloat(number, 'f', 0, 64) != v.Text {
			text = v.Text
		}
		return number, true, text
	}
}

// isFailed reports whether the value is how a failed sensor says "no number".
// Encoders that cannot write NaN in JSON send it as a string.
func (v Value) isFailed() bool {
	return len(v.Text) == len(notANumber) && v.Text[0]|0x20 == 'n' && strings.EqualFold(v.Text, notANumber)
}

func isNonFinite(word string) bool {
	word = strings.TrimLeft(word, "+-")
	return strings.EqualFold(word, "nan") || strings.EqualFold(word, "inf") || strings.EqualFold(word, "infinity")
}
