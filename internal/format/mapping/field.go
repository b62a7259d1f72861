package mapping

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/saltline/saltline/internal/support/borrow"
)

// index holds the members of a message, which spares it a parse for each field looked up.
type index struct {
	message []byte // nil if it has too many members
	members []member
}

type member struct {
	key string
	raw []byte
}

// maxIndexed bounds the index's memory. A message with more members is searched instead.
const maxIndexed = 256

// indexMembers validates a JSON object and makes it the indexed message.
func (rd *Reader) indexMembers(message []byte) error {
	d, x := &rd.json, &rd.index
	x.message, x.members = nil, x.members[:0]
	d.ResetBytes(message)
	members, err := d.ObjIter()
	for err == nil && members.Next() {
		m := member{key: borrow.String(members.Key())}
		if m.raw, err = d.Raw(); len(x.members) < maxIndexed {
			x.members = append(x.members, m)
		}
	}
	if err = cmp.Or(err, members.Err()); err != nil {
		return err
	}
	if !isEnd(d.Skip()) {
		return errors.New("text follows the object")
	}
	if len(x.members) < maxIndexed {
		x.message = message
	}
	return nil
}

// holds reports whether data is the indexed message itself.
func (x *index) holds(data []byte) bool {
	return len(data) > 0 && len(data) == len(x.message) && &data[0] == &x.message[0]
}

// descend returns the member that path starts with, or nil, and the rest of path.
func (x *index) descend(path string) (raw []byte, rest string) {
	for _, m := range x.members {
		if rest, found := within(path, m.key); found && rest != path {
			return bytes.TrimSpace(m.raw), rest
		}
	}
	return nil, ""
}

// field returns the JSON of a field of message or, failing that, of the envelope
// that the message came in. It is nil if the field is missing, null or "".
func (rd *Reader) field(message []byte, path string) []byte {
	raw := rd.find(message, path)
	if raw == nil && rd.envelope != nil {
		// Searching the envelope anew for each of its elements would be quadratic.
		var known bool
		if raw, known = rd.envelopeFields[path]; !known {
			raw = rd.find(rd.envelope, path)
			rd.envelopeFields[path] = raw
		}
	}
	if string(raw) == "null" || string(raw) == `""` {
		return nil
	}
	return raw
}

// label returns a string, number or boolean field as it is spelled, or "".
func (rd *Reader) label(message []byte, path string) string {
	raw := rd.field(message, path)
	if raw == nil || raw[0] == '{' || raw[0] == '[' {
		return ""
	}
	if raw[0] == '"' {
		rd.json.ResetBytes(raw)
		raw, _ = rd.json.StrBytes() // The message has been validated.
	}
	return borrow.String(raw)
}

// find returns the JSON at a dotted path, or nil. A key may hold dots itself.
func (rd *Reader) find(data []byte, path string) []byte {
	if rd.index.holds(data) {
		data, path = rd.index.descend(path)
	}
	if data == nil || path == "" {
		return data
	}
	rd.json.ResetBytes(data)
	for path != "" {
		var found bool
		if path, found = rd.descend(path); !found {
			return nil
		}
	}
	raw, _ := rd.json.Raw() // The message has been validated.
	return bytes.TrimSpace(raw)
}

// descend moves the decoder to the member that path starts with, and returns the rest of path.
func (rd *Reader) descend(path string) (rest string, found bool) {
	d := &rd.json
	if d.Next() == jx.Array {
		elements, err := d.ArrIter()
		for i := 0; err == nil && elements.Next(); i++ {
			if rest, found = within(path, strconv.Itoa(i)); found {
				return rest, true
			}
			err = d.Skip()
		}
	} else if d.Next() == jx.Object {
		members, err := d.ObjIter()
		for err == nil && members.Next() {
			if rest, found = within(path, borrow.String(members.Key())); found && rest != path {
				return rest, true
			}
			err = d.Skip()
		}
	}
	return "", false
}

// within reports whether path is parent or lies under it, and what follows
// parent. Everything lies under "".
func within(path, parent string) (rest string, ok bool) {
	switch end := len(parent); {
	case end == 0:
		return path, true
	case len(path) < end, len(path) > end && path[end] != '.', path[:end] != parent:
		return path, false
	default:
		return path[min(end+1, len(path)):], true
	}
}
