package sparkplug

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// dataType is a Sparkplug data type. Only those that its carrier does not settle have a name here.
type dataType uint32

const (
	typeUnknown                               dataType = 0
	typeInt8, typeInt16, typeInt32, typeInt64 dataType = 1, 2, 3, 4
	typeUInt64, typeFloat, typeDouble         dataType = 8, 9, 10
	typeBoolean, typeDateTime                 dataType = 11, 13

	// The arrays of numbers run from Int8 to Double, in the order of those types.
	typeInt8Array, typeDoubleArray                       dataType = 22, 31
	typeBooleanArray, typeStringArray, typeDateTimeArray dataType = 32, 33, 34
)

// widths are the bytes that a number takes in an array, by its type.
var widths = [...]int{typeInt8: 1, 2, 4, 8, 1, 2, 4, typeUInt64: 8, typeFloat: 4, typeDouble: 8, typeDateTime: 8}

// goodQuality is the value of the property Quality that a metric has by default.
const goodQuality = 192

// addMetric queues the values of a metric. Prefix and millis come from the template or payload around it.
func (rd *Reader) addMetric(message []byte, prefix string, millis uint64, depth int) error {
	var m metric
	if err := m.parse(message); err != nil {
		return err
	}
	if !rd.birth.complete(&m, prefix) {
		return errUndefined(&m)
	}
	switch m.name {
	case "":
		return errors.New("a metric has neither a name nor an alias")
	case sequenceMetric, "Node Control/Rebirth", "Node Control/Reboot", "Node Control/Next Server", "Device Control/Rebirth", "Device Control/Reboot":
		return nil // The protocol's own counter and buttons.
	case onlineMetric:
		m.name += ".reported" // The node's metric must not mix with ours.
	}
	if m.transient { // The sender asks that it is not stored.
		m.null = true
	}
	if m.null {
		m.carrier = inNothing
	}
	millis = cmp.Or(m.millis, millis)
	var err error
	switch {
	case len(m.name) > rd.Rules.MaxNameBytes:
		err = fmt.Errorf("its name is longer than %d bytes (limits.max_name_bytes)", rd.Rules.MaxNameBytes)
	case m.carrier == inTemplate:
		return rd.addTemplate(&m, millis, depth)
	case m.carrier == inDataSet:
		err = rd.addDataSet(&m, millis)
	case m.carrier == inBytes && m.dataType >= typeInt8Array:
		err = rd.addArray(&m, millis)
	default:
		err = rd.add(m.name, m.dataType, m.value, millis)
	}
	if err == nil && m.properties != nil {
		err = rd.addQuality(&m, millis)
	}
	if err != nil {
		return fmt.Errorf("metric %.64q: %w", m.name, err)
	}
	return nil
}

// add queues a single value.
func (rd *Reader) add(name string, t dataType, v value, millis uint64) error {
	if len(rd.queue) >= rd.Rules.MaxValues {
		return fmt.Errorf("it has more than %d values (limits.max_values)", rd.Rules.MaxValues)
	}
	out, start := reading.Value{Name: name}, len(rd.text)
	switch v.carrier {
	case inNothing:
		out = reading.Float(name, math.NaN()) // Counted as skipped, like any null.
	case inInt, inLong:
		if t == typeBoolean {
			out = reading.Bool(name, v.bits != 0)
		} else {
			rd.text = appendInteger(rd.text, t, v)
		}
	case inFloat:
		rd.text = reading.AppendFloat(rd.text, float64(math.Float32frombits(uint32(v.bits))), 32)
	case inDouble:
		rd.text = reading.AppendFloat(rd.text, math.Float64frombits(v.bits), 64)
	case inBoolean:
		out = reading.Bool(name, v.bits != 0)
	case inString:
		if out = reading.Text(name, borrow.String(v.bytes)); !utf8.Valid(v.bytes) {
			return errors.New("its text is not valid UTF-8")
		}
	case inBytes:
		out.Kind, rd.text = reading.KindText, base64.StdEncoding.AppendEncode(rd.text, v.bytes)
	default:
		return errors.New("its value is an extension of Sparkplug B")
	}
	if len(rd.text) > start {
		out.Text = borrow.String(rd.text[start:])
	}
	rd.expanded += len(name) + len(out.Text)
	rd.queue = append(rd.queue, item{Value: out, millis: millis})
	return nil
}

// appendInteger cuts a signed number to its type's width, as senders differ in how far they extend the sign.
func appendInteger(dst []byte, t dataType, v value) []byte {
	if t < typeInt8 || t > typeInt64 {
		return strconv.AppendUint(dst, v.bits, 10)
	}
	unused := 64 - 8*widths[t]
	if v.carrier == inInt {
		unused = max(unused, 32)
	}
	return strconv.AppendInt(dst, int64(v.bits<<unused)>>unused, 10)
}

// indexed returns name.index, as the elements of a JSON array are named.
func (rd *Reader) indexed(name string, index int) string {
	start := len(rd.text)
	rd.text = strconv.AppendInt(append(append(rd.text, name...), '.'), int64(index), 10)
	return borrow.String(rd.text[start:])
}

var errArrayLength = errors.New("its array is cut short")

func (rd *Reader) addArray(m *metric, millis uint64) (err error) {
	data, index := m.bytes, 0
	add := func(t dataType, v value) {
		err = rd.add(rd.indexed(m.name, index), t, v, millis)
		index++
	}
	switch t := m.dataType; {
	case t == typeBooleanArray: // A count, and then the bits from the highest.
		if len(data) < 4 || uint64(binary.LittleEndian.Uint32(data)) > 8*uint64(len(data)-4) {
			return errArrayLength
		}
		for count := int(binary.LittleEndian.Uint32(data)); index < count && err == nil; {
			add(typeBoolean, value{carrier: inBoolean, bits: uint64(data[4+index/8] >> (7 - index%8) & 1)})
		}
	case t == typeStringArray:
		for len(data) > 0 && err == nil {
			element := value{carrier: inString}
			element.bytes, data, _ = bytes.Cut(data, []byte{0})
			add(typeUnknown, element)
		}
	case t <= typeDoubleArray, t == typeDateTimeArray:
		t -= typeInt8Array - typeInt8
		if len(data)%widths[t] != 0 {
			return errArrayLength
		}
		element := value{carrier: inLong}
		if t == typeFloat || t == typeDouble {
			element.carrier = inFloat + carrier(t-typeFloat)
		}
		for ; len(data) > 0 && err == nil; data = data[widths[t]:] {
			var number [8]byte
			copy(number[:], data[:widths[t]])
			element.bits = binary.LittleEndian.Uint64(number[:])
			add(t, element)
		}
	default:
		return fmt.Errorf("its type %d is not one of Sparkplug B 3.0", t)
	}
	return err
}

// addTemplate names the members and parameters of an instance as instance.member.
func (rd *Reader) addTemplate(m *metric, millis uint64, depth int) (err error) {
	if isDefinition(m.bytes) {
		return nil
	}
	if depth >= rd.Rules.MaxDepth {
		return fmt.Errorf("metric %.64q has templates more than %d deep (limits.max_depth)", m.name, rd.Rules.MaxDepth)
	}
	f, prefix := fields{message: m.bytes}, m.name+"."
	for err == nil && f.next() {
		switch f.number {
		case templateMetric:
			err = rd.addMetric(f.bytes(), prefix, millis, depth+1)
		case templateParameter:
			err = rd.addParameter(f.bytes(), prefix, millis)
		}
	}
	return cmp.Or(err, f.err)
}

func (rd *Reader) addParameter(message []byte, prefix string, millis uint64) error {
	var p metric
	f := fields{message: message}
	for f.next() {
		switch f.number {
		case parameterName:
			p.name = borrow.String(f.bytes())
		case parameterType:
			p.dataType = dataType(f.bits)
		default:
			p.take(&f, parameterValue, inString)
		}
	}
	return cmp.Or(f.err, rd.add(prefix+p.name, p.dataType, p.value, millis))
}

// addDataSet names the cells of a table as name.row.column.
func (rd *Reader) addDataSet(m *metric, millis uint64) error {
	columns, types, err := rd.dataSetColumns(m.bytes)
	for row, rows := 0, (fields{message: m.bytes}); err == nil && rows.find(dataSetRow); row++ {
		cells := fields{message: rows.bytes()}
		for i := 0; err == nil && cells.find(rowCell); i++ {
			if i >= min(len(columns), len(types)) {
				return errors.New("a row has more cells than the data set has columns")
			}
			cell, malformed := parseValue(cells.bytes(), cellValue)
			err = cmp.Or(malformed, rd.add(rd.indexed(m.name, row)+"."+columns[i], types[i], cell, millis))
		}
		err = cmp.Or(err, cells.err)
	}
	return err
}

func (rd *Reader) dataSetColumns(dataSet []byte) (columns []string, types []dataType, err error) {
	f, most := fields{message: dataSet}, rd.Rules.MaxValues
	for f.next() {
		switch {
		case f.number == dataSetColumn && len(f.bytes()) > rd.Rules.MaxNameBytes:
			return nil, nil, fmt.Errorf("a column's name is longer than %d bytes (limits.max_name_bytes)", rd.Rules.MaxNameBytes)
		case f.number == dataSetColumn && len(columns) < most:
			columns = append(columns, borrow.String(f.bytes()))
		case f.number == dataSetType && len(f.bytes()) == 0 && len(types) < most:
			types = append(types, dataType(f.bits))
		case f.number == dataSetType: // Packed, which gives each type one byte.
			for _, t := range f.bytes()[:min(len(f.bytes()), most-len(types))] {
				types = append(types, dataType(t))
			}
		}
	}
	return columns, types, f.err
}

// parseValue reads a cell or a property, whose value fields start at first.
func parseValue(message []byte, first protowire.Number) (v value, err error) {
	f := fields{message: message}
	for f.next() {
		v.take(&f, first, inString)
	}
	return v, f.err
}

// addQuality adds name.quality if the sender marks the value as other than good.
// The other properties, such as the unit, describe the metric and are no readings.
func (rd *Reader) addQuality(m *metric, millis uint64) error {
	keys, entries := fields{message: m.properties}, fields{message: m.properties}
	for keys.find(propertyKey) && entries.find(propertyEntry) {
		if string(keys.bytes()) != "Quality" {
			continue
		}
		quality, err := parseValue(entries.bytes(), propertyValue)
		if err != nil || quality.carrier == inNothing || quality.bits == goodQuality {
			return err
		}
		return rd.add(m.name+".quality", typeInt32, quality, millis)
	}
	return nil
}
