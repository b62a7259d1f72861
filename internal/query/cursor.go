package query

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
)

// position is a row's place in a result. Two rows have the same one only if they
// are alike in every column, so their order does not matter.
type position struct {
	Device, Metric string
	// Time is in Unix nanoseconds, or else the number of a step.
	Time int64
	// Series is a hash of the tags, and Content of the values and texts.
	Series, Content uint64
}

func (a position) compare(b position) int {
	return cmp.Or(cmp.Compare(a.Device, b.Device), cmp.Compare(a.Metric, b.Metric),
		cmp.Compare(a.Time, b.Time), cmp.Compare(a.Series, b.Series), cmp.Compare(a.Content, b.Content))
}

// cursor says where a page starts. It names a row rather than counting rows, so
// readings that arrive between two pages cannot push others out or repeat them.
type cursor struct {
	Subject uint32
	// Start, End and Now are the first page's, as a relative time would move.
	Start, End, Now int64
	// WideMetrics are the first page's too, so that all pages have the same columns. WideTexts are those that hold text.
	WideMetrics, WideTexts []string `json:",omitempty"`
	After                  position
	// Seen is how many rows at that position were given already.
	Seen uint32
}

// subject ties a cursor to its question.
func (r Request) subject() uint32 {
	r.From, r.To, r.Limit, r.Cursor, r.Within = "", "", 0, "", Scope{}
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%#v", r))
}

func (c cursor) encode() string {
	text, _ := json.Marshal(c) // It holds only numbers and strings.
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseCursor(text string, r Request) (c cursor, err error) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(data, &c) != nil || c.Subject != r.subject() || !r.Wide && c.WideMetrics != nil ||
		c.Start < earliest.UnixNano() || c.End > farthest.UnixNano() || len(c.WideMetrics) > maxWideMetrics {
		return cursor{}, badRequest("cursor: give the page's \"next\" unchanged, with the same other parameters")
	}
	return c, nil
}

// pageBytes ends a page early if its rows hold long texts or many columns.
const pageBytes = 2 << 20

// pager fills a page with the rows that come after a cursor.
type pager struct {
	page       Page
	limit      int
	from, next cursor
	size       int
}

func newPager(p plan) *pager {
	return &pager{page: Page{Rows: []Row{}}, limit: p.Limit, from: p.cursor, next: p.cursor}
}

// add takes rows in order of position, and reports whether it wants more.
func (g *pager) add(at position, row Row) bool {
	switch order := at.compare(g.from.After); {
	case order < 0:
		return true
	case order == 0 && g.from.Seen > 0:
		g.from.Seen--
		return true
	case len(g.page.Rows) == g.limit || g.size > pageBytes:
		g.page.Next = g.next.encode()
		return false
	}
	g.page.Rows = append(g.page.Rows, row)
	if at != g.next.After {
		g.next.After, g.next.Seen = at, 0
	}
	g.next.Seen++
	g.size += textBytes(row)
	return true
}

func (g *pager) isFull() bool { return g.page.Next != "" }
