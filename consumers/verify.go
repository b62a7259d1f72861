package consumers

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Verification is what [Verify] found.
type Verification struct {
	// Batches were compared, and Want is what their records give in all.
	Batches int
	Want    Tally
	// Unconfirmed batches were still being written, and of Incomplete ones Kafka
	// no longer has every record. Neither were compared.
	Unconfirmed, Incomplete int
	// Findings counts the differences.
	Findings int
}

// Verify rereads the records whose Kafka timestamps are from since up to until,
// and compares each batch that holds any with what is stored. A zero time sets
// no bound. It changes nothing, and members may run meanwhile.
//
// It calls found, one call at a time, with a line about each difference.
func Verify(ctx context.Context, options Options, archive Archive, since, until time.Time, found func(string)) (Verification, error) {
	client, err := kgo.NewClient(options.Client...)
	if err != nil {
		return Verification{}, err
	}
	defer client.Close()
	v := &verifier{found: found}
	// The commits are read first, so that all below them is in the ledger by the time that it is read.
	topic, positions, err := options.allPositions(ctx, client)
	if err != nil {
		return v.Verification, err
	}
	spans, err := options.spans(ctx, client, positions, since, until)
	if err != nil {
		return v.Verification, err
	}
	marks, covered := marksOf(positions), coverage{}
	batches := &comparer{source: options.Source, client: client, archive: archive, each: v.judge}
	for entry, err := range archive.Ledger(ctx, topic, 0) {
		if err != nil {
			return v.Verification, err
		}
		covered.add(entry.Intent)
		switch lost := pastTheEnd(entry, positions); {
		case lost != nil:
			v.find("batch %s holds %s, but Kafka has lost records: the partition ends at %d", entry.Batch, lost, positions[lost.Partition].End)
		case !entry.touches(spans):
		case entry.Truncated:
			v.Incomplete++
		case entry.isOwed(marks), slices.ContainsFunc(entry.Ranges, func(r Range) bool { return marks[r.Partition].isOurs() && r.End > marks[r.Partition].Offset }):
			v.Unconfirmed++
		default:
			if err := batches.add(ctx, entry); err != nil {
				return v.Verification, err
			}
		}
	}
	if err := batches.flush(ctx); err != nil {
		return v.Verification, err
	}
	for _, p := range positions {
		v.checkCoverage(covered, p, spans[p.Partition])
	}
	err = v.checkUnlisted(ctx, archive, since, until)
	return v.Verification, err
}

// pastTheEnd returns a range of the entry that is confirmed, and that Kafka's log does not reach.
func pastTheEnd(entry Entry, positions []Position) *Range {
	for _, r := range entry.Ranges {
		if int(r.Partition) >= len(positions) {
			continue // Added since.
		}
		if p := positions[r.Partition]; r.End > p.End && (r.End <= p.Mark.Offset || !p.Mark.isOurs()) {
			return &r
		}
	}
	return nil
}

// spans returns the offsets that Kafka holds between two times.
func (s Source) spans(ctx context.Context, client *kgo.Client, positions []Position, since, until time.Time) (_ map[int32]Range, err error) {
	var starts, ends map[int32]int64
	if !since.IsZero() {
		if starts, err = s.OffsetsAt(ctx, client, since); err != nil {
			return nil, err
		}
	}
	if !until.IsZero() {
		if ends, err = s.OffsetsAt(ctx, client, until); err != nil {
			return nil, err
		}
	}
	spans := map[int32]Range{}
	for _, p := range positions {
		span := p.Range
		span.Start = max(span.Start, starts[p.Partition])
		if end, bounded := ends[p.Partition]; bounded {
			span.End = min(span.End, end)
		}
		spans[p.Partition] = span
	}
	return spans, nil
}

type verifier struct {
	Verification
	found func(string)
}

func (v *verifier) find(format string, arguments ...any) {
	v.Findings++
	v.found(fmt.Sprintf(format, arguments...))
}

func (v *verifier) judge(_ context.Context, entry Entry, d Difference, gone int64) error {
	if gone > 0 {
		v.Incomplete++
		return nil
	}
	v.Batches++
	v.Want.Rows += d.Want.Rows
	v.Want.DeadLetters += d.Want.DeadLetters
	v.Want.Checksum += d.Want.Checksum
	var how string
	switch {
	case d.Want == d.Have:
		return nil
	case d.Want.Rows != d.Have.Rows:
		how = fmt.Sprintf("%d rows are stored, and Kafka's records give %d", d.Have.Rows, d.Want.Rows)
	case d.Want.DeadLetters != d.Have.DeadLetters:
		how = fmt.Sprintf("%d dead letters are stored, and Kafka's records give %d", d.Have.DeadLetters, d.Want.DeadLetters)
	default:
		how = fmt.Sprintf("the counts agree, but the checksum is %016x where Kafka's records give %016x", d.Have.Checksum, d.Want.Checksum)
	}
	v.find("batch %s of %s: %s; offsets %s", entry.Batch, entry.Batch.Time().Format(time.RFC3339), how, entry.Ranges)
	return nil
}

func (v *verifier) checkCoverage(covered coverage, p Position, span Range) {
	passed := p.Mark.Offset
	if !p.Mark.isOurs() {
		passed = covered.reach(p.Partition)
	}
	holes, overlaps := covered.flaws(p.Partition, passed)
	for _, h := range holes {
		if r, some := h.within(span); some {
			v.find("partition %d: no batch covers the %d offsets from %d up to %d", r.Partition, r.End-r.Start, r.Start, r.End)
		}
	}
	for _, overlap := range overlaps {
		if r, some := overlap.within(span); some {
			v.find("partition %d: two batches cover the offsets from %d up to %d", r.Partition, r.Start, r.End)
		}
	}
}

func (v *verifier) checkUnlisted(ctx context.Context, archive Archive, since, until time.Time) error {
	unlisted, err := archive.Unlisted(ctx, BatchAt(since))
	end := BatchID(math.MaxUint64)
	if !until.IsZero() {
		end = BatchAt(until)
	}
	if unlisted = slices.DeleteFunc(unlisted, func(id BatchID) bool { return id >= end }); len(unlisted) > 0 {
		v.find("%s", describeUnlisted(unlisted))
	}
	return err
}

func describeUnlisted(ids []BatchID) string {
	first, last := ids[0], ids[len(ids)-1]
	return fmt.Sprintf("rows are stored of batches that the ledger does not list: %d in all, from %s of %s to %s of %s",
		len(ids), first, first.Time().Format(time.RFC3339), last, last.Time().Format(time.RFC3339))
}
