package parse

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/support/notation"
)

// role is what a column is for.
type role uint8

const (
	asValue role = iota
	asText       // a value that is never read as a number
	asTag
	asLabel // part of the time, the device or the metric's name
	asNothing
)

// column is a column of a table or a field of JSON records.
type column struct {
	name     string
	role     role
	declared table.Type
	sample   []string // its first cells that are not empty
}

// mostly reports whether over half of the sampled cells are such.
func (c *column) mostly(such func(string) bool) bool {
	count := 0
	for _, cell := range c.sample {
		if such(cell) {
			count++
		}
	}
	return 2*count > len(c.sample)
}

func isNumber(cell string) bool {
	marks, _ := notation.MarksOf(cell)
	return marks != 0
}

// isWords reports whether the sample has text and not one number.
func (c *column) isWords() bool {
	return (c.declared == table.Text || !slices.ContainsFunc(c.sample, isNumber) && !c.mostly(isQuantity)) &&
		slices.ContainsFunc(c.sample, func(cell string) bool { return !notation.Missing(cell) })
}

var (
	qualityName = regexp.MustCompile(`(?i)quali|status|condition|flag|valid|approv|comment|remark|\bq[ac]\b|^notes?$`)
	qualityWord = regexp.MustCompile(`(?i)^(?:good|bad|ok|stale|suspect|uncertain|questionable|(?:in)?valid|estimated|actual)\b`)
)

// isQuality reports whether the column judges each value, as opposed to saying whose it is.
func (c *column) isQuality() bool {
	return qualityName.MatchString(c.name) || c.mostly(qualityWord.MatchString)
}

// isLabels reports whether the column could tell series apart.
func (c *column) isLabels() bool {
	return len(c.sample) > 0 && c.kinds() <= max(few, len(c.sample)/2) && c.declared != table.JSON &&
		timeRank(c.name) == noRank && !c.mostly(isDate) && (!c.mostly(isTimeOfDay) || c.mostly(isNumber)) && !c.isQuality()
}

// few is how many different cells a sample may have and still be labels for certain.
const few = 20

// kinds returns the number of different cells in the sample.
func (c *column) kinds() int { return len(slices.Compact(slices.Sorted(slices.Values(c.sample)))) }

// hasFractions reports whether the sample has numbers that are not whole, as no id is.
func (c *column) hasFractions() bool {
	return slices.ContainsFunc(c.sample, func(cell string) bool { return isNumber(cell) && strings.ContainsAny(cell, ".,") })
}

// counts reports whether the sample is whole numbers that only go up, as row numbers do.
func (c *column) counts() bool {
	last := int64(-1)
	for _, cell := range c.sample {
		n, err := strconv.ParseInt(cell, 10, 64)
		if err != nil || n <= last {
			return false
		}
		last = n
	}
	return len(c.sample) > 1
}
