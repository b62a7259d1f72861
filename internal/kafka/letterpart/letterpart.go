// Package letterpart marks the records of a dead letter that is too large for one.
//
// The parts follow each other on one partition, and ingest stores each like any dead letter.
// Their reasons tell them apart:
//
//	[letter 7KQ2ZV4XW3MA of 2500000 bytes] invalid JSON
//	[letter 7KQ2ZV4XW3MA continued]
package letterpart

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
)

// ContinuationPattern matches the reason of every part but the first.
const ContinuationPattern = `^\[letter \w+ continued\]$`

var firstPart = regexp.MustCompile(`^\[letter (\w+) of (\d+) bytes\] `)

// Mark identifies a letter that has several parts.
type Mark struct {
	ID string
	// Size is the length of the whole payload.
	Size int
}

// NewMark returns a mark that no other letter has.
func NewMark(size int) Mark { return Mark{rand.Text(), size} }

// First returns the reason to give the first part.
func (m Mark) First(reason string) string {
	return fmt.Sprintf("[letter %s of %d bytes] %s", m.ID, m.Size, reason)
}

// Continuation returns the reason to give the other parts.
func (m Mark) Continuation() string { return "[letter " + m.ID + " continued]" }

// Cut undoes [Mark.First]. The mark of a letter in one part is zero.
func Cut(marked string) (m Mark, reason string) {
	match := firstPart.FindStringSubmatch(marked)
	if match == nil {
		return m, marked
	}
	size, _ := strconv.Atoi(match[2]) // Too many digits give a size that no payload has.
	return Mark{match[1], size}, marked[len(match[0]):]
}
