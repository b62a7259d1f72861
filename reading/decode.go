package reading

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/internal/support/borrow"
)

// Decoder reads JSON readings without allocating. The zero value is ready, and
// serves one goroutine. The strings it gives are valid until its next Decode or
// Reset, and while the input is unchanged.
type Decoder struct {
	// Rules bound the work spent on one reading. Nil means
	// [DefaultRules]. They must not change once the decoder is in use.
	Rules *Rules
	// Zone is for times that state none. Nil means UTC.
	Zone *time.Location
	// Legacy gives the results of saltline's first decoder, to rebuild what that stored:
	// strings are always text, a name may repeat, and fewer time formats are known.
	// It must not change once the decoder is in use.
	Legacy bool

	json    jx.Decoder
	names   []byte // Holds the dotted names of nested values.
	scalars []scalar
	shapes  shapes
}

// Decode reads one JSON object into r, which [Rules.Check] has yet to accept.
//
//	{"device":"pump-7","ts":"2026-12-30T10:00:00Z","values":{"rpm":1450},"tags":{"site":"north"}}
//	{"device":"pump-7","rpm":1450}
//
// Any other member is a value too, and nested ones get dotted names. Without
// "ts", a top-level "timestamp" or "time" is the time; without "device", a
// "device_id" or "deviceId" is the device. A null, or a bare NaN, is skipped.
//
// A string is read as by [Untyped], unless "as_text" names it:
//
//	{"device":"pump-7","firmware":"1.10","as_text":{"firmware":null}}
func (d *Decoder) Decode(data []byte, r *Reading) error {
	_, err := d.decode(data, r)
	return err
}

// DecodeChecked is [Decoder.Decode] and then [Rules.Check], but does not check
// again what a known shape proves. A reading with no time gets the time arrived.
func (d *Decoder) DecodeChecked(data []byte, r *Reading, arrived, now time.Time) error {
	shape, err := d.decode(data, r)
	if err != nil {
		return err
	}
	if r.Time.IsZero() {
		r.Stamp(arrived)
	}
	if shape != nil && shape.hasSoundValues {
		return d.Rules.check(r, now, false)
	}
	given := len(r.Values)
	if err = d.Rules.check(r, now, true); err == nil && !d.Legacy {
		err = mergeRepeats(r)
	}
	if err == nil && shape != nil && len(r.Values) == given {
		shape.hasSoundValues = !slices.ContainsFunc(r.Values, Value.IsString)
	}
	return err
}

// decode returns the last step of data's shape, if that is known and its values are plainly in range.
func (d *Decoder) decode(data []byte, r *Reading) (shape *step, err error) {
	var end ending
	shape, inRange := d.match(borrow.String(data), r)
	if shape != nil {
		end = shape.ending
	} else if end, err = d.parse(data, r); err == nil {
		d.shapes.learn(data, d.scalars, end)
	} else if mended, changed := NullNonFinite(data); changed {
		end, err = d.parse(mended, r)
	}
	if err != nil {
		return nil, err
	}
	if !inRange {
		shape = nil
	}
	r.Skipped = end.skipped
	for _, i := range end.asText {
		r.Values[i].Kind = KindText
	}
	return shape, d.promote(r, end.otherDevice, end.otherTime)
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
	d.scalars = d.scalars[:0]
}

func (d *Decoder) parse(data []byte, r *Reading) (end ending, err error) {
	r.Reset()
	d.Reset()
	d.start(data)
	if d.json.Next() != jx.Object {
		return end, errors.New(`not a JSON object: a reading looks like {"device":"a","values":{"temp":21.5}}`)
	}
	members, err := d.json.ObjIter()
	if err != nil {
		return end, notJSON(err)
	}
	var asText map[string]bool
	for members.Next() {
		switch key, before := borrow.String(members.Key()), len(r.Values); {
		case key == "device":
			err = d.device(r)
		case key == "ts":
			err = d.time(r)
		case key == "tags":
			err = d.tags(r)
		case key == "values" && d.json.Next() == jx.Object:
			err = d.value(r, "", 1)
		case key == KeyAsText && d.json.Next() == jx.Object && !d.Legacy:
			asText, err = d.declaredText()
		default:
			if err = d.value(r, key, 1); slices.Contains(deviceKeys, key) {
				end.otherDevice.note(r, before, key, key == "device_id")
			} else if slices.Contains(timeKeys, key) {
				end.otherTime.note(r, before, key, key != "time")
			}
		}
		if err != nil {
			return end, err
		}
	}
	if err := members.Err(); err != nil {
		return end, notJSON(err)
	}
	if err := d.json.Skip(); err != io.EOF { //nolint:errorlint // Only a bare EOF means that nothing follows.
		return end, errors.New("invalid JSON: text follows the reading")
	}
	end.skipped = r.Skipped
	for i := 0; asText != nil && i < len(r.Values); i++ {
		if r.Values[i].IsString() && asText[r.Values[i].Name] {
			end.asText = append(end.asText, i)
		}
	}
	return end, nil
}

// declaredText reads the names under [KeyAsText].
func (d *Decoder) declaredText() (map[string]bool, error) {
	names := map[string]bool{}
	err := d.json.Obj(func(member *jx.Decoder, name string) error {
		if len(names) >= d.Rules.MaxValues {
			return d.Rules.errTooManyValues()
		}
		names[name] = true
		return member.Null()
	})
	if err != nil {
		return nil, fmt.Errorf(`%q must name values, as in {"firmware":null}: %w`, KeyAsText, err)
	}
	return names, nil
}

func (d *Decoder) parseTime(text string) (time.Time, error) {
	if d.Legacy {
		return parseTime(text, d.Zone, parseLegacyTime)
	}
	return parseTime(text, d.Zone, parseStamp)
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
		if r.Time, err = d.parseTime(r.Values[when.index].Text); err != nil {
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
	r.Device, _, err = d.label(roleDevice, "device")
	return err
}

func (d *Decoder) time(r *Reading) error {
	if !r.Time.IsZero() {
		return errors.New(`"ts" is given twice`)
	}
	text, given, err := d.label(roleTime, "ts")
	if given {
		r.Time, err = d.parseTime(text)
	}
	return err
}

// label reads a string, or a number as it is spelled, or for a tag a boolean too. A null is not given.
func (d *Decoder) label(as role, name string) (text string, given bool, err error) {
	next := d.json.Next()
	switch {
	case next == jx.Null || next == jx.Invalid:
		return "", false, notJSON(d.json.Skip())
	case next == jx.Array || next == jx.Object || next == jx.Bool && as != roleTag:
		return "", false, fmt.Errorf("%s must be a string or a number", quote(name))
	}
	text, _, err = d.scalar(next, as, name)
	return text, err == nil, err
}

// scalar reads a string, a number or a boolean.
func (d *Decoder) scalar(next jx.Type, as role, name string) (text string, kind Kind, err error) {
	var raw []byte
	if next == jx.String {
		kind = KindText
		raw, err = d.json.StrBytes()
	} else if raw, err = d.json.Raw(); next == jx.Bool {
		kind = KindBool
	}
	d.scalars = append(d.scalars, scalar{role: as, kind: kind, name: name, text: raw})
	return borrow.String(raw), kind, notJSON(err)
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
		name := borrow.String(members.Key())
		value, given, err := d.label(roleTag, name)
		switch {
		case err != nil:
			return err
		case len(r.Tags) >= d.Rules.MaxTags:
			return d.Rules.errTooManyTags()
		case given:
			r.Tags = append(r.Tags, Tag{Name: name, Value: value})
		}
	}
	return notJSON(members.Err())
}

func (d *Decoder) value(r *Reading, name string, depth int) error {
	next := d.json.Next()
	switch {
	case next == jx.Null || next == jx.Invalid:
		r.Skipped++
		return notJSON(d.json.Skip())
	case next == jx.Object || next == jx.Array:
		return d.nested(r, name, depth+1)
	case len(r.Values) >= d.Rules.MaxValues:
		return d.Rules.errTooManyValues()
	}
	text, kind, err := d.scalar(next, roleValue, name)
	if kind == KindText && !d.Legacy {
		kind = kindOfString(text)
	}
	r.Values = append(r.Values, Value{Name: name, Kind: kind, Text: text})
	return err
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
		if err := d.member(r, prefix, borrow.String(members.Key()), depth); err != nil {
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
	err := d.value(r, borrow.String(d.names[start:]), depth)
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
