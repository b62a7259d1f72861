package sinks

import (
	"bytes"
	"context"
	"math"
	"slices"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// folding finds the resends among a batch's readings, before they are encoded. docs/guarantees.md has the reasoning.
type folding struct {
	*lookup
	rows *sortedRows
	// isRebuilt is set unless this is a session's next batch, and so its last.
	isRebuilt bool
	view      expectation
	// before is the session's batch before this one, if there is one.
	before *pendingWrite

	// unsettled are the readings that [batch.settle] must look at again once they are stored.
	unsettled []probe
	// replaced counts the values that the batch replaces.
	replaced int
	scratch  []version
}

// foldTally counts the readings that were folded, their values, and the values that were replaced.
type foldTally struct{ readings, values, replaced int }

// run is the places in the sorted entries of one device's readings at one time.
type run struct{ start, end uint32 }

// foldNext is for a session's next batch. Only a reading that is not newer than all
// of its device's can be a resend, and of those the recent ones need no lookup either.
func (f *folding) foldNext(ctx context.Context, own *pendingWrite, generation uint64) error {
	memory, budget := f.sink.foldCache, f.sink.options.Memory
	memory.mu.Lock()
	if len(memory.devices) > int(budget/deviceShare) {
		clear(memory.devices)
		clear(memory.recent)
	}
	f.before, memory.last = memory.last, own
	known, unknown := make([]deviceMemory, len(f.facts)), []probe(nil)
	for device := 1; device < len(f.facts); device++ {
		facts := &f.facts[device]
		if known[device] = memory.devices[facts.hash]; !known[device].isLoaded && facts.mayResend && f.isOursAlone(facts) {
			unknown = append(unknown, probe{device: uint32(device), nanos: f.rows.entries[facts.start].nanos})
		}
	}
	memory.mu.Unlock()
	bounds, err := f.load(ctx, unknown, known)
	if err != nil {
		return err
	}
	return f.lookUp(ctx, f.foldFromCache(known, bounds, generation))
}

// isOursAlone reports whether no other member writes a device.
func (f *folding) isOursAlone(device *deviceFacts) bool { return !device.roams || f.sink.isSole() }

// load asks for the last stored time of the devices that the session does not know yet. For those that it
// cannot remember, it returns a time that no stored reading is after.
func (f *folding) load(ctx context.Context, unknown []probe, known []deviceMemory) (bounds map[uint32]int64, err error) {
	if len(unknown) == 0 {
		return nil, nil
	}
	if err := f.awaitBefore(ctx); err != nil {
		return nil, err
	}
	// Going by the median keeps one old reading from having the whole fleet's history read.
	times := make([]int64, len(unknown))
	for i, q := range unknown {
		times[i] = q.nanos
	}
	slices.Sort(times)
	hour := time.Unix(0, times[len(times)/2]).Truncate(time.Hour)
	bounds = map[uint32]int64{}
	for probes := range slices.Chunk(unknown, probesAtOnce) {
		newest, err := f.newest(ctx, probes, hour)
		if err != nil {
			return nil, err
		}
		unheard := slices.DeleteFunc(f.layout.Map.Shards(), func(id shardmap.ShardID) bool { return hasShard(f.shards, id) })
		for _, q := range probes {
			facts, memory := &f.facts[q.device], &known[q.device]
			bound := max(newest[facts.hash], hour.UnixNano()-1, memory.newest)
			switch {
			case f.mayHoldAny(unheard, q.device):
			case f.rows.entries[facts.end-1].nanos < hour.UnixNano() && newest[facts.hash] == 0:
				bounds[q.device] = bound // To remember it would have a slow clock's readings looked up until they reach that hour.
			default:
				memory.newest, memory.isLoaded = bound, true
			}
		}
	}
	return bounds, nil
}

func (f *folding) mayHoldAny(shards []shardmap.ShardID, device uint32) bool {
	return slices.ContainsFunc(shards, func(id shardmap.ShardID) bool { return f.mayHold(id, device) })
}

// foldFromCache deals with the runs that memory can answer for, and returns the others.
func (f *folding) foldFromCache(loaded []deviceMemory, bounds map[uint32]int64, generation uint64) (doubtful []run) {
	memory := f.sink.foldCache
	memory.mu.Lock()
	defer memory.mu.Unlock()
	if memory.recent == nil {
		memory.recent = make(fingerprints, max(f.sink.options.Memory/recentShare/bucketBytes, 1))
	}
	// A backlog's readings would only push each other out.
	remembers, fresh := len(f.rows.entries) < len(memory.recent), memory.fresh[:0]
	for device := 1; device < len(f.facts); device++ {
		facts, known := &f.facts[device], loaded[device]
		now := memory.devices[facts.hash] // A catch-up may have added to it meanwhile.
		known.newest, known.revised = max(known.newest, now.newest), max(known.revised, now.revised)
		bound, revised := int64(math.MaxInt64), known.revised
		if once, ok := bounds[uint32(device)]; f.isOursAlone(facts) && (ok || known.isLoaded) {
			bound = max(once, known.newest)
		} else {
			revised = math.MaxInt64
		}
		for r := range f.rows.runs(facts) {
			entries := f.rows.entries[r.start:r.end]
			switch nanos := entries[0].nanos; {
			case nanos > bound:
				if isPlain := len(entries) == 1 || f.judge(r, nil, false); isPlain && remembers {
					fresh = f.appendFingerprints(fresh, entries, generation)
				}
			case nanos > revised && f.areRecent(entries, generation):
				for i := range entries {
					entries[i].folded = true
				}
			default:
				if known.revised = max(known.revised, nanos); slices.ContainsFunc(entries, entry.mayResend) {
					doubtful = append(doubtful, r)
				}
			}
		}
		known.newest = max(known.newest, f.rows.entries[facts.end-1].nanos)
		memory.devices[facts.hash] = known
	}
	// In a loop of their own, the cache misses overlap.
	for _, fingerprint := range fresh {
		memory.recent.add(fingerprint)
	}
	memory.fresh = fresh
	return doubtful
}

func (f *folding) appendFingerprints(fingerprints []uint64, entries []entry, generation uint64) []uint64 {
	for i := range entries {
		if e := &entries[i]; !e.arrival.Keeps() {
			fingerprints = append(fingerprints, f.rows.fingerprint(e, generation))
		}
	}
	return fingerprints
}

func (f *folding) areRecent(entries []entry, generation uint64) bool {
	for i := range entries {
		if !f.sink.foldCache.recent.has(f.rows.fingerprint(&entries[i], generation)) {
			return false
		}
	}
	return true
}

// foldRebuilt is for any other batch, which may be older than what is stored. It looks up the runs that doubts picks.
func (f *folding) foldRebuilt(ctx context.Context, doubts func([]entry) bool) error {
	f.isRebuilt = true
	if memory := f.sink.foldCache; memory != nil {
		// The session's later batches must not take these times for new ones.
		memory.mu.Lock()
		for _, facts := range f.facts[1:] {
			known, last := memory.devices[facts.hash], f.rows.entries[facts.end-1].nanos
			known.newest, known.revised = max(known.newest, last), max(known.revised, last)
			memory.devices[facts.hash] = known
		}
		f.before = memory.last
		memory.mu.Unlock()
	}
	var doubtful []run
	for device := 1; device < len(f.facts); device++ {
		for r := range f.rows.runs(&f.facts[device]) {
			if entries := f.rows.entries[r.start:r.end]; slices.ContainsFunc(entries, entry.mayResend) && doubts(entries) {
				doubtful = append(doubtful, r)
			}
		}
	}
	return f.lookUp(ctx, doubtful)
}

// awaitBefore returns once lookups see all that the session has sealed so far, or that is owed.
func (f *folding) awaitBefore(ctx context.Context) error {
	if f.before == nil {
		return nil
	}
	select {
	case <-f.before.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// lookUp judges runs against the readings that are stored.
func (f *folding) lookUp(ctx context.Context, runs []run) error {
	if len(runs) == 0 {
		return nil
	}
	if err := f.awaitBefore(ctx); err != nil {
		return err
	}
	behind := slices.DeleteFunc(f.layout.Map.Shards(), func(id shardmap.ShardID) bool {
		return f.isRebuilt || !f.sink.session.Owes(consumers.Shard(id)) && (f.before == nil || !slices.Contains(f.before.deferred, consumers.Shard(id)))
	})
	var lone []*entry
	runs = slices.DeleteFunc(runs, func(r run) bool {
		isLone := f.isLone(r) && !f.mayHoldAny(behind, f.rows.entries[r.start].device)
		if isLone {
			lone = append(lone, &f.rows.entries[r.start])
		}
		return isLone
	})
	if err := f.foldLone(ctx, lone); err != nil {
		return err
	}
	var probes []probe
	for len(runs) > 0 {
		count := 0
		for probes = probes[:0]; count < len(runs) && len(probes) < probesAtOnce; count++ {
			for i := runs[count].start; i < runs[count].end; i++ {
				probes = append(probes, f.rows.probe(&f.rows.entries[i]))
			}
		}
		stored, err := f.versions(ctx, probes)
		if err != nil {
			return err
		}
		for _, r := range runs[:count] {
			f.judge(r, stored, f.mayHoldAny(behind, f.rows.entries[r.start].device))
		}
		runs = runs[count:]
	}
	return nil
}

// isLone reports whether a run is one reading that repeats and replaces none, and arrives after all that is stored.
func (f *folding) isLone(r run) bool {
	e := &f.rows.entries[r.start]
	return r.end == r.start+1 && e.arrival.Repeat() == 0 && !e.arrival.Replaces() && !f.isRebuilt && !f.facts[e.device].roams
}

// foldLone folds those that have a stored copy. [resolve] would decide the same, from all of their
// points' rows, which is slower for the many readings of a repeated import.
func (f *folding) foldLone(ctx context.Context, lone []*entry) error {
	var probes []probe
	for entries := range slices.Chunk(lone, probesAtOnce) {
		probes = probes[:0]
		for _, e := range entries {
			probes = append(probes, probe{nanos: e.nanos, device: e.device, content: f.rows.digest(e)})
		}
		isStored, err := f.copies(ctx, probes)
		if err != nil {
			return err
		}
		for i, e := range entries {
			e.folded = isStored[probes[i].content]
		}
	}
	return nil
}

// judge folds the resends in a run, and notes the readings to look at again. isOwed says that a catch-up may add to its
// points. It reports whether the run is plain: nothing is replaced, and either all of its readings replace or none does.
func (f *folding) judge(r run, stored map[pointKey][]version, isOwed bool) (isPlain bool) {
	entries := f.rows.entries[r.start:r.end]
	// Another writer may store a reading of the same point between the lookup and the insert.
	isRacing := f.isRebuilt || isOwed || !f.isOursAlone(&f.facts[entries[0].device])
	view := f.view
	if isOwed {
		view = expectsOwed
	}
	isPlain = !slices.ContainsFunc(entries, func(e entry) bool { return e.arrival.Replaces() != entries[0].arrival.Replaces() })
	for point := range points(entries) {
		f.scratch = append(f.scratch[:0], stored[f.keyOf(probe{device: point[0].device, tags: point[0].tags, nanos: point[0].nanos})]...)
		var hidden []hiddenValue
		if len(f.scratch)+len(point) > 1 {
			for i := range point {
				f.scratch = append(f.scratch, f.rows.version(&point[i], f.id))
			}
			hidden = resolve(f.scratch, view)
		}
		for _, lost := range hidden {
			if isPlain = false; !lost.isResend {
				f.replaced++
			}
		}
		for i := 0; i < len(point) && (isRacing || len(hidden) > 0); i++ {
			if !point[i].folded {
				f.unsettled = append(f.unsettled, f.rows.probe(&point[i]))
			}
		}
	}
	return isPlain
}

func (f *folding) tally() foldTally {
	tally := foldTally{replaced: f.replaced}
	for i := range f.rows.entries {
		if e := &f.rows.entries[i]; e.folded {
			tally.readings++
			tally.values += 1 + bytes.Count(f.rows.shapes.word(e.shape), []byte{schema.MetricSeparator})
		}
	}
	return tally
}

// newFolding asks the shards that a batch can be written to.
func (s *ClickHouse) newFolding(id consumers.BatchID, layout cluster.Layout, rows *sortedRows) *folding {
	shards := layout.Shards
	if s.availability != nil {
		shards = slices.DeleteFunc(s.availability.present(), func(shard *cluster.Shard) bool { return !slices.Contains(layout.Map.Shards(), shard.ID()) })
	}
	return &folding{rows: rows, lookup: &lookup{
		sink: s, id: id, layout: layout, shards: shards, devices: rows.devices.wordList, tags: rows.tags.wordList, tagHashes: rows.tagHashes, facts: rows.facts,
	}}
}
