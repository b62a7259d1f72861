package consumers

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// From is where a resume begins.
type From int

// The places to resume from.
const (
	// FromStored is a little before what is stored ends, or the earliest record of a partition that has nothing stored.
	FromStored From = iota
	// FromEarliest is the earliest record that Kafka holds.
	FromEarliest
	// FromLatest skips all that is not stored.
	FromLatest
	// FromTime is the first record with a Kafka timestamp from [ResumeOptions.Time] on.
	FromTime
)

// ResumeOptions say what [Resume] is to do.
type ResumeOptions struct {
	From From
	Time time.Time
	// DeleteUnlisted allows the rows of batches that the ledger has lost to be deleted and stored again.
	DeleteUnlisted bool
	// Prepare, if set, is called once no member can run, and before the archive is read.
	Prepare func(context.Context) error
}

// Resumed is what [Resume] did.
type Resumed struct {
	// Of the Checked batches, Repaired lacked RestoredRows rows and dead letters.
	Checked, Repaired, RestoredRows int
	// Differing batches have been changed in a way that adding absent parts cannot mend.
	Differing int
	// Deleted counts the unlisted batches whose rows were deleted.
	Deleted int
	// Truncated counts the batches that hold records which Kafka has lost.
	Truncated int
	// Filled counts the offsets in holes of the ledger that were stored.
	Filled int64
	// Skipped counts the offsets that Kafka holds before the chosen point, and that no batch covers.
	Skipped int64
	// Left counts the offsets that the members will store.
	Left int64
	// Warnings say what it could not put right, and what to do about that.
	Warnings []string
}

// Resume makes the commits and the archive agree again, so that members can
// start. Every record from the chosen point on is then stored once, or will be.
//
// It holds the group while it works, and fails with [ErrGroupInUse] if it cannot.
// It may be stopped at any moment. Members then refuse to start until it is run again.
func Resume(ctx context.Context, options Options, archive Archive, how ResumeOptions) (Resumed, error) {
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	held, err := options.holdGroup(ctx)
	if err != nil {
		return Resumed{}, err
	}
	defer leave(ctx, held.client, log)
	r := &resumer{Options: options, how: how, archive: archive, held: held, log: log}
	for _, step := range []func(context.Context) error{r.prepare, r.look, r.decide, r.begin, r.align, r.mendLedger, r.restore, r.fill, r.finish} {
		if err := step(ctx); err != nil {
			return r.done, err
		}
	}
	return r.done, nil
}

type resumer struct {
	Options
	how     ResumeOptions
	archive Archive
	held    *generation
	log     *slog.Logger

	topic     Topic
	epoch     Epoch
	positions []Position
	marks     map[int32]Mark
	survey    *survey
	// pending are the whole intents in the commits, and unnoted those of them that the ledger lacks.
	pending map[BatchID]Intent
	unnoted []Entry
	// spans run from the chosen point to the end of each partition.
	spans    map[int32]Range
	holes    []hole
	unlisted []BatchID

	done Resumed
}

func (r *resumer) prepare(ctx context.Context) error {
	if r.how.Prepare == nil {
		return nil
	}
	return r.how.Prepare(ctx)
}

// look reads the commits, the logs' ends and the ledger.
func (r *resumer) look(ctx context.Context) (err error) {
	if r.topic, r.positions, err = r.allPositions(ctx, r.held.client); err != nil {
		return err
	}
	if r.epoch, err = r.archive.Epoch(ctx); err != nil {
		return err
	}
	r.marks = marksOf(r.positions)
	cuts, err := r.truncations(ctx, r.held.client, r.marks, slices.Collect(maps.Keys(r.marks)))
	if err != nil {
		return err
	}
	for _, p := range r.positions {
		if _, cut := cuts[p.Partition]; !cut {
			cuts[p.Partition] = p.End
		}
	}
	horizons, err := r.archive.Horizons(ctx, r.topic)
	if err != nil {
		return err
	}
	r.survey, r.pending = newSurvey(cuts, horizons), wholeIntents(r.topic, r.marks)
	unnoted := maps.Clone(r.pending)
	for entry, err := range r.archive.Ledger(ctx, r.topic, 0) {
		if err != nil {
			return err
		}
		r.survey.add(entry)
		delete(unnoted, entry.Batch)
	}
	for _, id := range slices.Sorted(maps.Keys(unnoted)) {
		// A later epoch is from a future that the restore undid. Its offsets are a hole like any other.
		if id.Epoch() <= r.epoch {
			r.unnoted = append(r.unnoted, r.survey.cover(Entry{Intent: unnoted[id]}))
		}
	}
	return nil
}

// decide finds the chosen point, and refuses if storing from there could double rows.
func (r *resumer) decide(ctx context.Context) (err error) {
	var since time.Time
	if r.how.From == FromTime {
		since = r.how.Time
	}
	if r.spans, err = r.Source.spans(ctx, r.held.client, r.positions, since, time.Time{}); err != nil {
		return err
	}
	for _, p := range r.positions {
		span := r.spans[p.Partition]
		switch r.how.From {
		case FromStored:
			span.Start = r.survey.storedUpTo(p)
		case FromLatest:
			span.Start = span.End
		}
		span.Start = min(span.Start, span.End)
		r.spans[p.Partition] = span
	}
	var passed []hole
	r.holes, passed = r.survey.holes(r.spans)
	for _, h := range passed {
		r.done.Skipped += max(h.End-max(h.Start, r.positions[h.Partition].Start), 0)
	}
	if len(r.holes) == 0 {
		return nil
	}
	oldest := BatchID(math.MaxUint64)
	for _, h := range r.holes {
		oldest = min(oldest, h.after)
	}
	unlisted, err := r.archive.Unlisted(ctx, oldest)
	if err != nil {
		return err
	}
	unlisted = slices.DeleteFunc(unlisted, func(id BatchID) bool {
		return slices.ContainsFunc(r.unnoted, func(entry Entry) bool { return entry.Batch == id })
	})
	r.unlisted, err = conflicts(unlisted, r.holes, passed, r.how)
	return err
}

// begin locks the members out, and leaves all that a second run needs in the commits.
func (r *resumer) begin(ctx context.Context) error {
	r.survey.newest = max(r.survey.newest, newestBatch(r.marks))
	for partition, span := range r.spans {
		mark := r.marks[partition]
		// With no epoch, it also holds up a move between shards that starts meanwhile.
		mark.TopicID, mark.Epoch, mark.Resume = r.topic.ID, 0, Resumption{Active: true, From: span.Start}
		r.marks[partition] = mark
	}
	r.log.Debug("resume beginning")
	return r.held.commit(ctx, r.topic, r.marks)
}

// align comes after begin, as it hides from a second run where the damage began.
func (r *resumer) align(ctx context.Context) error {
	return r.archive.Align(ctx, r.topic, func(warning string) {
		r.log.Warn(warning) // This run may not get to its end.
		r.done.Warnings = append(r.done.Warnings, warning)
	})
}

func (r *resumer) mendLedger(ctx context.Context) error {
	for _, entry := range slices.Concat(r.unnoted, r.survey.trimmed) {
		if err := r.archive.Note(ctx, entry); err != nil {
			return err
		}
	}
	r.done.Truncated, r.done.Deleted = len(r.survey.trimmed), len(r.unlisted)
	return r.archive.Delete(ctx, r.unlisted)
}

// restore completes the ledger's batches from the chosen point on, and those that are pending or owed wherever they are.
func (r *resumer) restore(ctx context.Context) error {
	batches := &comparer{source: r.Source, client: r.held.client, archive: r.archive, each: r.restoreBatch}
	for entry, err := range r.archive.Ledger(ctx, r.topic, 0) {
		if _, pending := r.pending[entry.Batch]; err == nil && (pending || entry.isOwed(r.marks) || entry.touches(r.spans)) {
			err = batches.add(ctx, entry)
		}
		if err != nil {
			return err
		}
	}
	return batches.flush(ctx)
}

func (r *resumer) restoreBatch(ctx context.Context, entry Entry, d Difference, gone int64) error {
	asOf := time.Now()
	if err := r.held.check(ctx); err != nil {
		return fmt.Errorf("lost hold of the group: %w", err)
	}
	rows, err := d.Restore(ctx, asOf)
	if err != nil {
		return fmt.Errorf("restore batch %s: %w", entry.Batch, err)
	}
	if r.done.Checked++; r.done.Checked%inspectedAtOnce == 0 {
		r.log.Info("checking batches", "checked", r.done.Checked, "repaired", r.done.Repaired, "reached", entry.Batch.Time())
	}
	if rows > 0 {
		r.done.Repaired, r.done.RestoredRows = r.done.Repaired+1, r.done.RestoredRows+rows
	}
	lacking := d.Want.Rows + d.Want.DeadLetters - d.Have.Rows - d.Have.DeadLetters
	if gone == 0 && !entry.Truncated && d.Want != d.Have && (rows == 0 || lacking != int64(rows)) {
		r.done.Differing++
	}
	return nil
}

// fill stores the holes that have a batch after them. The members will store the rest.
func (r *resumer) fill(ctx context.Context) error {
	for _, h := range r.holes {
		if h.End > r.survey.covered.reach(h.Partition) {
			r.done.Left += h.End - h.Start
			continue
		}
		r.log.Info("storing a hole in the ledger", "offsets", h.Range)
		if err := r.fillHole(ctx, h.Range); err != nil {
			return fmt.Errorf("store offsets %s: %w", h.Range, err)
		}
	}
	return nil
}

func (r *resumer) fillHole(ctx context.Context, rest Range) error {
	builder := r.archive.Begin()
	defer func() { builder.Discard() }()
	store := func(end int64) error {
		full, next := builder, Range{rest.Partition, rest.Start, end}
		builder, rest.Start = r.archive.Begin(), end
		return r.storeBatch(ctx, full, next)
	}
	_, err := r.replay(ctx, r.held.client, r.topic, []Range{rest}, func(records []*kgo.Record) error {
		for chunk := range chunks([]kgo.FetchPartition{{Records: records}}) {
			if builder.Add(chunk.Records); builder.Full() {
				if err := store(chunk.Records[len(chunk.Records)-1].Offset + 1); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil || rest.Start == rest.End {
		return err
	}
	return store(rest.End)
}

// storeBatch commits an intent first, as a member does, so that a second run finds the batch and makes no other for its offsets.
func (r *resumer) storeBatch(ctx context.Context, builder Builder, offsets Range) error {
	id := NewBatchID(time.Now(), r.survey.newest, r.topic, offsets.Partition, r.epoch)
	r.survey.newest = id
	batch, err := builder.Seal(ctx, id)
	if err != nil {
		return err
	}
	mark := r.marks[offsets.Partition]
	mark.Offset, mark.Leader = offsets.Start, 0
	mark.Pending = Pending{Batch: id, End: offsets.End, Partitions: 1, Terms: batch.Terms()}
	asOf := time.Now()
	if err := r.held.commit(ctx, r.topic, map[int32]Mark{offsets.Partition: mark}); err != nil {
		return err
	}
	if err := batch.Store(ctx, Intent{Topic: r.topic, Batch: id, Ranges: []Range{offsets}, Terms: batch.Terms()}, asOf); err != nil {
		return err
	}
	r.log.Debug("batch stored", "batch", id)
	r.done.Filled += offsets.End - offsets.Start
	return nil
}

// finish sets each commit to the end of the ledger or to the chosen point, whichever is further.
func (r *resumer) finish(ctx context.Context) error {
	noted := map[BatchID]bool{}
	for partition, span := range r.spans {
		last, stored := r.survey.last[partition]
		// Members look for this batch on every shard, even if it is before the chosen point.
		if stored && !noted[last.Batch] {
			if err := r.archive.Note(ctx, last); err != nil {
				return err
			}
			noted[last.Batch] = true
		}
		r.marks[partition] = Mark{
			Offset: max(span.Start, r.survey.covered.reach(partition)), TopicID: r.topic.ID, Stored: last.Batch, Floor: r.survey.newest,
		}
	}
	return r.held.commit(ctx, r.topic, r.marks)
}
