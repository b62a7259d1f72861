package sparkplug

import (
	"errors"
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
	rest []byte
	err  error

	number protowire.Number
	bits   uint64 // of a number
	bytes  []byte // of a string or a nested message
}

func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	number, kind, n := protowire.ConsumeTag(f.rest)
	if n > 0 {
		f.rest, f.number, f.bits, f.bytes = f.rest[n:], number, 0, nil
		switch kind {
		case protowire.VarintType:
			f.bits, n = protowire.ConsumeVarint(f.rest)
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(f.rest)
		case protowire.Fixed64Type:
			f.bits, n = protowire.ConsumeFixed64(f.rest)
		case protowire.Fixed32Type:
			var bits uint32
			bits, n = protowire.ConsumeFixed32(f.rest)
			f.bits = uint64(bits)
		default:
			n = -1
		}
	}
	if n < 0 {
		f.rest, f.err = nil, errMalformed
		return false
	}
	f.rest = f.rest[n:]
	return true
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
		*v = value{inInt + carrier(i), f.bits, f.bytes}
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
	f := fields{rest: message}
	for f.next() {
		switch f.number {
		case metricName:
			m.name = borrow.String(f.bytes)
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
			m.properties = f.bytes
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
