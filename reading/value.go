package reading

import (
	"math"
	"strconv"
	"strings"

	"github.com/saltline/saltline/internal/support/notation"
)

// Kind is the type of a [Value].
type Kind uint8

// The kinds of value.
const (
	KindNumber Kind = iota
	KindBool
	KindText
	// KindQuotedNumber is a string that spells a number, in a format that
	// declares no types. It is stored as both. [Untyped] makes one.
	KindQuotedNumber
)

// Value is one named measurement. Make one with [Float], [Int], [Bool], [Text],
// [Untyped] or [ParseNumber].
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
	var literal [32]byte
	return Value{Name: name, Text: string(AppendFloat(literal[:0], f, 64))}
}

// AppendFloat appends the Text that [Float] gives, with the fewest digits that a float of 32 or 64 bits needs.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return append(dst, notANumber...)
	}
	// Most measurements have a few decimals, which integer arithmetic spells several times faster.
	// No two numbers of 15 digits share a float64, nor two of 6 a float32, so these digits are the fewest.
	thousandths := math.Round(f * 1000)
	if size := math.Abs(thousandths); size != 0 && (size < 1e15 && bits == 64 && thousandths/1000 == f ||
		size < 1e6 && bits == 32 && float32(thousandths/1000) == float32(f)) {
		return appendThousandths(dst, int64(thousandths))
	}
	format := byte('f')
	if math.Abs(f) > maxExactInteger || f != 0 && math.Abs(f) < 1e-6 {
		format = 'e' // Short, and not mistaken for an integer with exact digits.
	}
	return strconv.AppendFloat(dst, f, format, -1, bits)
}

func appendThousandths(dst []byte, n int64) []byte {
	if n < 0 {
		dst, n = append(dst, '-'), -n
	}
	dst = strconv.AppendInt(dst, n/1000, 10)
	if n %= 1000; n > 0 {
		dst = append(dst, '.')
	}
	for ; n > 0; n = n % 100 * 10 {
		dst = append(dst, byte('0'+n/100))
	}
	return dst
}

// Int makes a number whose digits are kept exactly, however large.
func Int(name string, i int64) Value {
	return Value{Name: name, Text: strconv.FormatInt(i, 10)}
}

// Bool makes a value that is stored as 0 or 1.
func Bool(name string, b bool) Value {
	return Value{Name: name, Kind: KindBool, Text: strconv.FormatBool(b)}
}

// Text makes a string value, which stays text even if it spells a number.
func Text(name, s string) Value {
	return Value{Name: name, Kind: KindText, Text: s}
}

// Untyped makes a value of a string whose format does not say that it is text, such
// as any string in JSON. A plain number counts as a number, and keeps its spelling.
func Untyped(name, s string) Value {
	return Value{Name: name, Kind: kindOfString(s), Text: s}
}

// kindOfString leaves out "007" and "12e4", which are more often ids than numbers.
func kindOfString(s string) Kind {
	length, hasExponent := notation.JSONLength(s)
	if length == len(s) && isFloat(s) && (!hasExponent || strings.ContainsAny(s[1:], ".+-")) {
		return KindQuotedNumber
	}
	return KindText
}

// IsString reports whether the value was given as a string, whatever that spells.
func (v Value) IsString() bool { return v.Kind == KindText || v.Kind == KindQuotedNumber }

// ParseNumber makes a number from a decimal literal. Beyond JSON's grammar it
// takes "+1", ".5", "5." and "007". NaN and the infinities parse, and are
// skipped when the reading is checked.
func ParseNumber(name, literal string) (Value, bool) {
	if length, _ := notation.JSONLength(literal); length == len(literal) && length > 0 {
		return Value{Name: name, Text: literal}, true
	}
	if number, ok := notation.ParseNumber(literal, notation.Strict); ok {
		return Value{Name: name, Text: string(number.AppendJSON(nil))}, true
	}
	if isNonFinite(literal) {
		return Value{Name: name, Text: notANumber}, true
	}
	return Value{}, false
}

// maxExactInteger is where float64 starts to skip integers.
const maxExactInteger = 1 << 53

// Stored gives the value as the table holds it: a float unless the value is
// text, and text for any string or for an integer that the float cannot hold.
func (v Value) Stored() (number float64, hasNumber bool, text string) {
	switch v.Kind {
	case KindText:
		return 0, false, v.Text
	case KindQuotedNumber:
		number, _, _ = Value{Text: v.Text}.Stored()
		return number, true, v.Text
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

// isFailed reports whether the value is how a failed sensor says "no number".
// Encoders that cannot write NaN in JSON send it as a string.
func (v Value) isFailed() bool {
	return len(v.Text) == len(notANumber) && v.Text[0]|0x20 == 'n' && strings.EqualFold(v.Text, notANumber)
}

func isNonFinite(word string) bool {
	word = strings.TrimLeft(word, "+-")
	return strings.EqualFold(word, "nan") || strings.EqualFold(word, "inf") || strings.EqualFold(word, "infinity")
}
