package sinks

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/partitioner"
)

// sortedRows are a batch's readings in order of device and then time. Their
// device, tags and shape are ranks. Their values stay in the segments.
type sortedRows struct {
	entries  []entry
	segments []*segment

	devices, tags, shapes ranking
	// facts are by the device's rank, and so the first is of none.
	facts []deviceFacts
	// tagHashes and shapeHashes are by rank.
	tagHashes, shapeHashes []uint64
}

// deviceFacts are what a batch knows of a device.
type deviceFacts struct {
	hash uint64
	// Its entries are from start up to end.
	start, end uint32
	home       shardmap.Slot
	// roams is set if it has had readings outside its home partition, so that other members may write it too.
	roams bool
	// isOrderedByTimestamp is set if it roamed by the time of the batch, however much later that is rebuilt.
	// Its readings then arrive in order of their Kafka timestamps, and not of their batches.
	isOrderedByTimestamp bool
	// mayResend is set if [entry.mayResend] holds for any of its entries.
	mayResend bool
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
	rows.facts = make([]deviceFacts, rows.devices.count())
	for device := 1; device < len(rows.facts); device++ {
		start, end := next[device-1], next[device]
		rows.facts[device].start, rows.facts[device].end = start, end
		if end-start > 1 {
			slices.SortFunc(rows.entries[start:end], byPoint)
		}
	}
	rows.tagHashes, rows.shapeHashes = rows.tags.hashes(), rows.shapes.hashes()
	return rows
}

// byPoint leaves a partition's readings of one point in order of offset, as their values are in that order in one segment.
func byPoint(a, b entry) int {
	if a.nanos != b.nanos {
		return cmp.Compare(a.nanos, b.nanos)
	}
	return cmp.Or(cmp.Compare(a.tags, b.tags), cmp.Compare(a.partition, b.partition), cmp.Compare(a.start, b.start))
}

// runs yields a device's runs, oldest first.
func (rows *sortedRows) runs(device *deviceFacts) iter.Seq[run] {
	return func(yield func(run) bool) {
		for r := (run{device.start, device.start}); r.end < device.end; r.start = r.end {
			for r.end++; r.end < device.end && rows.entries[r.end].nanos == rows.entries[r.start].nanos; {
				r.end++
			}
			if !yield(r) {
				return
			}
		}
	}
}

// points yields the readings of each point among one device's entries.
func points(entries []entry) iter.Seq[[]entry] {
	return func(yield func([]entry) bool) {
		for count := 1; len(entries) > 0; entries, count = entries[count:], 1 {
			for count < len(entries) && entries[count].nanos == entries[0].nanos && entries[count].tags == entries[0].tags {
				count++
			}
			if !yield(entries[:count]) {
				return
			}
		}
	}
}

// assignSlots gives each reading its slot and each device its facts, and returns the devices that have salted
// readings. Without a placement, only a salt shows that a device roams.
func (rows *sortedRows) assignSlots(id consumers.BatchID, placement *partitioner.Placement) (salted []string) {
	for device := 1; device < len(rows.facts); device++ {
		facts, name := &rows.facts[device], borrow.String(rows.devices.word(uint32(device)))
		facts.hash, facts.home = partitioner.Hash(name), shardmap.HomeSlot(name)
		homePartition, isSalted := int32(-1), false
		if placement != nil {
			homePartition = int32(placement.HomeHashed(name, facts.hash))
		}
		for i := facts.start; i < facts.end; i++ {
			e := &rows.entries[i]
			if e.slot = uint16(facts.home); e.salt != 0 {
				e.slot, isSalted = uint16(shardmap.SaltedSlot(facts.home, e.salt, uint64(id))), true
			}
			facts.roams = facts.roams || e.salt != 0 || placement != nil && e.partition != homePartition
			facts.mayResend = facts.mayResend || e.mayResend()
		}
		if facts.isOrderedByTimestamp = facts.roams; isSalted {
			salted = append(salted, strings.Clone(name))
		}
	}
	return salted
}

// assignSequences numbers each point's readings, as [schema.Arrival] describes.
func (rows *sortedRows) assignSequences() {
	for _, facts := range rows.facts[1:] {
		for point := range points(rows.entries[facts.start:facts.end]) {
			if facts.isOrderedByTimestamp && len(point) > 1 {
				slices.SortStableFunc(point, func(a, b entry) int { return cmp.Compare(a.arrival.Sequence(), b.arrival.Sequence()) })
			}
			for i := range point {
				sequence := uint64(i)
				if facts.isOrderedByTimestamp {
					sequence = point[i].arrival.Sequence()
				}
				if i > 0 {
					sequence = max(sequence, point[i-1].arrival.Sequence()+1)
				}
				point[i].arrival = point[i].arrival.WithSequence(sequence)
			}
		}
	}
}
