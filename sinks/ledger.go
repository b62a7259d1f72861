package sinks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/google/uuid"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

// note writes to some shards what must be there before a batch's rows: its
// entry in the ledger, and its salted devices. It returns those that now have it.
func (s *ClickHouse) note(ctx context.Context, version uint16, shards []*cluster.Shard, entry consumers.Entry, folds foldTally, salted []string) ([]*cluster.Shard, error) {
	return s.onEach(ctx, shards, func(ctx context.Context, shard *cluster.Shard) error {
		if err := s.noteSalted(ctx, version, shard, salted); err != nil {
			return err
		}
		return s.insertNote(ctx, shard, "batches", ledgerEntry(entry, folds))
	})
}

func (s *ClickHouse) noteSalted(ctx context.Context, version uint16, shard *cluster.Shard, salted []string) error {
	where := notedOn{version, shard.ID()}
	if salted = s.salted.unnoted(where, salted); len(salted) == 0 {
		return nil
	}
	var devices proto.ColStr
	devices.AppendArr(salted)
	if err := s.insertNote(ctx, shard, "salted_devices", proto.Input{{Name: "device", Data: devices}}); err != nil {
		return err
	}
	s.salted.add(where, salted)
	return nil
}

// insertNote uses no token. A repeated note is harmless, and a dropped one is not.
func (s *ClickHouse) insertNote(ctx context.Context, shard *cluster.Shard, table string, input proto.Input) error {
	return shard.Insert(ctx, ch.Query{
		Body:  fmt.Sprintf("INSERT INTO %s.%s %s VALUES", s.options.Database, table, input.Columns()),
		Input: input,
		Settings: []ch.Setting{
			{Key: "async_insert", Value: "0", Important: true},
			{Key: "insert_deduplicate", Value: "0", Important: true},
			{Key: "deduplicate_insert", Value: "disable"},
		},
	})
}

func ledgerEntry(entry consumers.Entry, folds foldTally) proto.Input {
	intent := entry.Intent
	var (
		partitions   proto.ColInt32
		starts, ends proto.ColInt64
		terms        proto.ColStr
		topic        = new(proto.ColStr).LowCardinality()
		oneRow       = proto.ColUInt64{uint64(len(intent.Ranges))}
	)
	for _, r := range intent.Ranges {
		partitions, starts, ends = append(partitions, r.Partition), append(starts, r.Start), append(ends, r.End)
	}
	topic.Append(intent.Topic.Name)
	terms.Append(intent.Terms)
	return proto.Input{
		{Name: "topic", Data: topic},
		{Name: "topic_id", Data: proto.ColUUID{intent.Topic.ID}},
		{Name: "batch", Data: proto.ColUInt64{uint64(intent.Batch)}},
		{Name: "partitions", Data: &proto.ColArr[int32]{Offsets: oneRow, Data: &partitions}},
		{Name: "starts", Data: &proto.ColArr[int64]{Offsets: oneRow, Data: &starts}},
		{Name: "ends", Data: &proto.ColArr[int64]{Offsets: oneRow, Data: &ends}},
		{Name: "terms", Data: terms},
		{Name: "owed_since", Data: proto.ColUInt64{uint64(intent.OwedSince)}},
		{Name: "folded", Data: proto.ColUInt64{uint64(folds.readings)}},
		{Name: "replaced", Data: proto.ColUInt64{uint64(folds.replaced)}},
		{Name: "truncated", Data: proto.ColBool{entry.Truncated}},
	}
}

// ofTopic is the condition, on the parameters $1 and $2 for a topic's name and id, for its entries in the ledger.
//
// A broker that has no topic ids gives the zero id. Entries with that belong to the first id that the
// topic gets in an upgrade. If the zero id comes back, as in a rolling upgrade, all entries count.
func (s *ClickHouse) ofTopic() string {
	return fmt.Sprintf(`topic = $1 AND (topic_id = $2 OR empty(toUUID($2)) OR empty(topic_id) AND
		(SELECT count() FROM (SELECT 1 FROM %s.batches WHERE topic = $1 AND topic_id != $2 AND topic_id > toUUID('%s') LIMIT 1)) = 0)`, s.options.Database, uuid.Nil)
}

// Progress takes the furthest that any shard's ledger reaches.
func (s *ClickHouse) Progress(ctx context.Context, topic consumers.Topic, since consumers.BatchID) (map[int32]consumers.Progress, error) {
	layout, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	progress := map[int32]consumers.Progress{}
	for _, shard := range layout.Shards {
		own, err := s.progressOf(ctx, shard, topic, since)
		if err != nil {
			return nil, err
		}
		for partition, p := range own {
			progress[partition] = consumers.Progress{Batch: max(p.Batch, progress[partition].Batch), End: max(p.End, progress[partition].End)}
		}
	}
	return progress, nil
}

func (s *ClickHouse) progressOf(ctx context.Context, shard *cluster.Shard, topic consumers.Topic, since consumers.BatchID) (map[int32]consumers.Progress, error) {
	query := fmt.Sprintf(`SELECT partition, max(batch) AS newest, max(end) AS furthest FROM %s.batches FINAL
		ARRAY JOIN partitions AS partition, ends AS end
		WHERE %s AND batch >= $3 GROUP BY partition`, s.options.Database, s.ofTopic())
	var rows []struct {
		Partition int32  `ch:"partition"`
		Newest    uint64 `ch:"newest"`
		Furthest  int64  `ch:"furthest"`
	}
	err := selectFrom(ctx, shard, "batches", &rows, query, topic.Name, topic.ID.String(), uint64(since))
	progress := map[int32]consumers.Progress{}
	for _, row := range rows {
		progress[row.Partition] = consumers.Progress{Batch: consumers.BatchID(row.Newest), End: row.Furthest}
	}
	return progress, err
}

// Lost looks for each batch on every shard that it was written to and that is still in use.
func (s *ClickHouse) Lost(ctx context.Context, topic consumers.Topic, batches []consumers.BatchID) ([]consumers.BatchID, error) {
	layout, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	var lost []consumers.BatchID
	for _, shard := range layout.Shards {
		missing, err := s.lostOn(ctx, shard, layout.Shards, topic, batches)
		if err != nil {
			return nil, err
		}
		lost = append(lost, missing...)
	}
	slices.Sort(lost)
	return slices.Compact(lost), nil
}

// lostOn returns those of the batches that were written to a shard and that its ledger lacks. It reads their maps from peers.
func (s *ClickHouse) lostOn(ctx context.Context, shard *cluster.Shard, peers []*cluster.Shard, topic consumers.Topic, batches []consumers.BatchID) (lost []consumers.BatchID, err error) {
	if len(batches) == 0 {
		return nil, nil
	}
	var held []batchRow
	query := fmt.Sprintf("SELECT batch AS id FROM %s.batches WHERE %s AND batch IN $3", s.options.Database, s.ofTopic())
	if err := selectFrom(ctx, shard, "batches", &held, query, topic.Name, topic.ID.String(), numbers(batches)); err != nil {
		return nil, err
	}
	for _, id := range batches {
		if slices.Contains(held, batchRow{uint64(id)}) {
			continue
		}
		then, err := s.cluster.Written(ctx, uint16(id.Epoch()), peers)
		if err != nil && !errors.Is(err, cluster.ErrNoMap) {
			return nil, err
		}
		if err != nil || slices.Contains(then.Shards(), shard.ID()) {
			lost = append(lost, id)
		}
	}
	return lost, nil
}

// saltedNotes remembers which devices this sink has noted as salted, to save noting them with every batch.
type saltedNotes struct {
	mu      sync.Mutex
	devices map[saltedNote]struct{}
}

// notedOn is a shard under one version of the map.
type notedOn struct {
	version uint16
	shard   shardmap.ShardID
}

type saltedNote struct {
	notedOn
	device string
}

// maxSaltedNotes bounds the memory. Forgetting only costs a repeated note.
const maxSaltedNotes = 50_000

func (n *saltedNotes) unnoted(where notedOn, devices []string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(devices), func(device string) bool {
		_, noted := n.devices[saltedNote{where, device}]
		return noted
	})
}

func (n *saltedNotes) add(where notedOn, devices []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.devices == nil || len(n.devices) > maxSaltedNotes {
		n.devices = map[saltedNote]struct{}{}
	}
	for _, device := range devices {
		n.devices[saltedNote{where, device}] = struct{}{}
	}
}
