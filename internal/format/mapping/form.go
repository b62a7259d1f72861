package mapping

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

var formFormat = &format{
	name:       "form",
	recognizes: isForm,
	newParser: func(rd *Reader) parser {
		return &formParser{rd: rd, deviceKeys: append(reading.DeviceKeys(), "ID", "MAC"), timeKeys: append(reading.TimeKeys(), "dateutc")}
	},
}

// isForm looks for a plain name before the first equals sign. Line protocol has a comma or a space there.
func isForm(head []byte) bool {
	if !isText(head) {
		return false
	}
	end := bytes.IndexAny(head, "=, \n\"<")
	return end > 0 && head[end] == '='
}

// formParser reads URL-encoded forms, one on each line, as weather stations post them:
//
//	PASSKEY=0A1B&dateutc=2026-03-20+10:00:00&tempf=40.5
type formParser struct {
	rd                   *Reader
	deviceKeys, timeKeys []string

	rest, form string
	number     int // of the line
	passKey    string
}

func (p *formParser) start(body []byte) {
	p.rest, p.number = strings.TrimPrefix(borrow.String(body), byteOrderMark), 0
}

func (p *formParser) next() (*reading.Reading, error) {
	for p.form, p.passKey = "", ""; p.form == ""; p.number++ {
		if p.rest == "" {
			return nil, io.EOF
		}
		p.form, p.rest, _ = strings.Cut(p.rest, "\n")
		p.form = strings.Trim(p.form, " \t\r\x00")
	}
	r := &p.rd.reading
	r.Reset()
	var first error // The fields after it are still read, as one of them may name the station.
	for field := range strings.SplitSeq(p.form, "&") {
		first = cmp.Or(first, p.addField(r, field))
	}
	r.Device = cmp.Or(r.Device, p.rd.route.Device)
	if r.Device == "" && p.rd.route.shape.device == nil {
		r.Device = p.station()
	}
	return r, first
}

var errNoValue = errors.New("a field has no =: a form looks like ID=roof&tempf=40.5")

func (p *formParser) addField(r *reading.Reading, field string) error {
	rawKey, rawValue, found := strings.Cut(field, "=")
	key, keyErr := url.QueryUnescape(rawKey)
	value, valueErr := url.QueryUnescape(rawValue)
	var err error
	switch {
	case field == "":
	case isSecret(rawKey):
		if strings.EqualFold(rawKey, "PASSKEY") {
			p.passKey = rawValue
		}
	case !found:
		return errNoValue
	case keyErr != nil || valueErr != nil:
		return fmt.Errorf("field %.64q has a %% that two hex digits do not follow: write it as %%25", rawKey)
	case value == "" || value == "--": // A station's sensor that gave nothing.
		r.Skipped++
	case r.Device == "" && slices.Contains(p.deviceKeys, key):
		r.Device = value
	case r.Time.IsZero() && slices.Contains(p.timeKeys, key):
		if key != "dateutc" {
			r.Time, err = p.rd.route.mapping.parseTime(value)
		} else {
			r.Time, err = parseDateUTC(value)
		}
	case len(r.Values) <= p.rd.Rules.MaxValues: // One too many lets Rules.Check refuse it.
		r.Values = append(r.Values, formValue(key, value))
	}
	return err
}

func parseDateUTC(text string) (time.Time, error) {
	if t, _ := time.Parse(time.DateTime, text); !t.IsZero() || text == "now" {
		return t, nil
	}
	return reading.ParseTime(text, nil)
}

// formValue takes "05.2" and "+3" for numbers, as firmware pads them, but "007" for an id.
func formValue(name, text string) reading.Value {
	isID := len(text) > 1 && text[0] == '0' && !strings.Contains(text, ".")
	if number, ok := reading.ParseNumber(name, strings.TrimSpace(text)); ok && !isID {
		return number
	}
	return reading.Text(name, text)
}

func isSecret(key string) bool {
	return strings.EqualFold(key, "PASSKEY") || strings.EqualFold(key, "PASSWORD")
}

// station names a sender that is known only by its pass key, without giving the key away.
func (p *formParser) station() string {
	if p.passKey == "" {
		return ""
	}
	const digestBytes = 5 // Among 10,000 stations, two share a name with a chance of 1 in 20,000.
	digest := sha256.Sum256([]byte(p.passKey))
	return "station-" + hex.EncodeToString(digest[:digestBytes])
}

func (p *formParser) line() int { return p.number }

// keep leaves out the secrets, and names the station in their place if they named it.
func (p *formParser) keep(l *Leftover) {
	fields := strings.Split(p.form, "&")
	fields = slices.DeleteFunc(fields, func(field string) bool {
		key, _, _ := strings.Cut(field, "=")
		return isSecret(key)
	})
	if station := p.station(); station != "" && station == p.rd.reading.Device {
		fields = append(fields, "ID="+station)
	}
	l.addLine(strings.Join(fields, "&"))
	l.redacted = true
}
