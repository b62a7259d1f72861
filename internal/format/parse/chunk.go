package parse

import (
	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// A chunk is full at either of these. That is a few milliseconds of work, next to which handing
// it to another goroutine costs nothing.
const chunkFragments, chunkBytes = 8192, 1 << 20

// Fragment is a part of a file, valid until the next. Text that means the same wherever it stands is
// left for a [Chunk] to parse. A row of a table is parsed already, since its date order, decimal
// mark and header depend on the rows before it.
type Fragment struct {
	// row is finished if there is no text, and otherwise says where the text starts.
	row  Row
	text []byte
	// tags go on each reading in the text. They never change.
	tags []reading.Tag
}

// fragmentParser yields the rows in the text of a fragment, and returns false once yield has. It
// serves one goroutine.
type fragmentParser func(fragment *Fragment, yield func(Row) bool) bool

// Chunk is a run of fragments in memory of its own. Its rows can be had on any one goroutine, while
// the Reader goes on and other chunks are parsed.
type Chunk struct {
	parse     fragmentParser
	fragments []Fragment

	// The fragments point into these. One that grows leaves its old memory as it was.
	text     []byte
	readings []reading.Reading
	values   []reading.Value
	tags     []reading.Tag
}

// NewChunk returns an empty chunk for the fragments of reader.
func NewChunk(reader Reader) *Chunk { return &Chunk{parse: reader.newParser()} }

// Add copies a fragment into the chunk.
func (c *Chunk) Add(fragment Fragment) {
	switch {
	case fragment.text != nil:
		c.text = append(c.text, fragment.text...)
		fragment.text = tail(c.text, len(fragment.text))
	case fragment.row.Err == nil:
		fragment.row.Reading = c.keepReading(fragment.row.Reading)
	default:
		fragment.row.Reading = nil
	}
	c.fragments = append(c.fragments, fragment)
}

func (c *Chunk) keepReading(r *reading.Reading) *reading.Reading {
	c.values = append(c.values, r.Values...)
	for values, i := tail(c.values, len(r.Values)), 0; i < len(values); i++ {
		values[i].Name, values[i].Text = c.keep(values[i].Name), c.keep(values[i].Text)
	}
	for _, tag := range r.Tags {
		c.tags = append(c.tags, reading.Tag{Name: c.keep(tag.Name), Value: c.keep(tag.Value)})
	}
	c.readings = append(c.readings, *r)
	own := &c.readings[len(c.readings)-1]
	own.Device, own.Values, own.Tags = c.keep(r.Device), tail(c.values, len(r.Values)), tail(c.tags, len(r.Tags))
	return own
}

func (c *Chunk) keep(s string) string {
	c.text = append(c.text, s...)
	return borrow.String(tail(c.text, len(s)))
}

// tail returns the last n elements, with no room to append over what comes after them.
func tail[T any](all []T, n int) []T { return all[len(all)-n : len(all) : len(all)] }

// Empty reports whether nothing has been added.
func (c *Chunk) Empty() bool { return len(c.fragments) == 0 }

// Full reports whether the chunk should take no more.
func (c *Chunk) Full() bool { return len(c.fragments) >= chunkFragments || len(c.text) >= chunkBytes }

// Drain yields the rows in order until yield returns false, and leaves the chunk empty.
func (c *Chunk) Drain(yield func(Row) bool) {
	for i, more := 0, true; more && i < len(c.fragments); i++ {
		if fragment := &c.fragments[i]; fragment.text == nil {
			more = yield(fragment.row)
		} else {
			more = c.parse(fragment, yield)
		}
	}
	c.fragments, c.text, c.readings, c.values, c.tags = c.fragments[:0], c.text[:0], c.readings[:0], c.values[:0], c.tags[:0]
}
