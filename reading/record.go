package reading

import (
	"bytes"
	"strconv"
	"time"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/internal/support/borrow"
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
	// HeaderRepeat holds how many equal readings came before this one in its message, if any did, or else [Keep].
	HeaderRepeat = "saltline-repeat"
	// HeaderReplace holds "true" for [Reading.Replace].
	HeaderReplace = "saltline-replace"
)

const (
	// Keep is what [HeaderRepeat] holds for [Reading.Keep].
	Keep = "keep"
	// KeepRepeat is the number of repeats from which on they are no longer counted, and all are kept.
	KeepRepeat = 1<<15 - 1
)

// Version is the record format that this package reads and writes.
const Version = 1

// KeyAsText is the member of a JSON reading that names the strings which are text although they
// spell numbers. Each name maps to null, which a decoder that does not know the member skips.
const KeyAsText = "as_text"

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
	salt, err := strconv.Atoi(borrow.String(key[saltAt+1:]))
	if err != nil || salt < 0 {
		return nil, 0, false
	}
	return key[:timeAt], salt, true
}

// AppendJSON appends the record value of a reading that passed [Rules.Check].
func (r *Reading) AppendJSON(dst []byte) []byte {
	var digits [20]byte
	return r.appendJSON(dst, strconv.AppendInt(digits[:0], r.Time.UnixNano(), 10))
}

// AppendRecord is [AppendKey] and then [Reading.AppendJSON], but spells the time only once.
// The key ends, and the value starts, at record[keyEnd].
func (r *Reading) AppendRecord(dst []byte, salt int) (record []byte, keyEnd int) {
	key := AppendKey(dst, r.Device, r.Time, salt)
	return r.appendJSON(key, key[len(dst)+len(r.Device)+1:bytes.LastIndexByte(key, '|')]), len(key)
}

// appendJSON is given the digits of the reading's time in nanoseconds.
func (r *Reading) appendJSON(dst, nanos []byte) []byte {
	dst = append(dst, `{"device":`...)
	dst = appendString(dst, r.Device)
	dst = append(dst, `,"ts":`...)
	dst = appendTime(dst, r.Time, nanos)
	dst = append(dst, `,"values":{`...)
	declare := false
	for i := range r.Values {
		v := &r.Values[i]
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendString(dst, v.Name)
		dst = append(dst, ':')
		if v.IsString() {
			dst = appendString(dst, v.Text)
			declare = declare || v.needsDeclaring()
		} else {
			dst = append(dst, v.Text...)
		}
	}
	dst = append(dst, '}')
	if len(r.Tags) > 0 {
		dst = r.AppendTags(append(dst, `,"tags":`...))
	}
	if declare {
		dst = r.appendAsText(dst)
	}
	return append(dst, '}')
}

// needsDeclaring reports whether v is text that a decoder would take for a number.
func (v Value) needsDeclaring() bool { return v.Kind == KindText && kindOfString(v.Text) != KindText }

func (r *Reading) appendAsText(dst []byte) []byte {
	dst = append(dst, `,"`+KeyAsText+`":{`...)
	for _, v := range r.Values {
		if v.needsDeclaring() {
			dst = append(appendString(dst, v.Name), ":null,"...)
		}
	}
	dst[len(dst)-1] = '}'
	return dst
}

// appendString turns to jx only for text that needs escaping, since a
// jx.Writer is always allocated.
func appendString(dst []byte, s string) []byte {
	if needsEscaping(s) {
		w := jx.Writer{Buf: dst}
		w.Str(s)
		return w.Buf
	}
	return append(append(append(dst, '"'), s...), '"')
}

// escaped is 1 for the bytes that JSON escapes. Looking them up, with no branch, takes half as long as comparing.
var escaped = func() (table [256]byte) {
	for c := range table {
		if c < ' ' || c == '"' || c == '\\' {
			table[c] = 1
		}
	}
	return table
}()

func needsEscaping(s string) bool {
	var found byte
	for i := range len(s) {
		found |= escaped[s[i]]
	}
	return found != 0
}

func appendTime(dst []byte, t time.Time, nanos []byte) []byte {
	// Before March 1973, nanoseconds have so few digits that they would read as a larger unit.
	const firstUnambiguous = 1e17
	if t.UnixNano() >= firstUnambiguous {
		return append(dst, nanos...)
	}
	return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

// AppendTags appends the tags as a JSON object. After [Rules.Check], equal tags give equal bytes.
func (r *Reading) AppendTags(dst []byte) []byte {
	dst = append(dst, '{')
	for i, tag := range r.Tags {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendString(dst, tag.Name)
		dst = append(dst, ':')
		dst = appendString(dst, tag.Value)
	}
	return append(dst, '}')
}
