package reshard_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

// All writes are for now, and one device has a fifth of them, under 16 salts.
// The sink is given the batches directly, so as not to wait for each to fall due.
func TestAHotDeviceLeavesNoShardHot(t *testing.T) {
	testenv.Long(t)
	s, ctx := spreadSite(t, 4), t.Context()
	sink, err := wiring.Sink(s.cfg, nil, slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	defer sink.Close()
	testenv.Must(t, sink.Migrate(ctx))
	epoch, err := sink.Epoch(ctx)
	testenv.Must(t, err)

	const batches, perBatch = 100, 1000
	var id consumers.BatchID
	for trial := range 20 {
		before := s.status().Shards
		for batch := range batches {
			var records []*kgo.Record
			for n := batch * perBatch; n < (batch+1)*perBatch; n++ {
				device, salt := fmt.Sprint("d", n), 0
				if n%hotEvery == 0 {
					device, salt = fmt.Sprint("hot-", trial), n/hotEvery%16+1
				}
				records = append(records, &kgo.Record{
					Key: reading.AppendKey(nil, device, time.Now(), salt), Value: fmt.Appendf(nil, `{"device":%q,"v":1}`, device), Timestamp: time.Now(),
				})
			}
			builder := sink.Begin()
			builder.Add(records)
			id = consumers.NewBatchID(time.Time{}, id, consumers.Topic{}, 0, epoch)
			sealed, err := builder.Seal(ctx, id)
			testenv.Must(t, err)
			testenv.Must(t, sealed.Store(ctx, consumers.Intent{Batch: id, Terms: sealed.Terms()}, time.Now()))
		}
		var rows []uint64
		for i, shard := range s.status().Shards {
			rows = append(rows, shard.Rows-before[i].Rows)
		}
		ratio := float64(slices.Max(rows)) * 4 / (batches * perBatch)
		if t.Logf("hot-%d: rows %v, busiest ÷ mean %.3f", trial, rows, ratio); ratio < 1 || ratio > 1.05 {
			t.Fail()
		}
	}
}

func TestRebalancingFollowsTheWeights(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	s := spreadSite(t, 2)
	testenv.Must(t, s.send(2000))
	stopIngest := s.startIngest(s.cfg)
	s.awaitStored()
	stopIngest()
	weighted := []testenv.Shard{{Weight: 1, Replicas: s.servers[:1]}, {Weight: 3, Replicas: s.servers[1:]}}
	testenv.Redefine(t, s.servers[0], weighted...)
	testenv.Redefine(t, s.servers[1], weighted[1])
	rebalance := reshard.Request{Kind: reshard.Rebalance}
	expectError(t, s.mover(nil).Start(t.Context(), rebalance), "make remote_servers the same")

	// The order of the shards does not matter.
	testenv.Redefine(t, s.servers[1], weighted[1], weighted[0])
	testenv.Must(t, s.mover(nil).Start(t.Context(), rebalance))
	s.expectSlots(256, 768)
	s.expectExact()
	testenv.Must(t, checkFirst(s.open(s.servers[1].Config()), 2000))
}
