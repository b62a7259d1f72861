package mapping

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"math"
	"strconv"

	"github.com/x448/float16"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// The major types of RFC 8949.
const (
	cborUnsigned = iota
	cborNegative
	cborBytes
	cborText
	cborArray
	cborMap
	cborTag
	cborSimple
)

// The low five bits of an item's first byte.
const (
	cborFalse, cborTrue, cborNull         = 20, 21, 22
	cborOneByte                           = 24
	cborFloat16, cborFloat32, cborFloat64 = 25, 26, 27
	cborIndefinite                        = 31
)

const (
	cborBreak = 0xff
	// cborMagic is the optional tag that says "this is CBOR".
	cborMagic          = "\xd9\xd9\xf7"
	tagDecimalFraction = 4
)

var (
	errCBORShort = errors.New("the CBOR ends too soon, so the body may have been cut short")
	errCBORShape = errors.New("the CBOR is not an array of maps that hold numbers, strings and booleans")
)

func isCBORArray(head []byte) bool {
	head = bytes.TrimPrefix(head, []byte(cborMagic))
	return len(head) > 0 && head[0]>>5 == cborArray
}

// cborPack decodes the little of CBOR that SenML uses: one array of flat maps. It gives a record
// at a time, so that a pack takes no memory, and no reflection, beyond its own bytes.
type cborPack struct {
	isCBOR bool
	rest   []byte
	opened bool
	left   cborHead // its argument counts the records to come
	// digits holds numbers as text. It is never overwritten, so they stay valid.
	digits []byte
}

// cborHead starts every item. Its argument is a value, a length or a count.
type cborHead struct {
	major, info byte
	argument    uint64
}

func (c *cborPack) start(body []byte) {
	*c = cborPack{isCBOR: isCBORArray(body), rest: bytes.TrimPrefix(body, []byte(cborMagic)), digits: c.digits}
}

// record gives each field of the next record to set, and returns the record's bytes, or io.EOF.
// After any other error those are all that was left of the body.
func (c *cborPack) record(set func(reading.Value) error) (raw []byte, err error) {
	raw = c.rest
	if !c.opened {
		c.opened = true
		c.left, err = c.head()
	}
	if err == nil && !c.more(&c.left) {
		if len(c.rest) == 0 {
			return nil, io.EOF
		}
		err = errCBORShape
	}
	if err == nil {
		raw = c.rest
		err = c.fields(set)
	}
	if err != nil {
		c.rest, c.left = nil, cborHead{}
	}
	return raw[:len(raw)-len(c.rest)], err
}

func (c *cborPack) fields(set func(reading.Value) error) error {
	fields, err := c.head()
	if err == nil && fields.major != cborMap {
		return errCBORShape
	}
	for err == nil && c.more(&fields) {
		var label string
		var v reading.Value
		if label, err = c.label(); err != nil {
			break
		}
		if v, err = c.value(label == "v"); err == nil {
			v.Name = label
			err = set(v)
		}
	}
	return err
}

// more counts off one member of an array or a map.
func (c *cborPack) more(container *cborHead) bool {
	if container.info == cborIndefinite {
		if len(c.rest) == 0 || c.rest[0] != cborBreak {
			return true
		}
		c.rest, *container = c.rest[1:], cborHead{}
	}
	if container.argument == 0 {
		return false
	}
	container.argument--
	return true
}

func (c *cborPack) head() (h cborHead, err error) {
	first, err := c.take(1)
	if err != nil {
		return h, err
	}
	h.major, h.info = first[0]>>5, first[0]&31
	switch {
	case h.info < cborOneByte:
		h.argument = uint64(h.info)
	case h.info <= cborFloat64:
		var argument []byte
		argument, err = c.take(1 << (h.info - cborOneByte))
		for _, b := range argument {
			h.argument = h.argument<<8 | uint64(b)
		}
	case h.info != cborIndefinite || h.major != cborArray && h.major != cborMap:
		err = errCBORShape
	}
	return h, err
}

func (c *cborPack) take(length uint64) (taken []byte, err error) {
	if length > uint64(len(c.rest)) {
		return nil, errCBORShort
	}
	taken, c.rest = c.rest[:length], c.rest[length:]
	return taken, nil
}

func (c *cborPack) label() (string, error) {
	const negatives = 6
	h, err := c.head()
	switch {
	case err != nil:
		return "", err
	case h.major == cborText:
		text, err := c.take(h.argument)
		return borrow.String(text), err
	case h.major == cborNegative && h.argument < negatives:
		return senmlLabels[negatives-1-h.argument], nil
	case h.major == cborUnsigned && h.argument < uint64(len(senmlLabels)-negatives):
		return senmlLabels[negatives+h.argument], nil
	case h.major <= cborNegative:
		return "extension", nil
	}
	return "", errCBORShape
}

// value reads a scalar. With short set, a single-precision float is spelled as its
// sender meant it, 20.1, and not as it is stored, 20.100000381469727.
func (c *cborPack) value(short bool) (reading.Value, error) {
	h, err := c.head()
	switch {
	case err != nil:
		return reading.Value{}, err
	case h.major <= cborNegative:
		return c.spelled(h.appendInteger(c.room())), nil
	case h.major == cborText || h.major == cborBytes:
		data, err := c.take(h.argument)
		if h.major == cborBytes {
			return reading.Text("", base64.RawURLEncoding.EncodeToString(data)), err
		}
		return reading.Text("", borrow.String(data)), err
	case h.major == cborTag && h.argument == tagDecimalFraction:
		return c.decimalFraction()
	case h.major != cborSimple:
	case h.info == cborFalse || h.info == cborTrue:
		return reading.Bool("", h.info == cborTrue), nil
	case h.info == cborNull:
		return reading.Float("", math.NaN()), nil
	case h.info == cborFloat16:
		return c.float(float64(float16.Frombits(uint16(h.argument)).Float32()), false), nil
	case h.info == cborFloat32:
		return c.float(float64(math.Float32frombits(uint32(h.argument))), short), nil
	case h.info == cborFloat64:
		return c.float(math.Float64frombits(h.argument), false), nil
	}
	return reading.Value{}, errCBORShape
}

func (c *cborPack) float(f float64, short bool) reading.Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return reading.Float("", f)
	}
	bits := 64
	if short && f != math.Trunc(f) { // A whole number is exact, and shortening would change it.
		bits = 32
	}
	return c.spelled(strconv.AppendFloat(c.room(), f, 'g', -1, bits))
}

func (c *cborPack) decimalFraction() (reading.Value, error) {
	pair, pairErr := c.head()
	exponent, exponentErr := c.head()
	mantissa, mantissaErr := c.head()
	if errors.Join(pairErr, exponentErr, mantissaErr) != nil || pair != (cborHead{cborArray, 2, 2}) || max(exponent.major, mantissa.major) > cborNegative {
		return reading.Value{}, errCBORShape
	}
	return c.spelled(exponent.appendInteger(append(mantissa.appendInteger(c.room()), 'e'))), nil
}

func (h cborHead) appendInteger(text []byte) []byte {
	switch {
	case h.major == cborUnsigned:
		return strconv.AppendUint(text, h.argument, 10)
	case h.argument == math.MaxUint64:
		return append(text, "-18446744073709551616"...)
	}
	return strconv.AppendUint(append(text, '-'), h.argument+1, 10)
}

// room returns an empty slice that any number fits. Numbers share an allocation.
func (c *cborPack) room() []byte {
	const longest, chunk = 64, 4 << 10
	if cap(c.digits) < longest {
		c.digits = make([]byte, 0, chunk)
	}
	return c.digits
}

// spelled makes a number of what was appended to room.
func (c *cborPack) spelled(text []byte) reading.Value {
	c.digits = text[len(text):]
	return reading.Value{Text: borrow.String(text)}
}
