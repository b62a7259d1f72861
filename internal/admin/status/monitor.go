package status

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/admin/deadletters"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/sinks"
)

const (
	// rateWindow is what rates are averaged over.
	rateWindow = time.Minute
	// patience turns a silent server into a problem.
	patience = 10 * time.Second
)

// Monitor makes reports. It is safe for concurrent use, and does nothing between calls.
type Monitor struct {
	// Salting and Cluster are its connections, which the caller may use too.
	Salting *balance.Cluster
	Cluster *cluster.Cluster

	group   string
	source  consumers.Source
	client  *kgo.Client
	sink    *sinks.ClickHouse
	shards  *reshard.Monitor
	letters deadletters.Store
}

// New returns a monitor that has not connected yet. The caller must close it.
func New(cfg config.Config) (_ *Monitor, err error) {
	quiet := slog.New(slog.DiscardHandler) // Failures are in the report.
	m := &Monitor{group: cfg.Kafka.Group}
	if m.source, err = wiring.Source(cfg, quiet); err != nil {
		return nil, err
	}
	if m.sink, err = wiring.Sink(cfg, nil, quiet); err != nil {
		return nil, err
	}
	if m.Cluster, err = connect.Cluster(cfg.ClickHouse); err != nil {
		return nil, errors.Join(err, m.sink.Close())
	}
	if m.Salting, err = balance.New(cfg); err != nil {
		return nil, errors.Join(err, m.sink.Close(), m.Cluster.Close())
	}
	if m.client, err = kgo.NewClient(append(slices.Clip(m.source.Client), kgo.RequestRetries(2), kgo.MetadataMinAge(time.Second))...); err != nil {
		m.Salting.Close()
		return nil, errors.Join(err, m.sink.Close(), m.Cluster.Close())
	}
	m.shards = reshard.NewMonitor(m.Cluster)
	m.letters = deadletters.Store{Conn: m.Cluster.Conn(), Database: cfg.ClickHouse.Database, Topic: cfg.Kafka.Topic}
	return m, nil
}

// Close closes the connections.
func (m *Monitor) Close() error {
	m.client.Close()
	m.Salting.Close()
	return errors.Join(m.sink.Close(), m.Cluster.Close())
}

// Report looks at both servers. One that cannot be read is a problem in the report.
func (m *Monitor) Report(ctx context.Context) *Report {
	r := &Report{At: time.Now().UTC(), Topic: m.source.Topic, Group: m.group, Problems: []Problem{}}
	var (
		seen                  topicState
		traffic               balance.View
		shards                reshard.Status
		kafkaErr, storageErr  error
		trafficErr, shardsErr error
		detached              []cluster.DetachedParts
		detachedErr           error
		looking               sync.WaitGroup
	)
	lookCtx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	looking.Go(func() { seen, kafkaErr = m.lookAtKafka(lookCtx, r.At) })
	looking.Go(func() { traffic, trafficErr = m.Salting.View(lookCtx) })
	looking.Go(func() { shards, shardsErr = m.shards.Status(lookCtx) })
	looking.Go(func() { detached, detachedErr = m.Cluster.DetachedParts(lookCtx) })
	r.Storage, storageErr = m.lookAtStorage(lookCtx, r.At)
	looking.Wait()

	if kafkaErr == nil && storageErr == nil {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		seen.stored, storageErr = m.storedSince(ctx, seen, r.At.Add(-rateWindow))
		if storageErr == nil && len(seen.group.Members) == 0 {
			storageErr = m.source.Diagnose(ctx, m.client, m.sink, seen.topic, seen.positions)
		}
	}
	if _, stops := errors.AsType[*consumers.StopError](storageErr); stops {
		r.problem(Failing, "Members will not start: %v.", storageErr)
	} else if err := cmp.Or(storageErr, shardsErr); err != nil {
		hint := "is it running, and has 'ingest' made the tables?"
		if slices.ContainsFunc(seen.positions, func(p consumers.Position) bool { return len(p.Mark.Owed) > 0 }) {
			hint = "a shard is down. The other shards go on, and it catches up by itself when it is back"
		}
		r.problem(Unreachable, "Cannot read ClickHouse (%s): %s", hint, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	switch {
	case errors.Is(kafkaErr, kerr.UnknownTopicOrPartition):
		r.problem(Failing, "Topic %s does not exist. Check kafka.topic, or start 'ingest run', which creates it.", r.Topic)
	case kafkaErr != nil:
		r.problem(Unreachable, "Cannot read Kafka (is it running, and is kafka.brokers right?): %v", kafkaErr)
	default:
		r.Flow = seen.flow(r.At)
		r.Flow.Shards = seen.shardLags(r.At, r.Flow.LagSeconds, shards)
		r.judgeFlow(seen.retention)
		if trafficErr != nil {
			r.problem(Warning, "Cannot read the gateways' reports: %v", trafficErr)
		} else {
			r.judgeTraffic(&traffic)
		}
	}
	if r.Storage != nil {
		if r.Storage.Detached = detached; detachedErr != nil {
			r.problem(Warning, "Cannot look for broken parts: %v", detachedErr)
		}
		r.judgeStorage()
	}
	r.judgeShards(shards)
	r.Verdict = verdict(r.Worst())
	return r
}

// topicState is what the servers said about the topic.
type topicState struct {
	topic     consumers.Topic
	positions []consumers.Position
	group     kadm.DescribedGroup
	retention time.Duration
	// oldest is the time of each partition's first record that is not stored.
	oldest map[int32]time.Time
	// oldestOwed is the time of the first record that each shard is owed.
	oldestOwed map[consumers.Shard]time.Time
	// recent is each partition's first offset within the rates' window, and stored how many were stored within it.
	recent, stored map[int32]int64
}

func (m *Monitor) lookAtKafka(ctx context.Context, now time.Time) (s topicState, err error) {
	if s.topic, s.positions, err = m.source.Positions(ctx, m.client, m.group); err != nil {
		return s, err
	}
	waiting := map[int32]int64{}
	for _, p := range s.positions {
		if p.Lag() > 0 {
			waiting[p.Partition] = p.Next()
		}
	}
	if s.oldest, err = m.source.Timestamps(ctx, s.topic, waiting); err != nil {
		return s, err
	}
	if s.oldestOwed, err = m.oldestOwed(ctx, s); err != nil {
		return s, err
	}
	if !slices.ContainsFunc(s.positions, func(p consumers.Position) bool { return !p.HasLeader }) {
		if s.recent, err = m.source.OffsetsAt(ctx, m.client, now.Add(-rateWindow)); err != nil {
			return s, err
		}
	}
	groups, err := kadm.NewClient(m.client).DescribeGroups(ctx, m.group)
	if err = cmp.Or(err, groups.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return s, err
	}
	s.group = groups[m.group]
	s.retention, err = topic.Retention(ctx, m.client, m.source.Topic)
	return s, err
}

func (m *Monitor) lookAtStorage(ctx context.Context, now time.Time) (_ *Storage, err error) {
	var s Storage
	if s.Shards, err = m.sink.Parts(ctx); err != nil {
		return nil, err
	}
	if s.FoldedReadings, s.ReplacedValues, err = m.sink.Folds(ctx, now.Add(-24*time.Hour)); err != nil {
		return nil, err
	}
	if s.DeadLetters, err = m.letters.Count(ctx, deadletters.Filter{}); err != nil {
		return nil, err
	}
	if s.RecentDeadLetters, err = m.letters.Count(ctx, deadletters.Filter{Since: now.Add(-time.Hour)}); err != nil {
		return nil, err
	}
	return &s, nil
}

// storedSince counts the offsets of each partition's confirmed batches.
func (m *Monitor) storedSince(ctx context.Context, seen topicState, since time.Time) (map[int32]int64, error) {
	stored := map[int32]int64{}
	for entry, err := range m.sink.Ledger(ctx, seen.topic, consumers.BatchAt(since)) {
		if err != nil {
			return nil, err
		}
		for _, r := range entry.Ranges {
			if int(r.Partition) < len(seen.positions) && r.End <= seen.positions[r.Partition].Mark.Offset {
				stored[r.Partition] += r.End - r.Start
			}
		}
	}
	return stored, nil
}

func (s topicState) flow(now time.Time) *Flow {
	f := &Flow{State: s.group.State, Members: []Member{}, Pending: []Pending{}}
	if len(s.group.Members) == 0 {
		f.State = "Empty"
	}
	pending := map[consumers.BatchID]int64{}
	for _, p := range s.positions {
		partition := Partition{ID: p.Partition, HasLeader: p.HasLeader}
		partition.StoreRate, partition.LagRecords = float64(s.stored[p.Partition])/rateWindow.Seconds(), p.Lag()
		if oldest, waits := s.oldest[p.Partition]; waits {
			partition.LagSeconds = max(now.Sub(oldest).Seconds(), 0)
		}
		if p.Committed {
			partition.Expired = max(p.Start-p.Mark.Needed(), 0)
		}
		if recent, known := s.recent[p.Partition]; known {
			f.ArrivalRate += float64(max(p.End-recent, 0)) / rateWindow.Seconds()
		}
		if p.Mark.IsPending() {
			pending[p.Mark.Pending.Batch] += p.Mark.Pending.End - p.Mark.Offset
		}
		f.add(partition.Load)
		f.Partitions = append(f.Partitions, partition)
	}
	for _, id := range slices.Sorted(maps.Keys(pending)) {
		f.Pending = append(f.Pending, Pending{id.String(), max(now.Sub(id.Time()).Seconds(), 0), pending[id]})
	}
	for _, described := range s.group.Members {
		member := Member{ID: described.MemberID, Host: strings.TrimPrefix(described.ClientHost, "/"), Partitions: []int32{}}
		if assigned, ok := described.Assigned.AsConsumer(); ok {
			for _, topic := range assigned.Topics {
				if topic.Topic == s.topic.Name {
					member.Partitions = slices.Sorted(slices.Values(topic.Partitions))
				}
			}
		}
		for _, partition := range member.Partitions {
			if int(partition) < len(f.Partitions) {
				member.add(f.Partitions[partition].Load)
			}
		}
		f.Members = append(f.Members, member)
	}
	return f
}
