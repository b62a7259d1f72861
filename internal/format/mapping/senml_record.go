package mapping

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// decode puts the next record that has a value or a fault into p.ahead, and reports whether there was one.
func (p *senmlParser) decode() bool {
	for record := &p.ahead; ; {
		var raw []byte
		var err error
		if p.cbor.isCBOR {
			*record = senmlRecord{}
			raw, err = p.cbor.record(p.setField)
		} else {
			raw, err = p.decodeJSON()
		}
		switch {
		case isEnd(err):
			return false
		case err != nil || p.broken:
			record.fault, p.broken = cmp.Or(err, errAfterBroken), true
		case record.fault == nil && record.value.Name == "" && record.sum.Name == "":
			if record.name == "" {
				continue // It only sets base fields.
			}
			record.fault = fmt.Errorf("record %.64q has no value", record.name)
		}
		record.base, record.raw = p.base, raw
		record.device, record.metric = record.split()
		return true
	}
}

func (p *senmlParser) decodeJSON() (raw []byte, err error) {
	body := &p.rd.body
	if !body.next() {
		if err, body.inArray = body.err(), false; err != nil {
			p.ahead = senmlRecord{start: body.pos}
			return []byte("null"), err
		}
		return nil, io.EOF
	}
	if body.opened != p.pack {
		p.base, p.pack, p.broken = senmlBase{}, body.opened, false
	}
	if err = body.parse(p.decodeFields); err != nil {
		if repaired, changed := reading.NullNonFinite(body.current()); changed {
			err = p.decodeFields(repaired)
		}
	}
	return body.current(), err
}

func (p *senmlParser) decodeFields(raw []byte) error {
	d := &p.json
	p.ahead = senmlRecord{start: p.rd.body.start}
	d.ResetBytes(raw)
	fields, err := d.ObjIter()
	for err == nil && fields.Next() {
		var text []byte
		v := reading.Value{Name: borrow.String(fields.Key())}
		switch d.Next() {
		case jx.String:
			v.Kind = reading.KindText
			text, err = d.StrBytes()
		case jx.Bool:
			v.Kind = reading.KindBool
			text, err = d.Raw()
		case jx.Number:
			text, err = d.Raw()
		case jx.Null:
			v, err = reading.Float(v.Name, math.NaN()), d.Skip()
		default:
			v.Kind, err = kindOther, d.Skip()
		}
		if v.Text = cmp.Or(v.Text, borrow.String(text)); err == nil {
			if err := p.setField(v); err != nil {
				return err
			}
		}
	}
	if err = cmp.Or(err, fields.Err()); err != nil {
		return fmt.Errorf("invalid JSON: %w", err)
	}
	if !isEnd(d.Skip()) {
		return errors.New("invalid JSON: text follows the record")
	}
	return nil
}

// kindOther marks a field that is an object or an array.
const kindOther reading.Kind = math.MaxUint8

// setField takes a field of the record being decoded, named by its label. A fault of the
// record's own is noted in it. One that puts later records in doubt is returned.
func (p *senmlParser) setField(v reading.Value) (err error) {
	record, limit := &p.ahead, p.rd.Rules.MaxNameBytes
	switch v.Name {
	case "bn":
		p.base.name, err = senmlText(v, limit)
	case "bu":
		p.base.unit, err = senmlText(v, limit)
	case "bt":
		p.base.time, err = senmlNumber(v)
	case "bv":
		p.base.value, err = senmlNumber(v)
	case "bs":
		p.base.sum, err = senmlNumber(v)
	case "bver":
		if version, _ := senmlNumber(v); version > 10 && version != 26 { // 26 only adds the units of RFC 8798.
			err = fmt.Errorf("version %g is not known", version)
		}
	default:
		if fault := record.setField(v, limit); record.fault == nil {
			record.fault = fault
		}
	}
	return err
}

func (r *senmlRecord) setField(v reading.Value, limit int) (err error) {
	switch v.Name {
	case "n":
		r.name, err = senmlText(v, limit)
	case "u":
		r.unit, err = senmlText(v, limit)
	case "t":
		r.time, err = senmlNumber(v)
	case "v", "s", "vs", "vb", "vd":
		target := &r.value
		if v.Name == "s" {
			target = &r.sum
		}
		if target.Name != "" || v.Kind == kindOther {
			return errors.New("a record must have one value, which is a number, a string or a boolean")
		}
		if v.Kind == reading.KindText && len(v.Name) == 1 {
			v = reading.Untyped(v.Name, v.Text)
		}
		*target = v
	default:
		if strings.HasSuffix(v.Name, "_") { // Others may be passed over.
			err = fmt.Errorf("field %.64q must be understood, and is not", v.Name)
		}
	}
	return err
}

func senmlText(v reading.Value, limit int) (string, error) {
	if v.Kind != reading.KindText || len(v.Text) > limit {
		return "", fmt.Errorf("%s must be a string of at most %d bytes (limits.max_name_bytes)", v.Name, limit)
	}
	return v.Text, nil
}

func senmlNumber(v reading.Value) (float64, error) {
	number, err := strconv.ParseFloat(v.Text, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("%s must be a number", v.Name)
	}
	return number, nil
}
