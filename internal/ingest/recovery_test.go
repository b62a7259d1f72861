package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

func (s *site) mover() *reshard.Mover {
	shards, err := connect.Cluster(s.cfg.ClickHouse)
	s.must(err)
	s.t.Cleanup(func() { _ = shards.Close() })
	return &reshard.Mover{
		Cluster: shards, Kafka: s.client, Groups: map[string]string{s.cfg.Kafka.Topic: s.cfg.Kafka.Group},
		Planned: func(reshard.Plan) {}, Report: func(reshard.Move) {}, SkipDiskCheck: true,
	}
}

// storeBatches stores that many batches of 100 readings, and returns their ids.
func (s *site) storeBatches(count int) (ids []consumers.BatchID) {
	for range count {
		s.send(100)
		s.store()
		ids = append(ids, s.positions()[0].Mark.Stored)
	}
	return ids
}

func (s *site) drop(condition string, tables ...string) {
	for _, table := range tables {
		s.exec(fmt.Sprintf("ALTER TABLE db.%s DELETE WHERE %s SETTINGS mutations_sync = 2", table, condition))
	}
}

// awaitEmptyGroup allows for a process that gave up on leaving a slow broker, and so is listed until its session ends.
func (s *site) awaitEmptyGroup() {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		groups, err := s.admin.DescribeGroups(s.t.Context(), s.cfg.Kafka.Group)
		if err == nil && len(groups[s.cfg.Kafka.Group].Members) > 0 {
			err = errors.New("the group still has a member")
		}
		return err
	})
}

func (s *site) resume(from consumers.From) consumers.Resumed {
	s.t.Helper()
	s.awaitEmptyGroup()
	done, err := s.service.Resume(s.t.Context(), consumers.ResumeOptions{From: from})
	s.must(err)
	return done
}

func (s *site) finds(texts ...string) {
	s.t.Helper()
	found := s.findings()
	if len(found) != len(texts) || slices.ContainsFunc(texts, func(text string) bool { return !slices.ContainsFunc(found, at(text)) }) {
		s.t.Errorf("verify found %q, want %q", found, texts)
	}
}

func TestVerifyNamesWhatDiffers(t *testing.T) {
	s := newSite(t, onePartition)
	s.produce(kgo.StringRecord(`{"device":"é","values":{"zero":-0.0,"big":9007199254740993,"on":true,"mode":"eco","none":""},"tags":{"a":"b"}}`),
		kgo.StringRecord("\xff"))
	ids := s.storeBatches(5)
	s.finds()
	s.drop(fmt.Sprintf("batch = %d", ids[0]), "dead_letters_local")
	s.drop("numbers[1] = 150", "readings_wide_local")
	s.exec("ALTER TABLE db.readings_wide_local UPDATE numbers = [250.5] WHERE numbers[1] = 250 SETTINGS mutations_sync = 2")
	s.drop(fmt.Sprintf("batch = %d", ids[3]), "batches")
	s.finds("0 dead letters are stored, and Kafka's records give 1", "99 rows are stored, and Kafka's records give 100; offsets [0:102-202]",
		"the counts agree, but the checksum", "no batch covers the 100 offsets from 302 up to 402", "the ledger does not list: 1 in all, from "+ids[3].String())

	file := testenv.ConfigFile(t, s.cfg)
	if out, _, code := testenv.Run(t, "saltline", "verify", "--config", file); code != 5 || !strings.Contains(out, "batch "+ids[1].String()) {
		t.Errorf("verify gave code %d and:\n%s", code, out)
	}
	since := ids[3].Time().Add(10 * time.Millisecond).Format(time.RFC3339Nano)
	if out, _, code := testenv.Run(t, "saltline", "verify", "--config", file, "--since", since); code != 0 || !strings.Contains(out, "compared: 1 (rows: 100,") {
		t.Errorf("verify of the last batch gave code %d and:\n%s", code, out)
	}
}

func TestOffsetsThatCannotBeTrustedStopTheMembers(t *testing.T) {
	for text, spoil := range map[string]func(*site, []kadm.Offset){
		"its commit is missing":   func(s *site, _ []kadm.Offset) { s.loseOffsets() },
		"made by another program": func(s *site, _ []kadm.Offset) { s.commit(kadm.Offset{Partition: 1, LeaderEpoch: -1}) },
		"went back":               func(s *site, earlier []kadm.Offset) { s.commit(earlier...) },
	} {
		t.Run(text, func(t *testing.T) {
			s := newSite(t)
			s.storeBatches(1)
			earlier := s.commits()
			s.storeBatches(1)
			s.send(100)
			spoil(s, earlier)
			s.refuses(text)
			if out, errs, code := testenv.Run(t, "ingest", "resume", "--from", "stored", "--config", testenv.ConfigFile(t, s.cfg)); code != 0 ||
				!strings.Contains(out, " 100  offsets left") {
				t.Errorf("resume gave code %d and:\n%s%s", code, out, errs)
			}
			s.start(nil)
			s.exactlyOnce()
		})
	}
}

func TestResumeAfterARestore(t *testing.T) {
	s := newSite(t)
	ids := s.storeBatches(4)
	s.send(100)
	s.start(at("batch noted")).expel()
	// The rows are from an earlier moment than the ledger, and in the middle of a batch.
	s.drop(fmt.Sprintf("batch > %d", ids[2]), "batches")
	s.drop(fmt.Sprintf("batch > %[1]d OR batch = %[1]d AND toDate(ts) = '2026-01-02'", ids[1]), "readings_wide_local")
	s.refuses("as after a restore")
	if done := s.resume(consumers.FromStored); done.Repaired != 3 || done.Filled != 100 || done.Differing != 0 {
		t.Errorf("got %+v, want two batches of the ledger and the pending one repaired, and the hole between them filled", done)
	}
	if again := s.resume(consumers.FromEarliest); again.Repaired != 0 || again.Filled != 0 {
		t.Errorf("a second resume did %+v", again)
	}
	s.send(100)
	s.start(nil)
	s.exactlyOnce()
}

func TestResumeAfterTheDatabaseIsGone(t *testing.T) {
	s := newSite(t)
	s.storeBatches(2)
	s.exec("DROP DATABASE " + s.cfg.ClickHouse.Database + " SYNC")
	s.prepare()
	s.refuses("as after a restore")
	s.resume(consumers.FromStored)
	s.start(nil)
	s.exactlyOnce()
}

func TestResumeFromAChosenPoint(t *testing.T) {
	s := newSite(t)
	s.storeBatches(1)
	s.send(100)
	if done := s.resume(consumers.FromLatest); done.Skipped != 100 || done.Left != 0 {
		t.Errorf("got %+v, want 100 skipped", done)
	}
	time.Sleep(2 * time.Millisecond) // Kafka's timestamps are in milliseconds.
	point := time.Now()
	s.send(100)
	s.resume(consumers.FromLatest)
	s.storeBatches(1)
	s.holds(200)
	_, err := s.service.Resume(t.Context(), consumers.ResumeOptions{From: consumers.FromTime, Time: point})
	s.must(err)
	s.holds(300)
	s.resume(consumers.FromEarliest)
	s.exactlyOnce()
}

func TestAKilledResumeCanBeRunAgain(t *testing.T) {
	for _, step := range []string{"batch noted", "piece inserted", "storing a hole", "batch stored"} {
		t.Run(step, func(t *testing.T) {
			s := newSite(t, onePartition)
			ids := s.storeBatches(3)
			s.drop(fmt.Sprintf("batch = %d", ids[1]), "batches")
			s.drop(fmt.Sprintf("batch > %d", ids[0]), "readings_wide_local")
			killed := s.spawn(at(step), func(ctx context.Context, options consumers.Options, sink consumers.Archive) error {
				_, err := consumers.Resume(ctx, options, sink, consumers.ResumeOptions{})
				return err
			})
			killed.awaitFreeze()
			if _, err := s.service.Resume(t.Context(), consumers.ResumeOptions{}); !errors.Is(err, consumers.ErrGroupInUse) {
				t.Errorf("a second resume beside the first gave %v", err)
			}
			killed.expel()
			s.refuses("a resume was begun and has not ended")
			s.resume(consumers.FromStored)
			// It was only stalled, after all.
			killed.thaw()
			<-killed.ended
			s.exactlyOnce()
		})
	}
}

func TestResumeRefusesWhileAMemberRuns(t *testing.T) {
	s := newSite(t)
	s.start(nil).awaitLine("partitions assigned")
	if _, err := s.service.Resume(t.Context(), consumers.ResumeOptions{From: consumers.FromLatest}); !errors.Is(err, consumers.ErrGroupInUse) {
		t.Errorf("got %v", err)
	}
	s.send(100)
	s.exactlyOnce()
}

func TestResumeNeverDoublesRowsThatTheLedgerLost(t *testing.T) {
	s := newSite(t, onePartition)
	ids := s.storeBatches(3)
	s.drop(fmt.Sprintf("batch > %d", ids[0]), "batches")
	for text, how := range map[string]consumers.ResumeOptions{
		"could be stored twice": {From: consumers.FromStored},
		"could lose records":    {From: consumers.FromTime, Time: ids[1].Time().Add(10 * time.Millisecond), DeleteUnlisted: true},
	} {
		if _, err := s.service.Resume(t.Context(), how); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
		s.awaitEmptyGroup()
	}
	s.holds(300)
	done, err := s.service.Resume(t.Context(), consumers.ResumeOptions{From: consumers.FromEarliest, DeleteUnlisted: true})
	if err != nil || done.Deleted != 2 {
		t.Fatalf("got %+v and %v", done, err)
	}
	s.start(nil)
	s.exactlyOnce()
}

func TestResumeRestoresBatchesFromBeforeAMove(t *testing.T) {
	var servers *embedded.ClickHouse
	s := newSite(t, func(cfg *config.Config) {
		servers = testenv.PrivateClickHouse(t, 2)
		cfg.ClickHouse = servers.Servers[0].Config()
	})
	s.storeBatches(2)
	s.cfg.ClickHouse = servers.Config()
	s.prepare()
	m := s.start(nil)
	s.must(s.mover().Start(t.Context(), reshard.Request{Kind: reshard.Add}))
	s.must(m.stop())
	s.exactlyOnce()
	s.must(testenv.ClickHouseConn(t, servers.Servers[1].Config()).Exec(t.Context(), s.sql("TRUNCATE TABLE db.readings_wide_local")))
	s.finds("rows are stored", "rows are stored")
	s.resume(consumers.FromStored)
	s.exactlyOnce()
}

func TestABrokerLosesRecordsAndTheLogGrowsAgain(t *testing.T) {
	var (
		broker  *embedded.Broker
		options = embedded.BrokerOptions{Dir: t.TempDir(), NoSync: true}
		backup  = t.TempDir()
	)
	boot := func(dir string) []string {
		var err error
		options.Dir = dir
		if broker, err = embedded.StartBroker(t.Context(), options); err != nil {
			t.Fatal(err)
		}
		return broker.ListenAddrs()
	}
	s := newSite(t, onePartition, func(cfg *config.Config) { cfg.Kafka.Brokers = boot(options.Dir) })
	defer func() { broker.Close() }()
	reboot := func(dir string) {
		s.cfg.Kafka.Brokers = boot(dir)
		s.prepare()
	}
	s.send(60)
	broker.Close()
	s.must(os.CopyFS(backup, os.DirFS(options.Dir)))
	reboot(options.Dir)
	s.send(40)
	s.store()
	commits := s.commits()
	broker.Close()

	// A new leader takes over with only the first 60 records.
	reboot(backup)
	broker.ShufflePartitionLeaders()
	s.commit(commits...)
	s.send(100)
	s.refuses("Kafka has lost its records from 60 on")
	if done := s.resume(consumers.FromStored); done.Truncated != 1 || done.Left != 100 {
		t.Errorf("got %+v", done)
	}
	s.store()
	s.exactlyOnce()
}
