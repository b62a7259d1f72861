package sparkplug

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/saltline/saltline/internal/support/borrow"
)

// The field numbers of sparkplug_b.proto.
const (
	payloadTimestamp, payloadMetric, payloadUUID, payloadBody = 1, 2, 4, 5

	metricName, metricAlias, metricTimestamp, metricType = 1, 2, 3, 4
	metricTransient, metricNull, metricProperties        = 6, 7, 9
	metricValue                                          = 10

	templateMetric, templateParameter, templateIsDefinition = 2, 3, 5
	parameterName, parameterType, parameterValue            = 1, 2, 3

	dataSetColumn, dataSetType, dataSetRow, rowCell, cellValue = 2, 3, 4, 1, 1

	propertyKey, propertyEntry, propertyValue = 1, 2, 3
)

// carrier is which of a message's value fields is set. Metrics, parameters, cells
// and properties all number theirs in this order, each from its own first field.
type carrier uint8

const (
	inNothing carrier = iota
	inInt
	inLong
	inFloat
	inDouble
	inBoolean
	inString
	inBytes
	inDataSet
	inTemplate
	inExtension
)

var errMalformed = errors.New("the payload is not valid Sparkplug B, which is Protocol Buffers")

// fields steps through a Protocol Buffers message.
type fields struct {
	message []byte
	pos     int
	err     error

	number protowire.Number
	bits   uint64 // of a number
	start  int    // of a string or a nested message, which ends at pos
}

func (f *fields) bytes() []byte { return f.message[f.start:f.pos] }

func (f *fields) next() bool {
	if f.pos >= len(f.message) {
		return false
	}
	tag, pos := uint64(f.message[f.pos]), f.pos+1
	if tag >= 0x80 {
		tag, pos = varint(f.message, f.pos)
	}
	var bits uint64
	length := 0
	switch kind, left := protowire.Type(tag&7), len(f.message)-pos; {
	case left <= 0 || tag>>3 > uint64(protowire.MaxValidNumber):
		pos = math.MaxInt
	case kind == protowire.VarintType, kind == protowire.BytesType:
		if bits, pos = uint64(f.message[pos]), pos+1; bits >= 0x80 {
			bits, pos = varint(f.message, pos-1)
		}
		if kind == protowire.BytesType {
			length, bits = int(min(bits, math.MaxInt32)), 0
		}
	case kind == protowire.Fixed64Type && left >= 8:
		bits, pos = binary.LittleEndian.Uint64(f.message[pos:]), pos+8
	case kind == protowire.Fixed32Type && left >= 4:
		bits, pos = uint64(binary.LittleEndian.Uint32(f.message[pos:])), pos+4
	default:
		pos = math.MaxInt
	}
	if length > len(f.message)-pos {
		f.pos, f.err = len(f.message), errMalformed
		return false
	}
	f.number, f.bits, f.start, f.pos = protowire.Number(tag>>3), bits, pos, pos+length
	return true
}

// varint returns the number at pos and the position after it, which is past any end if it is malformed.
func varint(message []byte, pos int) (number uint64, next int) {
	number, n := protowire.ConsumeVarint(message[pos:])
	if n < 0 {
		return 0, math.MaxInt
	}
	return number, pos + n
}

// find steps to the next field that has this number.
func (f *fields) find(number protowire.Number) bool {
	for f.next() {
		if f.number == number {
			return true
		}
	}
	return false
}

// value is a value as it was sent. What it means depends on its type.
type value struct {
	carrier carrier
	bits    uint64
	bytes   []byte
}

// take sets v if the field at hand is a value field, which run from the number first to the carrier last.
func (v *value) take(f *fields, first protowire.Number, last carrier) {
	if i := f.number - first; i >= 0 && i < protowire.Number(last) {
		*v = value{inInt + carrier(i), f.bits, f.bytes()}
	}
}

// metric borrows from its payload.
type metric struct {
	name                      string
	alias, millis             uint64
	dataType                  dataType
	hasAlias, null, transient bool
	properties                []byte
	value
}

func (m *metric) parse(message []byte) error {
	*m = metric{}
	f := fields{message: message}
	for f.next() {
		switch f.number {
		case metricName:
			m.name = borrow.String(f.bytes())
		case metricAlias:
			m.alias, m.hasAlias = f.bits, true
		case metricTimestamp:
			m.millis = f.bits
		case metricType:
			m.dataType = dataType(f.bits)
		case metricTransient:
			m.transient = f.bits != 0
		case metricNull:
			m.null = f.bits != 0
		case metricProperties:
			m.properties = f.bytes()
		default:
			m.take(&f, metricValue, inExtension)
		}
	}
	return f.err
}

// RebirthRequest returns the topic and payload of the command that makes a node publish its births again.
func RebirthRequest(node Node, now time.Time) (topic string, payload []byte) {
	request := appendBytes(nil, metricName, []byte("Node Control/Rebirth"))
	request = appendNumber(request, metricTimestamp, uint64(now.UnixMilli()))
	request = appendNumber(request, metricType, uint64(typeBoolean))
	request = appendNumber(request, metricValue+protowire.Number(inBoolean-inInt), 1)
	payload = appendNumber(nil, payloadTimestamp, uint64(now.UnixMilli()))
	return Topic{Kind: KindCommand, Node: node}.String(), appendBytes(payload, payloadMetric, request)
}

func appendNumber(dst []byte, field protowire.Number, number uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.VarintType), number)
}

func appendBytes(dst []byte, field protowire.Number, bytes []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, field, protowire.BytesType), bytes)
}
