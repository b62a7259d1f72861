package reading

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/go-faster/jx"
)

// Decoder reads JSON readings without allocating. The zero value is ready, and
// serves one goroutine. The strings it gives are valid until its next Decode or
// Reset, and while the input is unchanged.
type Decoder struct {
	// Rules bound the work spent on one reading. Nil means [DefaultRules].
	Rules *Rules
	// Zone is for times that state none. Nil means UTC.
	Zone *time.Location

	json  jx.Decoder
	names []byte // Holds the dotted names of nested values.
}

// Decode reads one JSON object into r, which [Rules.Check] has yet to accept.
//
//	{"device":"pump-7","ts":"2026-12-30T10:00:00Z","values":{"rpm":1450},"tags":{"site":"north"}}
//	{"device":"pump-7","rpm":1450}
//
// Any other member is a value too, and nested ones get dotted names. Without
// "ts", a top-level "timestamp" or "time" is the time; without "device", a
// "device_id" or "deviceId" is the device. A null, or a bare NaN, is skipped.
func (d *Decoder) Decode(data []byte, r *Reading) error {
	err := d.decode(data, r)
	if err != nil {
		if mended, changed := NullNonFinite(data); changed {
			return d.decode(mended, r)
		}
	}
	return err
}

// Reset frees the names that [Decoder.AppendValues] made, for reuse.
func (d *Decoder) Reset() { d.names = d.names[:0] }

// AppendValues adds the JSON value in data to r's values: a scalar under name,
// and the members of an object or array under name.member. It is for readers
// of other shapes than Decode's.
func (d *Decoder) AppendValues(r *Reading, name string, data []byte) error {
	d.start(data)
	return d.value(r, name, 1)
}

// AppendTags adds the members of the JSON object in data to r's tags.
func (d *Decoder) AppendTags(r *Reading, data []byte) error {
	d.start(data)
	return d.tags(r)
}

func (d *Decoder) start(data []byte) {
	if d.Rules == nil {
		d.Rules = new(DefaultRules())
	}
	d.json.ResetBytes(data)
}

func (d *Decoder) decode(data []byte, r *Reading) error {
	r.Reset()
	d.Reset()
	d.start(data)
	if d.json.Next() != jx.Object {
		return errors.New(`not a JSON object: a reading looks like {"device":"a","values":{"temp":21.5}}`)
	}
	members, err := d.json.ObjIter()
	if err != nil {
		return notJSON(err)
	}
	var otherDevice, otherTime alias
	for members.Next() {
		key, before := borrow(members.Key()), len(r.Values)
		switch key {
		case "device":
			err = d.device(r)
		case "ts":
			err = d.time(r)
		case "tags":
			err = d.tags(r)
		case "values":
			if d.json.Next() == jx.Object {
				key = ""
			}
			err = d.value(r, key, 1)
		case "device_id", "deviceId":
			err = d.value(r, key, 1)
			otherDevice.note(r, before, key, key == "device_id")
		case "timestamp", "time":
			err = d.value(r, key, 1)
			otherTime.note(r, before, key, key == "timestamp")
		default:
			err = d.value(r, key, 1)
		}
		if err != nil {
			return err
		}
	}
	if err := members.Err(); err != nil {
		return notJSON(err)
	}
	if err := d.json.Skip(); err != io.EOF { //nolint:errorlint // Only a bare EOF means that nothing follows.
		return errors.New("invalid JSON: text follows the reading")
	}
	return d.promote(r, otherDevice, otherTime)
}

// alias is a top-level value that stands in for "device" or "ts" if that is missing.
type alias struct {
	found bool
	index int
}

func (a *alias) note(r *Reading, index int, key string, preferred bool) {
	if index < len(r.Values) && r.Values[index].Name == key && (preferred || !a.found) {
		*a = alias{found: true, index: index}
	}
}

func (d *Decoder) promote(r *Reading, device, when alias) (err error) {
	if when.found && r.Time.IsZero() {
		if r.Time, err = ParseTime(r.Values[when.index].Text, d.Zone); err != nil {
			return err
		}
		r.Values = slices.Delete(r.Values, when.index, when.index+1)
		if device.index > when.index {
			device.index--
		}
	}
	if device.found && r.Device == "" {
		r.Device = r.Values[device.index].Text
		r.Values = slices.Delete(r.Values, device.index, device.index+1)
	}
	return nil
}

func (d *Decoder) device(r *Reading) (err error) {
	if r.Device != "" {
		return errors.New(`"device" is given twice`)
	}
	r.Device, _, err = d.label(`"device"`)
	return err
}

func (d *Decoder) time(r *Reading) error {
	if !r.Time.IsZero() {
		return errors.New(`"ts" is given twice`)
	}
	text, given, err := d.label(`"ts"`)
	if given {
		r.Time, err = ParseTime(text, d.Zone)
	}
	return err
}

// label reads a string, or a number as it is spelled. A null is not given.
func (d *Decoder) label(what string) (text string, given bool, err error) {
	var raw []byte
	switch d.json.Next() {
	case jx.String:
		raw, err = d.json.StrBytes()
	case jx.Number:
		raw, err = d.json.Raw()
	case jx.Null, jx.Invalid:
		return "", false, notJSON(d.json.Null())
	case jx.Bool, jx.Array, jx.Object:
		return "", false, fmt.Errorf("%s must be a string or a number", what)
	}
	return borrow(raw), err == nil, notJSON(err)
}

func (d *Decoder) tags(r *Reading) error {
	if d.json.Next() == jx.Null {
		return notJSON(d.json.Null())
	}
	members, err := d.json.ObjIter()
	if err != nil {
		return errors.New(`"tags" must be an object, such as {"site":"north"}`)
	}
	for members.Next() {
		tag, given := Tag{Name: borrow(members.Key())}, true
		if d.json.Next() == jx.Bool {
			var b bool
			b, err = d.json.Bool()
			tag.Value, err = strconv.FormatBool(b), notJSON(err)
		} else {
			tag.Value, given, err = d.label("a tag")
		}
		switch {
		case err != nil:
			return err
		case len(r.Tags) >= d.Rules.MaxTags:
			return d.Rules.errTooManyTags()
		case given:
			r.Tags = append(r.Tags, tag)
		}
	}
	return notJSON(members.Err())
}

func (d *Decoder) value(r *Reading, name string, depth int) error {
	var (
		raw  []byte
		kind Kind
		err  error
	)
	switch d.json.Next() {
	case jx.Number:
		raw, err = d.json.Raw()
	case jx.String:
		kind = KindText
		raw, err = d.json.StrBytes()
	case jx.Bool:
		kind = KindBool
		raw, err = d.json.Raw()
	case jx.Null, jx.Invalid:
		r.Skipped++
		return notJSON(d.json.Skip())
	case jx.Object, jx.Array:
		return d.nested(r, name, depth+1)
	}
	if len(r.Values) >= d.Rules.MaxValues {
		return d.Rules.errTooManyValues()
	}
	r.Values = append(r.Values, Value{Name: name, Kind: kind, Text: borrow(raw)})
	return notJSON(err)
}

func (d *Decoder) nested(r *Reading, prefix string, depth int) error {
	if depth > d.Rules.MaxDepth {
		return fmt.Errorf("the reading is nested more than %d deep (limits.max_depth)", d.Rules.MaxDepth)
	}
	if len(prefix) > d.Rules.MaxNameBytes {
		return d.Rules.checkName("metric", prefix)
	}
	if d.json.Next() == jx.Array {
		return d.elements(r, prefix, depth)
	}
	members, err := d.json.ObjIter()
	if err != nil {
		return notJSON(err)
	}
	for members.Next() {
		if err := d.member(r, prefix, borrow(members.Key()), depth); err != nil {
			return err
		}
	}
	return notJSON(members.Err())
}

func (d *Decoder) elements(r *Reading, prefix string, depth int) error {
	elements, err := d.json.ArrIter()
	if err != nil {
		return notJSON(err)
	}
	for i := 0; elements.Next(); i++ {
		if err := d.member(r, prefix, strconv.Itoa(i), depth); err != nil {
			return err
		}
	}
	return notJSON(elements.Err())
}

// member reads one member of an object or array under its dotted name.
func (d *Decoder) member(r *Reading, prefix, key string, depth int) error {
	if prefix == "" {
		return d.value(r, key, depth)
	}
	start, values := len(d.names), len(r.Values)
	d.names = append(append(append(d.names, prefix...), '.'), key...)
	err := d.value(r, borrow(d.names[start:]), depth)
	if len(r.Values) == values {
		d.names = d.names[:start] // Nulls do not count as values, so they must not use up memory.
	}
	return err
}

func notJSON(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("invalid JSON: %w", err)
}

// NullNonFinite gives a copy of data with null for each bare NaN or Infinity.
// JSON forbids them, but Python and many a firmware write them for a failed sensor.
func NullNonFinite(data []byte) (mended []byte, changed bool) {
	copied, inString := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case !inString && strings.IndexByte("nNiI+-", c) >= 0:
			end := i + 1
			for end < len(data) && data[end]|0x20-'a' < 26 {
				end++
			}
			if isNonFinite(borrow(data[i:end])) {
				mended, copied = append(append(mended, data[copied:i]...), "null"...), end
			}
			i = end - 1
		}
	}
	if copied == 0 {
		return data, false
	}
	return append(mended, data[copied:]...), true
}

// borrow views b as a string without copying it.
func borrow(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b)) //nolint:gosec // See the Decoder's contract.
}
