// Package letterpart labels the records of a dead letter that is too large for one.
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

// Label identifies a letter that has several parts.
type Label struct {
	ID string
	// Size is the length of the whole payload.
	Size int
}

// NewLabel returns a label that no other letter has.
func NewLabel(size int) Label { return Label{rand.Text(), size} }

// First returns the reason to give the first part.
func (l Label) First(reason string) string {
	return fmt.Sprintf("[letter %s of %d bytes] %s", l.ID, l.Size, reason)
}

// Continuation returns the reason to give the other parts.
func (l Label) Continuation() string { return "[letter " + l.ID + " continued]" }

// Cut undoes [Label.First]. The label of a letter in one part is zero.
func Cut(labelled string) (l Label, reason string) {
	match := firstPart.FindStringSubmatch(labelled)
	if match == nil {
		return l, labelled
	}
	size, _ := strconv.Atoi(match[2]) // Too many digits give a size that no payload has.
	return Label{match[1], size}, labelled[len(match[0]):]
}
