package parse

import (
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/format/table"
)

const (
	// maxLabelColumns is how many columns together may tell series apart, beyond the known tags.
	maxLabelColumns = 3
	// maxSeriesRows is how far a file is searched for its second series: two years of minutes.
	maxSeriesRows = 1 << 20
)

// separateSeries looks for rows that repeat a time, and for columns of labels that tell them apart.
// It uses words that do so throughout, and asks about any others. ahead may be nil.
func (p *plan) separateSeries(options *Options, ahead lookAhead) (changed bool, err error) {
	values := p.with(func(c *column) bool { return c.role <= asText })
	candidates := p.with(func(c *column) bool {
		return c.role == asValue && c.name != "" && 2*len(c.sample) > len(p.sample) && c.isLabels() &&
			!isOneOf(valueNames, c.name) && !strings.HasPrefix(c.name, "values.")
	})
	candidates = slices.DeleteFunc(candidates, func(i int) bool { return i == p.value })
	if p.time == nil || p.influx || p.export != nil || len(values) < 2 || len(candidates) == 0 {
		return false, nil
	}
	rows := p.withLaterSeries(candidates, ahead)
	key := slices.Concat(p.time, p.offset, p.device, p.metric, p.tags, p.tagSet.column)
	kinds := func(columns ...[]int) int { return len(groupRows(rows, slices.Concat(columns...))) }
	groups, distinct := groupRows(rows, key), kinds(key, values)
	if distinct == len(groups) {
		return false, nil
	}
	repeated, largest := 0, 0
	for _, size := range groups {
		repeated, largest = repeated+min(size-1, 1), max(largest, size)
	}
	// Measurements differ between rows too. Numbers pass for labels by their name, or if the same few come at time after time.
	candidates = slices.DeleteFunc(candidates, func(i int) bool {
		return !p.columns[i].isWords() && !isOneOf(seriesNames, p.columns[i].name) && (kinds([]int{i}) > largest || repeated < max(2, min(few, len(groups)/2)))
	})
	var labels []int
	told := len(groups)
	for len(labels) < min(maxLabelColumns, len(values)-1) {
		best := -1
		for _, i := range candidates {
			if n := kinds(key, labels, []int{i}); n > told || n == told && best >= 0 && !p.columns[best].isWords() {
				best, told = i, n
			}
		}
		if best < 0 {
			break
		}
		labels = append(labels, best)
	}
	// A tenth may stay untold, as rows of an hour that repeats do.
	if 10*(distinct-told) > distinct-len(groups) {
		return false, nil
	}
	if 2*repeated > len(groups) && !slices.ContainsFunc(labels, func(i int) bool { return !p.columns[i].isWords() }) {
		p.useLabels(labels)
		return true, nil
	}
	if options.TagFields != nil {
		return false, nil
	}
	return false, stopf(`rows repeat a time and differ in %s. If they are several series, give --tag-fields %[1]s, and otherwise --tag-fields ""`, p.flagValue(labels))
}

func (p *plan) useLabels(labels []int) {
	if value := p.best("value val", nil); value >= 0 && p.metric == nil {
		p.value, p.metric, labels = value, p.label(labels[0]), labels[1:]
	}
	for _, i := range labels {
		p.columns[i].role, p.tags = asTag, append(p.tags, i)
	}
}

// groupRows counts the rows that agree in the given columns.
func groupRows(rows []table.Row, columns []int) map[string]int {
	groups := map[string]int{}
	for _, row := range rows {
		var key []byte
		for _, i := range columns {
			key = append(append(key, row.Cell(i)...), 0)
		}
		groups[string(key)]++
	}
	return groups
}

// withLaterSeries returns the sample, and as many rows again from where a column that is constant
// in it first changes. In a file that is sorted by series, those repeat the times of the sample.
func (p *plan) withLaterSeries(candidates []int, ahead lookAhead) []table.Row {
	rows := slices.Clone(p.sample)
	constant := slices.DeleteFunc(slices.Clone(candidates), func(i int) bool { return p.columns[i].kinds() > 1 })
	if ahead == nil || len(constant) == 0 {
		return rows
	}
	seen, wanted := 0, 0
	// Reading the file itself meets any error again, and reports it with its line.
	_ = ahead(func(row table.Row, live bool) bool {
		before := len(constant)
		constant = slices.DeleteFunc(constant, func(i int) bool { return row.Cell(i) != "" && row.Cell(i) != p.columns[i].sample[0] })
		if len(constant) < before && len(rows) <= maxLabelColumns*len(p.sample) {
			wanted = len(p.sample)
		}
		if wanted > 0 {
			rows, wanted = append(rows, row.Clone()), wanted-1
		}
		seen++
		return !live && (wanted > 0 || len(constant) > 0 && seen < maxSeriesRows)
	})
	return rows
}
