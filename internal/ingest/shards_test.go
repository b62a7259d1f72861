package ingest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

// pair is a site with one partition and two servers of its own.
type pair struct {
	*site
	servers []*embedded.Server
	backups string
}

// newPair has its slots on the first server alone, unless spread is set.
func newPair(t *testing.T, spread bool) *pair {
	t.Helper()
	testenv.Long(t)
	p := &pair{backups: t.TempDir()}
	p.site = newSite(t, onePartition, func(cfg *config.Config) {
		servers := testenv.PrivateClickHouse(t, 2)
		if p.servers, cfg.ClickHouse = servers.Servers, servers.Config(); !spread {
			cfg.ClickHouse.Cluster = ""
		}
	})
	return p
}

func (p *pair) joinCluster() {
	p.cfg.ClickHouse.Cluster = embedded.ClusterName
	p.prepare()
}

// on is the site as one of its servers answers for it.
func (p *pair) on(server int) *site {
	s := *p.site
	s.conn = testenv.ClickHouseConn(p.t, p.servers[server].Config())
	return &s
}

func (p *pair) backup(server int) string {
	return fmt.Sprintf("File('%s/%d')", p.backups, server)
}

func (p *pair) backUp(servers ...int) {
	for _, i := range servers {
		server := p.servers[i]
		p.must(os.MkdirAll(server.OverridesDir(), 0o700))
		allowed := "<clickhouse><backups><allowed_path>" + p.backups + "</allowed_path></backups></clickhouse>"
		p.must(os.WriteFile(filepath.Join(server.OverridesDir(), "backups.xml"), []byte(allowed), 0o600))
		server.Kill()
		p.must(server.Start(p.t.Context()))
		p.on(i).exec("BACKUP DATABASE saltline TO " + p.backup(i))
	}
	p.prepare() // The service's connections did not outlast the restart.
}

func (p *pair) wipe(server int) { p.on(server).exec("DROP DATABASE saltline SYNC") }

func (p *pair) restore(server int) {
	p.wipe(server)
	p.on(server).exec("RESTORE DATABASE saltline FROM " + p.backup(server))
}

func (p *pair) exactlyOnceOnBoth() {
	p.t.Helper()
	p.exactlyOnce()
	p.on(1).holds(p.sent)
}

// storeHoursAgo stores a batch of 100 readings for each age, under the first shard map.
func (p *pair) storeHoursAgo(ages ...int) {
	for _, hours := range ages {
		p.storeAged(time.Duration(hours)*time.Hour, 0)
	}
	p.resume(consumers.FromStored)
}

// storeAged stores 100 readings of the one partition as a batch of some age, with no commit.
func (s *site) storeAged(age time.Duration, owedSince consumers.BatchID) (id consumers.BatchID) {
	records := s.readings(100)
	s.produce(records...)
	writer := s.spawn(nil, func(ctx context.Context, options consumers.Options, sink consumers.Archive) error {
		topic, _, err := options.Describe(ctx, s.client)
		if err != nil {
			return err
		}
		builder := sink.Begin()
		builder.Add(records)
		id = consumers.NewBatchID(time.Now().Add(-age), 0, topic, 0, 1)
		batch, err := builder.Seal(ctx, id)
		if err != nil {
			return err
		}
		ranges := []consumers.Range{{Start: records[0].Offset, End: records[99].Offset + 1}}
		return batch.Store(ctx, consumers.Intent{Topic: topic, Batch: id, Ranges: ranges, Terms: batch.Terms(), OwedSince: owedSince}, time.Now())
	})
	<-writer.ended
	s.must(writer.err)
	return id
}

// beginAdd leaves a move to the second server at the start of its copy.
func (p *pair) beginAdd() {
	p.t.Helper()
	ctx, cancel := context.WithCancel(p.t.Context())
	defer cancel()
	mover := p.mover()
	mover.Report = func(move reshard.Move) {
		if move.Step == reshard.Copy {
			cancel()
		}
	}
	if err := mover.Start(ctx, reshard.Request{Kind: reshard.Add}); ctx.Err() == nil {
		p.t.Fatalf("the move ended with %v before its copy", err)
	}
}

// leavePendingInAMove leaves a batch that is to be written to both servers, and is on neither.
func (p *pair) leavePendingInAMove() {
	p.joinCluster()
	p.beginAdd()
	p.send(100)
	p.start(at("intent committed")).expel()
}

// cancelMove has a member finish the pending batch once the cancellation has ended the double writes.
func (p *pair) cancelMove(mover *reshard.Mover) {
	cancelled := make(chan error, 1)
	go func() { cancelled <- mover.Cancel(p.t.Context()) }()
	p.on(1).expect("SELECT toString(max(version)) FROM db.shard_maps", "3")
	p.store()
	p.must(<-cancelled)
}

func (p *pair) warns(done consumers.Resumed, text string) {
	p.t.Helper()
	if text == "" && done.Warnings != nil || text != "" && !slices.ContainsFunc(done.Warnings, at(text)) {
		p.t.Errorf("the resume warned of %q, want %q", done.Warnings, text)
	}
}

func TestResumeReplacesTheViewsThatABackupBringsBack(t *testing.T) {
	for name, before := range map[string]struct {
		spread bool
		move   reshard.Request
	}{
		"of a server on its own": {false, reshard.Request{Kind: reshard.Add}},
		"of a cluster":           {true, reshard.Request{Kind: reshard.Drain, Shards: []string{"1"}}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, before.spread)
			p.storeBatches(1)
			p.backUp(0)
			p.joinCluster()
			p.must(p.mover().Start(t.Context(), before.move))
			p.storeBatches(1)
			p.restore(0)
			p.warns(p.resume(consumers.FromStored), "")
			p.exactlyOnceOnBoth()
			p.expect("SELECT toString(uniqExact(version)) FROM db.shard_maps", "3")
		})
	}
}

func TestResumeLeavesTheViewsToAnUnfinishedMove(t *testing.T) {
	p := newPair(t, false)
	p.storeBatches(1)
	p.joinCluster()
	p.beginAdd()
	p.warns(p.resume(consumers.FromStored), "move between shards is unfinished")
	p.expect("SELECT engine FROM system.tables WHERE database = 'saltline' AND name = 'readings'", "View")
	p.must(p.mover().Resume(t.Context()))
	p.exactlyOnceOnBoth()
}

func TestResumeRestoresRowsThatMovedInAfterTheBackup(t *testing.T) {
	p := newPair(t, true)
	p.storeHoursAgo(4, 3, 2, 1)
	p.backUp(0, 1)
	p.must(p.mover().Start(t.Context(), reshard.Request{Kind: reshard.Drain, Shards: []string{"1"}}))
	p.restore(1)
	p.expire(0, 100)
	done := p.resume(consumers.FromStored)
	gainer := p.on(1)
	gainer.expect("SELECT toString(count()) FROM db.readings_wide_local WHERE numbers[1] >= 100", "300")
	p.warns(done, "backup of "+p.servers[0].Addr())

	// What Kafka no longer has comes back as docs/operations.md says.
	gainer.exec("RESTORE TABLE saltline.readings_wide_local AS saltline.moved FROM "+p.backup(0),
		`INSERT INTO saltline.readings_wide_local SELECT * FROM saltline.moved
		WHERE (SELECT argMax(owners, version) FROM saltline.shard_maps)[slot + 1] = (SELECT id FROM saltline.shard_identity)
		  AND (batch, slot) NOT IN (SELECT batch, slot FROM saltline.readings_wide_local)`)
	p.exactlyOnceOnBoth()
}

func TestABlankServerTakesALostShardsPlace(t *testing.T) {
	for lost, name := range []string{"the server of the DSN", "another"} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, true)
			p.storeHoursAgo(3, 2, 1)
			p.expire(0, 100)
			blank, other := p.on(lost), p.on(1-lost)
			other.exec("INSERT INTO db.devices_local (device, attributes) VALUES ('d1', {'a': 'b'})", "INSERT INTO db.salted_devices VALUES ('d1')")
			var id string
			var beyondKafka uint64
			p.must(blank.conn.QueryRow(t.Context(), `SELECT leftPad(lower(hex(assumeNotNull((SELECT id FROM saltline.shard_identity)))), 8, '0'), count()
				FROM saltline.readings_wide_local WHERE numbers[1] < 100`).Scan(&id, &beyondKafka))
			p.send(100)
			p.start(at("batch noted")).expel()
			p.wipe(lost)

			file := testenv.ConfigFile(t, p.cfg)
			ingest := func(wantCode int, want string, args ...string) {
				t.Helper()
				if out, errs, code := testenv.Run(t, "ingest", append(args, "--config", file)...); code != wantCode || !strings.Contains(out+errs, want) {
					t.Fatalf("%s gave code %d and:\n%s%s\nwant %d and %q", args, code, out, errs, wantCode, want)
				}
			}
			replace := func(pair string) []string { return []string{"resume", "--from", "stored", "--replace", pair} }
			if lost == 1 { // This has the blank server draw an id of its own.
				ingest(1, "ingest resume --from earliest --replace "+id+"=", "resume", "--from", "stored")
			}
			ingest(2, "--replace", replace("nonsense="+p.servers[lost].Addr())...)
			ingest(1, "holds no slots", replace("00000001="+p.servers[lost].Addr())...)
			ingest(1, "is not in the cluster", replace(id+"=elsewhere:9000")...)
			ingest(1, "is not blank", replace(id+"="+p.servers[1-lost].Addr())...)
			p.servers[1].Kill()
			ingest(4, "every listed shard must answer", replace(id+"="+p.servers[lost].Addr())...)
			p.must(p.servers[1].Start(t.Context()))
			for range 2 {
				ingest(0, "older than Kafka holds are lost", replace(id+"="+p.servers[lost].Addr())...)
			}

			p.storeBatches(1)
			blank.holds(p.sent - int(beyondKafka))
			other.holds(p.sent - int(beyondKafka))
			p.finds()
			for query, want := range map[string]string{"count() FROM db.devices": "1", "uniqExact(device) FROM db.salted_devices": "1", "uniqExact(batch) FROM db.batches": "5"} {
				blank.expect("SELECT toString((SELECT "+query+"))", want)
			}
		})
	}
}

func TestTheTargetOfACancelledMoveIsAddedAgain(t *testing.T) {
	p := newPair(t, false)
	p.leavePendingInAMove()
	p.cancelMove(p.mover())
	p.beginAdd()
	p.send(100)
	m := p.start(nil)
	testenv.Eventually(t, func() error {
		select {
		case <-m.ended:
			t.Fatalf("the member stopped: %v", m.err)
		default:
		}
		return p.conn.Exec(t.Context(), "SELECT throwIf(count() < 200) FROM saltline.readings")
	})
	p.must(p.mover().Resume(t.Context()))
	p.exactlyOnceOnBoth()
}

// The new owner of a cancelled move's batch leaves the target out, so no token stops the stalled insert there.
func TestAMoveWaitsForAStalledInsertBeforeItDeletes(t *testing.T) {
	p := newPair(t, false)
	p.leavePendingInAMove()
	pending, target := p.positions()[0].Mark.Pending, p.on(1)
	toTarget := func(line string) bool { return at("inserting piece")(line) && at(p.servers[1].Addr())(line) }
	stalled := p.spawn(toTarget, func(ctx context.Context, options consumers.Options, sink consumers.Archive) error {
		topic, _, err := options.Describe(ctx, p.client)
		if err != nil {
			return err
		}
		intent := consumers.Intent{Topic: topic, Batch: pending.Batch, Ranges: []consumers.Range{{End: pending.End}}, Terms: pending.Terms}
		batch, _, err := options.Rebuild(ctx, p.client, sink, intent)
		if err != nil {
			return err
		}
		return batch.Store(ctx, intent, time.Now())
	})
	stalled.awaitFreeze()

	mover := p.mover()
	mover.Horizon = 8 * time.Second
	mover.Report = func(move reshard.Move) {
		if strings.Contains(move.Note, "no stalled insert can land") {
			time.AfterFunc(mover.Horizon/2, stalled.thaw)
		}
	}
	p.cancelMove(mover)
	<-stalled.ended
	p.must(stalled.err)
	stalled.awaitLine("piece inserted batch=" + pending.Batch.String() + " shard=" + p.servers[1].Addr())
	var strays uint64
	if p.must(target.conn.QueryRow(t.Context(), "SELECT count() FROM saltline.readings_wide_local").Scan(&strays)); strays > 0 {
		t.Errorf("the stalled insert left %d rows on the target", strays)
	}
	p.exactlyOnceOnBoth()
}
