package table

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/saltline/saltline/internal/format/textstream"
)

const (
	// SampleRows bounds the rows from which a layout is told.
	SampleRows = 500
	// headerUnitsAndRow is the fewest lines for which a slow pipe is waited.
	headerUnitsAndRow = 3
	// delimiters are tried in this order; the first wins a tie. Spaces, of which a run counts
	// as one, are tried only if nothing else splits the header, or there is none.
	delimiters = ",;\t| "
	// recognised is added to the score of a delimiter that gives a known header, and outweighs any width.
	recognised = 1 << 30
)

// ErrEmpty means that the text has no rows at all.
var ErrEmpty = errors.New("the file is empty")

// sepLine is the first line with which a file tells Excel its delimiter.
var sepLine = regexp.MustCompile(`^"?(?i:sep)=([[:punct:]\t])"?[,;\s]*[\r\n]`)

// Layout is the shape of a table.
type Layout struct {
	Delimiter byte
	Header    Row
	// Above holds the rows before the header: titles, export details, annotations.
	Above []Row
}

// Hints guide Open.
type Hints struct {
	// Delimiter is found from the text if it is 0.
	Delimiter byte
	// Names stand in for the header of a table that has none.
	Names []string
	// FindHeader returns the index of the header among the first rows, or -1 if it recognises
	// none. It is asked once for each delimiter tried. Without an answer, the header is the
	// first row that is about as wide as the table.
	FindHeader func(rows []Row) int
}

// Open finds the layout of the table in text, and returns a Scanner that stands after its header.
func Open(text *textstream.Stream, hints Hints) (*Scanner, Layout, error) {
	head, whole, err := text.Head(headerUnitsAndRow)
	if err != nil {
		return nil, Layout{}, err
	}
	candidates := delimiters
	if hints.Delimiter != 0 {
		candidates = string(hints.Delimiter)
	} else if match := sepLine.FindSubmatch(head); match != nil {
		candidates = string(match[1])
	}

	var best Layout
	bestScore := -1
	for _, delimiter := range []byte(candidates) {
		if delimiter == ' ' && bestScore >= 0 && len(best.Header.Cells) > 1 && hints.Names == nil {
			break
		}
		layout, score := try(head, whole, delimiter, hints)
		if score > bestScore || score == bestScore && layout.Header.Line < best.Header.Line {
			best, bestScore = layout, score
		}
	}
	if bestScore < 0 {
		return nil, Layout{}, ErrEmpty
	}
	scanner := NewScanner(text, best.Delimiter)
	for text.Line() <= best.Header.Line {
		if _, err := scanner.Next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, ErrQuote) {
			return nil, Layout{}, err
		}
	}
	return scanner, best, nil
}

// try reads head with one delimiter. The score is the number of columns that have both a name
// and cells, so that commas inside names or numbers alone count for nothing.
func try(head []byte, whole bool, delimiter byte, hints Hints) (layout Layout, score int) {
	rows := sample(head, whole, delimiter)
	if len(rows) == 0 {
		return Layout{}, -1
	}
	header := -1
	if hints.Names != nil {
		rows, header = slices.Insert(rows, 0, Row{Cells: hints.Names}), 0
	} else if hints.FindHeader != nil {
		header = hints.FindHeader(rows)
	}
	if header >= 0 {
		score = recognised
	} else {
		header = firstWideRow(rows)
	}
	layout = Layout{Delimiter: delimiter, Header: rows[header], Above: rows[:header]}
	body := rows[header:]
	if hints.Names != nil {
		body = rows[1:]
	}
	return layout, score + min(layout.Header.Filled(), median(body, func(r Row) int { return len(r.Cells) }))
}

// Sample returns the next rows without consuming them. Their lines count from the first.
func (s *Scanner) Sample() ([]Row, error) {
	head, whole, err := s.text.Head(1)
	return sample(head, whole, s.delimiter), err
}

func sample(head []byte, whole bool, delimiter byte) []Row {
	var rows []Row
	scanner := NewScanner(textstream.FromBytes(head), delimiter)
	for len(rows) < SampleRows {
		row, err := scanner.Next()
		if errors.Is(err, ErrQuote) {
			continue
		}
		if err != nil || row.Unended && !whole {
			break
		}
		if row.Line > 1 || !sepLine.Match(head) {
			rows = append(rows, row.Clone())
		}
	}
	return rows
}

func firstWideRow(rows []Row) int {
	usual := median(rows, Row.Filled)
	return slices.IndexFunc(rows, func(r Row) bool { return r.Filled() >= usual })
}

func median(rows []Row, measure func(Row) int) int {
	sizes := make([]int, len(rows))
	for i, row := range rows {
		sizes[i] = measure(row)
	}
	slices.Sort(sizes)
	return sizes[len(sizes)/2]
}

// Fold reduces a column name to its lower-case letters and digits, so that "Device ID",
// "device_id" and "deviceId" compare equal.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// Find returns the index of a name: spelled exactly so, or else equal after Fold, or else -1.
func Find(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	folded := Fold(name)
	return slices.IndexFunc(names, func(n string) bool { return folded != "" && Fold(n) == folded })
}
