package reshard_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/testenv"
)

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func (s *site) number(server int, query string) (n uint64) {
	s.t.Helper()
	testenv.Must(s.t, s.open(s.servers[server].Config()).Conn().QueryRow(s.t.Context(), query).Scan(&n))
	return n
}

// The last server joins under load, and the others before it.
func TestOneServerGrowsToSeveral(t *testing.T) {
	t.Parallel()
	servers := 3
	if testenv.IsLong() {
		servers = 5
	}
	last := servers - 1
	s, ctx := newSite(t, servers), t.Context()
	alone := s.cfg
	alone.ClickHouse = s.servers[0].Config()
	stopIngest := s.startIngest(alone)
	testenv.Must(t, s.send(2*devices))
	s.awaitStored()
	stopIngest()
	testenv.Must(t, s.cluster.Conn().Exec(ctx, "INSERT INTO saltline.devices_local (device, site) VALUES ('hot', 'north')"))

	allButLast := reshard.Request{Kind: reshard.Add, Shards: []string{s.servers[1].Addr(), "3", "4"}[:last-1]}
	plan, err := s.mover(nil).Plan(ctx, allButLast)
	testenv.Must(t, err)
	if tables := s.number(1, "SELECT count() FROM system.tables WHERE database = 'saltline'"); plan.Slots != 1024-1024/last || plan.AllRows != 2*devices || tables > 0 {
		t.Errorf("the dry run would move %d slots of %d rows, and made %d tables", plan.Slots, plan.AllRows, tables)
	}
	testenv.Must(t, s.mover(nil).Start(ctx, allButLast)) // With no ingest running.
	s.expectSlots(append(slices.Repeat([]int{1024 / last}, last), 0)...)
	s.expectExact()

	s.startIngest(s.cfg)
	stopWatching, stopLoad := s.watch(false), s.startLoad()
	var copied uint64
	mover := s.mover(func(move reshard.Move) {
		copied = move.RowsCopied
		if move.Step == reshard.Switch { // A member that starts now must leave the views alone.
			testenv.Must(t, s.service(s.cfg).Prepare(ctx))
		}
	})
	testenv.Must(t, mover.Start(ctx, reshard.Request{Kind: reshard.Add}))
	stopLoad()
	stopWatching()
	s.expectSlots(slices.Repeat([]int{1024 / servers}, servers)...)
	s.expectExact()

	const all = 2 * devices
	moved := s.number(last, fmt.Sprint("SELECT count() FROM saltline.readings_wide_local WHERE numbers[1] < ", all))
	share, fair := float64(moved)/all, 1/float64(servers)
	if t.Logf("%.1f%% of the rows moved", 100*share); copied < moved || share > 1.05*fair || share < 0.9*fair {
		t.Errorf("%d of %d rows moved, and %d were reported; want one in %d", moved, all, copied, servers)
	}
	for _, query := range []string{
		"SELECT count() FROM saltline.devices WHERE site = 'north'", "SELECT uniqExact(device) FROM saltline.salted_devices",
		"SELECT toUInt64(uniqExact(version) = 5) FROM saltline.shard_maps", "SELECT toUInt64(min(bitAnd(batch, 4095))) FROM saltline.batches",
	} {
		if got := s.number(last, query); got != 1 {
			t.Errorf("on the new shard, %s gives %d", query, got)
		}
	}
}

func TestDrainingTheServerOfTheDSN(t *testing.T) {
	t.Parallel()
	s, ctx := spreadSite(t, 2), t.Context()
	s.startIngest(s.cfg)
	testenv.Must(t, s.send(2000))
	s.awaitStored()

	// A reader that keeps its route past the move must get an error, and not what is left on the old owner.
	router := schema.NewRouter(s.cluster)
	before, err := router.Device(ctx, "d1")
	testenv.Must(t, err)
	slow := make(chan error, 1)
	mover := s.mover(func(move reshard.Move) {
		switch {
		case move.Step == reshard.Switch:
			s.startSlowQuery(slow)
		case strings.Contains(move.Note, "1 query"):
			testenv.Must(t, s.cluster.Conn().Exec(ctx, "KILL QUERY WHERE query_id = 'slow' ASYNC"))
		}
	})
	testenv.Must(t, mover.Start(ctx, reshard.Request{Kind: reshard.Drain, Shards: []string{"1"}}))
	select {
	case err := <-slow:
		expectError(t, err, "cancelled")
	case <-time.After(10 * time.Second):
		t.Error("the move did not wait for a query that began before the switch")
	}
	expectError(t, before.Conn.Exec(ctx, "SELECT count() FROM "+before.Table(schema.Readings)), "Unknown table")
	s.expectSlots(0, 1024)
	s.expectExact()
	expectError(t, s.mover(nil).Start(ctx, reshard.Request{Kind: reshard.Drain, Shards: []string{"2"}}), "no shard would be left")
	testenv.Must(t, s.mover(nil).Start(ctx, reshard.Request{Kind: reshard.Rebalance}))
	s.expectSlots(0, 1024)

	s.servers[0].Kill()
	testenv.Must(t, s.send(1000))
	left := s.open(s.servers[1].Config()).Conn()
	testenv.Eventually(t, func() error {
		var rows uint64
		if testenv.Must(t, left.QueryRow(ctx, "SELECT count() FROM saltline.readings_wide_local").Scan(&rows)); rows != 3000 {
			return fmt.Errorf("with the drained server gone, %d rows are stored", rows)
		}
		return nil
	})
}

// startSlowQuery returns once a query of the readings is running that does not end by itself.
func (s *site) startSlowQuery(outcome chan<- error) {
	conn := s.cluster.Conn()
	go func() {
		outcome <- conn.Exec(withQueryID(s.t.Context(), "slow"),
			"SELECT count() FROM system.numbers WHERE sleepEachRow(0.05) < (SELECT count() FROM saltline.readings) SETTINGS max_block_size = 1")
	}()
	testenv.Eventually(s.t, func() error {
		return conn.Exec(s.t.Context(), "SELECT throwIf(count() = 0) FROM system.processes WHERE query_id = 'slow'")
	})
}

func TestAQueryThatOutlastsTheDeleteKeepsItsRows(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	s, ctx := newSite(t, 2), t.Context()
	add := reshard.Request{Kind: reshard.Add}
	const rows = 3_000_000
	testenv.Must(t, s.cluster.Conn().Exec(ctx, `INSERT INTO `+testenv.ValueTable(t, s.cluster.Conn(), "saltline")+` (device, ts, value, slot, batch)
		SELECT toString(intDiv(number, 3000)), '2026-01-01', number, intDiv(number, 3000), 1 FROM numbers(?)`, rows))
	// The mover cannot see that this view reads readings. Until the test reads on, the server holds most rows back.
	testenv.Must(t, s.cluster.Conn().Exec(ctx, "CREATE VIEW saltline.mine AS SELECT value, repeat('x', 30) FROM saltline.readings"))
	result, err := s.cluster.Conn().Query(withQueryID(ctx, "mine"), "SELECT value FROM saltline.mine SETTINGS max_threads = 1, max_block_size = 8192")
	testenv.Must(t, err)
	defer result.Close()
	testenv.Must(t, s.mover(nil).Start(ctx, add))
	if read := s.number(0, "SELECT max(read_rows) FROM system.processes WHERE query_id = 'mine'"); read == 0 || read >= rows {
		t.Fatalf("the query had read %d rows when the move ended, so it shows nothing", read)
	}
	got := 0
	for result.Next() {
		got++
	}
	if testenv.Must(t, result.Err()); got != rows {
		t.Errorf("got %d rows, want %d", got, rows)
	}
}

func TestCancelAndRefusals(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t, 2), t.Context()
	stopIngest := s.startIngest(s.cfg)
	testenv.Must(t, s.send(2000))
	s.awaitStored()
	stopIngest()
	add, idle := reshard.Request{Kind: reshard.Add}, s.mover(nil)

	expectError(t, idle.Start(ctx, reshard.Request{Kind: reshard.Add, Shards: []string{"9"}}), `no shard "9"`)
	if err := errors.Join(idle.Resume(ctx), idle.Cancel(ctx)); !errors.Is(err, reshard.ErrNoMove) {
		t.Errorf("with no move to resume or cancel: %v", err)
	}
	misled := s.mover(nil)
	misled.Groups[s.cfg.Kafka.Topic] = "another"
	expectError(t, misled.Start(ctx, add), "check kafka.group")
	misled.Groups = nil
	expectError(t, misled.Start(ctx, add), "--also")

	s.interrupted(add, func(move reshard.Move) bool {
		if move.RowsCopied == 0 {
			return false
		}
		if err := idle.Cancel(ctx); !errors.Is(err, reshard.ErrRunning) {
			t.Errorf("a second mover got %v", err)
		}
		if status := s.status(); !status.MoveRunning || status.Move.Step != reshard.Copy || status.Shards[1].Incoming != 512 || status.Shards[1].Rows == 0 {
			t.Errorf("the status in the middle of the copy is %+v", status)
		}
		return true
	})
	expectError(t, idle.Start(ctx, reshard.Request{Kind: reshard.Rebalance}), "saltline shards cancel")
	testenv.Must(t, idle.Cancel(ctx))
	s.expectSlots(1024, 0)
	s.expectExact()

	s.interrupted(add, func(move reshard.Move) bool { return move.Step == reshard.Switch })
	expectError(t, idle.Cancel(ctx), "too late")
	target := s.open(s.servers[1].Config()).Conn()
	testenv.Must(t, target.Exec(ctx, "ALTER TABLE saltline.readings_wide_local DETACH PARTITION ID '20260101'"))
	expectError(t, idle.Resume(ctx), "so nothing is deleted")
	testenv.Must(t, target.Exec(ctx, "ALTER TABLE saltline.readings_wide_local ATTACH PARTITION ID '20260101'"))
	testenv.Must(t, idle.Resume(ctx))
	s.expectSlots(512, 512)
	s.expectExact()
}

func TestACopyMendsWhatAnEarlierTryLeft(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	s, ctx := newSite(t, 2), t.Context()
	s.startIngest(s.cfg)
	testenv.Must(t, s.send(2000))
	s.awaitStored()
	target := s.open(s.servers[1].Config()).Conn()
	strays := "INSERT INTO saltline.readings_wide_local (device, ts, metrics, numbers, slot, batch) SELECT 'stray', ?, 'n', [1], number, 1 FROM numbers(512)"
	testenv.Must(t, target.Exec(ctx, strays, "2026-03-01"))
	s.interrupted(reshard.Request{Kind: reshard.Add}, func(move reshard.Move) bool { return move.RowsCopied > 0 })
	testenv.Must(t, target.Exec(ctx, strays, "2026-01-01"))
	testenv.Must(t, target.Exec(ctx, "CREATE TABLE saltline.shard_staging_left AS saltline.readings_wide_local"))
	testenv.Must(t, s.mover(nil).Resume(ctx))
	s.expectExact()
}

func TestTheCopyKeepsToItsBandwidth(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	s := newSite(t, 2)
	testenv.Must(t, s.cluster.Conn().Exec(t.Context(), `INSERT INTO saltline.readings_wide_local (ts, metrics, numbers, batch) SELECT '2026-01-01', 'n', [rand64()], 1 FROM numbers(200000)`))
	var began time.Time
	var took time.Duration
	mover := s.mover(func(move reshard.Move) {
		if move.Step == reshard.Copy && began.IsZero() {
			began = time.Now()
		} else if move.Step == reshard.Switch {
			took = time.Since(began)
		}
	})
	mover.Bandwidth = 400_000 // A quarter of the values' random bytes.
	testenv.Must(t, mover.Start(t.Context(), reshard.Request{Kind: reshard.Add}))
	if took < 2*time.Second {
		t.Errorf("the copy took only %s", took)
	}
}
