package reading

import (
	"bytes"
	"strconv"
	"time"

	"github.com/go-faster/jx"
)

// Headers that a record may carry.
const (
	// HeaderVersion is the record format. A record without it is version 1.
	HeaderVersion = "saltline-version"
	// HeaderError marks a payload that the gateway could neither read nor
	// refuse. It holds the reason, and the record becomes a dead letter.
	HeaderError = "saltline-error"
	// HeaderSource says where such a payload came from, such as its MQTT topic.
	HeaderSource = "saltline-source"
)

// Version is the record format that this package reads and writes.
const Version = 1

// AppendKey appends a record's key: device|unix nanoseconds|salt. Salt 0 means not salted.
func AppendKey(dst []byte, device string, t time.Time, salt int) []byte {
	dst = append(append(dst, device...), '|')
	dst = append(strconv.AppendInt(dst, t.UnixNano(), 10), '|')
	return strconv.AppendInt(dst, int64(salt), 10)
}

// ParseKey gives the device and salt of a key that [AppendKey] made. It splits
// from the right, since a device id may hold "|". The device borrows from key.
func ParseKey(key []byte) (device []byte, salt int, ok bool) {
	saltAt := bytes.LastIndexByte(key, '|')
	timeAt := bytes.LastIndexByte(key[:max(saltAt, 0)], '|')
	if timeAt < 0 {
		return nil, 0, false
	}
	salt, err := strconv.Atoi(borrow(key[saltAt+1:]))
	if err != nil || salt < 0 {
		return nil, 0, false
	}
	return key[:timeAt], salt, true
}

// AppendJSON appends the record value of a reading that passed [Rules.Check].
func (r *Reading) AppendJSON(dst []byte) []byte {
	w := jx.Writer{Buf: append(dst, `{"device":`...)}
	w.Str(r.Device)
	w.Buf = append(w.Buf, `,"ts":`...)
	w.Buf = appendTime(w.Buf, r.Time)
	w.Buf = append(w.Buf, `,"values":{`...)
	for i := range r.Values {
		v := &r.Values[i]
		if i > 0 {
			w.Buf = append(w.Buf, ',')
		}
		w.Str(v.Name)
		w.Buf = append(w.Buf, ':')
		if v.Kind == KindText {
			w.Str(v.Text)
		} else {
			w.Buf = append(w.Buf, v.Text...)
		}
	}
	w.Buf = append(w.Buf, '}')
	if len(r.Tags) > 0 {
		w.Buf = r.AppendTags(append(w.Buf, `,"tags":`...))
	}
	return append(w.Buf, '}')
}

func appendTime(dst []byte, t time.Time) []byte {
	// Before March 1973, nanoseconds have so few digits that they would read as a larger unit.
	const firstUnambiguous = 1e17
	if nanos := t.UnixNano(); nanos >= firstUnambiguous {
		return strconv.AppendInt(dst, nanos, 10)
	}
	return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

// AppendTags appends the tags as a JSON object. After [Rules.Check], equal tags give equal bytes.
func (r *Reading) AppendTags(dst []byte) []byte {
	w := jx.Writer{Buf: append(dst, '{')}
	for i, tag := range r.Tags {
		if i > 0 {
			w.Buf = append(w.Buf, ',')
		}
		w.Str(tag.Name)
		w.Buf = append(w.Buf, ':')
		w.Str(tag.Value)
	}
	return append(w.Buf, '}')
}
