package query

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// position is a row's place in a result. Two rows have the same one only if they
// are alike in every column, so their order does not matter.
type position struct {
	// Name is the metric, or the device in a list of devices.
	Name string
	ordinals
}

type ordinals struct {
	Time int64
	// Series is a hash of the tags, and Content of the value and the text.
	Series, Content uint64
}

// cursor says where a page starts. It names a row rather than counting rows, so
// readings that arrive between two pages cannot push others out or repeat them.
type cursor struct {
	// Start and End are the first page's bounds, which a relative time would move.
	Start, End int64
	after      position
	// seen is how many rows at that position were given already.
	seen uint64
}

// cursorHead is the fixed part of an encoded cursor. The name follows it.
type cursorHead struct {
	Subject    uint32
	Start, End int64
	After      ordinals
	Seen       uint64
}

// subject ties a cursor to its question, and to this layout of a cursor.
func (r Request) subject() uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "1 %q %q %q %q %q", r.Kind, r.Device, r.Metric, r.Search, r.Step))
}

// pass moves the cursor past a row.
func (c *cursor) pass(row position) {
	if row != c.after {
		c.after, c.seen = row, 0
	}
	c.seen++
}

func (c cursor) encode(subject uint32) string {
	head, _ := binary.Append(nil, binary.BigEndian, cursorHead{subject, c.Start, c.End, c.after.ordinals, c.seen}) // It has a fixed size.
	return base64.RawURLEncoding.EncodeToString(append(head, c.after.Name...))
}

func parseCursor(text string, subject uint32) (cursor, error) {
	var head cursorHead
	data, textErr := base64.RawURLEncoding.DecodeString(text)
	n, headErr := binary.Decode(data, binary.BigEndian, &head)
	if textErr != nil || headErr != nil || head.Subject != subject || head.Seen > 1<<62 {
		return cursor{}, badRequest("cursor: give the page's \"next\" unchanged, with the same other parameters")
	}
	return cursor{head.Start, head.End, position{string(data[n:]), head.After}, head.Seen}, nil
}
