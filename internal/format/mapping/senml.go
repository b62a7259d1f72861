package mapping

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

var senmlFormat = &format{name: "senml", recognizes: isSenML, newParser: func(rd *Reader) parser { return &senmlParser{rd: rd} }}

// senmlLabels are the fields of a record in RFC 8428. CBOR numbers them in this order, from -6.
var senmlLabels = []string{"bs", "bv", "bu", "bt", "bn", "bver", "n", "u", "v", "vs", "vb", "s", "t", "ut", "vd"}

// isSenML looks for CBOR's array, or for a first record that has a base name, or else only
// SenML's fields, with a base time or a name among them.
func isSenML(head []byte) bool {
	if head[0] != '[' {
		return isCBORArray(head)
	}
	first := head[:bytes.IndexByte(head, '}')+1]
	if bytes.Contains(first, []byte(`"device`)) || !bytes.Contains(first, []byte(`n"`)) && !bytes.Contains(first, []byte(`"bt"`)) {
		return false // This spares nearly every array of native readings the parsing.
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(first)
	var hasBaseName, hasBaseTime, hasOthers bool
	_ = eachFirstKey(d, func(key string) { // It fails where the first record ends.
		hasBaseName, hasBaseTime = hasBaseName || key == "bn", hasBaseTime || key == "bt"
		hasOthers = hasOthers || !slices.Contains(senmlLabels, key)
	})
	return hasBaseName || !hasOthers && (hasBaseTime || bytes.HasPrefix(new(Reader).find(head, "0.n"), []byte(`"`)))
}

// senmlBase holds the base fields, which apply to all later records of a pack until they are given again.
type senmlBase struct {
	name, unit       string
	time, value, sum float64
}

// senmlRecord is one record, and the base fields in force at it.
type senmlRecord struct {
	base       senmlBase
	name, unit string
	time       float64
	// value is named by its label. Both have no name if the record lacks them.
	value, sum reading.Value
	fault      error
	// device and metric divide the full name. For LwM2M the base name goes before the metric.
	device, metric string
	raw            []byte
	start          int // in a JSON body
}

// senmlParser reads SenML (RFC 8428) in JSON or CBOR. The base name is the device, the name is
// the metric, and the unit is a tag. Neighbours that differ only in name become one reading.
type senmlParser struct {
	rd   *Reader
	json jx.Decoder
	cbor cborPack

	base senmlBase
	pack int // where the JSON pack at hand starts
	// broken is set once a record of the pack could not be decoded. It may have held base fields.
	broken bool

	// group gave the last reading. ahead is the record after it, if hasAhead is set.
	group    []senmlRecord
	ahead    senmlRecord
	hasAhead bool
	names    []byte
	kept     senmlBase // in force at the end of the dead letter
}

// maxGroup keeps the search for a repeated name short.
const maxGroup = 32

var errAfterBroken = errors.New("it follows a broken record, so its base name and time are in doubt")

func (p *senmlParser) start(body []byte) {
	p.base, p.pack, p.broken, p.hasAhead = senmlBase{}, -1, false, false
	p.cbor.start(body)
}

func (p *senmlParser) next() (*reading.Reading, error) {
	if !p.hasAhead && !p.decode() {
		return nil, io.EOF
	}
	p.group = append(p.group[:0], p.ahead)
	for p.hasAhead = p.decode(); p.hasAhead && p.joins(&p.ahead); p.hasAhead = p.decode() {
		p.group = append(p.group, p.ahead)
	}
	first, r := &p.group[0], &p.rd.reading
	if first.fault != nil {
		return nil, fmt.Errorf("SenML: %w", first.fault)
	}
	r.Reset()
	p.names = p.names[:0]
	for i := range p.group {
		p.appendValues(r, &p.group[i])
	}
	if unit := first.resolvedUnit(); unit != "" {
		r.Tags = append(r.Tags, reading.Tag{Name: "unit", Value: unit})
	}
	p.rd.setDevice(r, first.device, "bn")
	return r, p.setTime(r, first.base.time+first.time)
}

func (p *senmlParser) joins(record *senmlRecord) bool {
	first := &p.group[0]
	if first.fault != nil || record.fault != nil || record.time != first.time || record.unit != first.unit || record.base != first.base ||
		len(p.group) >= min(maxGroup, p.rd.Rules.MaxValues/2) {
		return false
	}
	for i := range p.group {
		if p.group[i].name == record.name {
			return false
		}
	}
	return record.device == first.device
}

func (r *senmlRecord) resolvedUnit() string { return cmp.Or(r.unit, r.base.unit) }

// split divides the record's full name into the device, if it names one, and the metric.
func (r *senmlRecord) split() (device, metric string) {
	const deviceColons = 3 // urn:dev:mac:0024befffe804ff1
	name := cmp.Or(r.name, r.base.name)
	switch {
	case r.base.isPath():
		return "", r.name
	case r.base.name != "" && (r.name != "" || !strings.HasPrefix(name, "urn:")):
		device, metric = r.base.name, r.name
		if isSeparator(device[len(device)-1]) {
			device = device[:len(device)-1]
		} else if metric != "" && isSeparator(metric[0]) {
			metric = metric[1:]
		}
		return device, metric
	case !strings.HasPrefix(name, "urn:"):
		return "", name
	}
	if end := strings.LastIndexAny(name, ":/"); strings.Count(name[:end], ":") >= deviceColons {
		return name[:end], name[end+1:]
	}
	return name, ""
}

func isSeparator(c byte) bool { return c == ':' || c == '/' || c == '.' }

// isPath reports whether the base name is an object of LwM2M, such as /3303/0/, and so no device.
func (b *senmlBase) isPath() bool { return strings.HasPrefix(b.name, "/") }

func (p *senmlParser) appendValues(r *reading.Reading, record *senmlRecord) {
	metric := record.metric
	if record.base.isPath() {
		metric = p.join(record.base.name, metric)
	}
	metric = cmp.Or(metric, "value")
	if record.value.Name != "" {
		r.Values = append(r.Values, plus(metric, record.value, record.base.value))
	}
	if record.sum.Name != "" {
		r.Values = append(r.Values, plus(p.join(metric, ".sum"), record.sum, record.base.sum))
	}
}

func (p *senmlParser) join(a, b string) string {
	start := len(p.names)
	p.names = append(append(p.names, a...), b...)
	return borrow.String(p.names[start:])
}

// plus names a value, and adds its base if it is a number.
func plus(name string, v reading.Value, base float64) reading.Value {
	if v.Name = name; base == 0 || v.Kind != reading.KindNumber {
		return v
	}
	number, _ := strconv.ParseFloat(v.Text, 64) // One out of range gives infinity, which is skipped.
	return reading.Float(name, base+number)
}

func (p *senmlParser) setTime(r *reading.Reading, seconds float64) error {
	const firstAbsolute, outOfRange = 1 << 28, 1 << 40
	// A float of today's seconds holds no finer digits than microseconds.
	micros := int64(math.Round(seconds * 1e6))
	switch {
	case seconds == 0:
	case math.Abs(seconds) > outOfRange:
		return fmt.Errorf("SenML: time %g is not in seconds", seconds)
	case seconds >= firstAbsolute:
		r.Time = time.UnixMicro(micros)
	case p.rd.Arrived.IsZero():
		return fmt.Errorf("SenML: time %g is relative to a time of sending, which is not known here", seconds)
	default:
		r.Stamp(time.UnixMicro(p.rd.Arrived.UnixMicro() + micros))
	}
	return nil
}

func (p *senmlParser) line() int { return p.rd.lineAt(p.group[0].start) }

// keep writes the records as JSON, after the base fields that they need.
func (p *senmlParser) keep(l *Leftover) {
	for i := range p.group {
		record, opening := &p.group[i], l.closing == ""
		if opening {
			l.openList("", "")
			p.kept = senmlBase{}
		}
		if base := record.base; opening || base != p.kept {
			// A long name is not repeated, or the letter could be far larger than the message.
			changed := map[string]any{"bt": base.time, "bv": base.value, "bs": base.sum}
			if opening || base.name != p.kept.name {
				changed["bn"] = base.name
			}
			if base.unit != p.kept.unit {
				changed["bu"] = base.unit
			}
			text, _ := json.Marshal(changed) // The numbers are finite.
			l.addElement(text)
			p.kept = base
		}
		if p.cbor.isCBOR {
			l.addElement(cborRecordAsJSON(record.raw))
		} else {
			l.addElement(record.raw)
		}
	}
}

// cborRecordAsJSON gives a record that cannot be decoded as a string, in base64.
func cborRecordAsJSON(raw []byte) []byte {
	var e jx.Encoder
	e.ObjStart()
	err := (&cborPack{rest: raw}).fields(func(v reading.Value) error {
		if e.FieldStart(v.Name); v.Kind == reading.KindText {
			e.Str(v.Text)
		} else {
			e.RawStr(v.Text)
		}
		return nil
	})
	if e.ObjEnd(); err != nil {
		e.Reset()
		e.Str(base64.StdEncoding.EncodeToString(raw))
	}
	return e.Bytes()
}
