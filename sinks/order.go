package sinks

import (
	"cmp"
	"slices"
	"sync"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/support/borrow"
)

// sortedRows are a batch's readings in order of device and then time. Their
// device, tags and shape are ranks. Their values stay in the segments.
type sortedRows struct {
	entries  []entry
	segments []*segment

	devices, tags, shapes ranking
}

// sortByDevice is a counting sort on the devices' ranks.
func (w *workspace) sortByDevice() *sortedRows {
	segments := w.segments
	rankAll := func(pick func(*segment) *dictionary) ranking {
		dictionaries := make([]*dictionary, len(segments))
		for i, s := range segments {
			dictionaries[i] = pick(s)
		}
		return rank(dictionaries)
	}
	rows := &sortedRows{segments: segments}
	var ranking sync.WaitGroup
	ranking.Go(func() { rows.tags = rankAll(func(s *segment) *dictionary { return &s.tags }) })
	ranking.Go(func() { rows.shapes = rankAll(func(s *segment) *dictionary { return &s.shapes }) })
	rows.devices = rankAll(func(s *segment) *dictionary { return &s.devices })
	ranking.Wait()

	next := make([]uint32, rows.devices.count()+1)
	for i, s := range segments {
		for j := range s.entries {
			next[rows.devices.ranks[i][s.entries[j].device]+1]++
		}
	}
	for device := 1; device < len(next); device++ {
		next[device] += next[device-1]
	}
	w.sorted = refit(w.sorted, int(next[len(next)-1]))
	rows.entries = w.sorted
	for i, s := range segments {
		for _, e := range s.entries {
			e.device, e.tags, e.shape, e.segment = rows.devices.ranks[i][e.device], rows.tags.ranks[i][e.tags], rows.shapes.ranks[i][e.shape], uint8(i)
			rows.entries[next[e.device]] = e
			next[e.device]++
		}
	}
	start := uint32(0)
	for _, end := range next[:len(next)-1] {
		if end-start > 1 {
			slices.SortFunc(rows.entries[start:end], func(a, b entry) int { return cmp.Compare(a.nanos, b.nanos) })
		}
		start = end
	}
	return rows
}

// assignSlots gives each reading its slot, and returns the devices that have salted readings.
func (rows *sortedRows) assignSlots(id consumers.BatchID) (salted []string) {
	var (
		device  uint32 // The empty string's rank, which no reading has.
		home    shardmap.Slot
		isNoted bool
	)
	for i := range rows.entries {
		e := &rows.entries[i]
		if e.device != device {
			device, home, isNoted = e.device, shardmap.HomeSlot(borrow.String(rows.devices.word(e.device))), false
		}
		e.slot = uint16(home)
		if e.salt != 0 {
			e.slot = uint16(shardmap.SaltedSlot(home, e.salt, uint64(id)))
			if !isNoted {
				salted, isNoted = append(salted, string(rows.devices.word(device))), true
			}
		}
	}
	return salted
}
