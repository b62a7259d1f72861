package ingest_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/query"
	"github.com/saltline/saltline/internal/testenv"
)

func newSpreadSite(t *testing.T) (s *site, second *embedded.Server) {
	t.Helper()
	s = newSite(t, func(cfg *config.Config) {
		servers := testenv.PrivateClickHouse(t, 2)
		second, cfg.ClickHouse = servers.Servers[1], servers.Config()
	})
	return s, second
}

// confirmWithDebts waits until every record is confirmed, and requires that some are owed to a shard.
func (s *site) confirmWithDebts() {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		for _, p := range s.positions() {
			if p.Mark.Offset != p.End || len(p.Mark.Owed) != 1 {
				return fmt.Errorf("partition %d ends at %d, and has the mark %+v", p.Partition, p.End, p.Mark)
			}
		}
		return nil
	})
}

func TestAShardThatIsDownHoldsUpNoOtherAndCatchesUp(t *testing.T) {
	s, second := newSpreadSite(t)
	// The shard goes down between the note of a batch and its rows.
	s.send(404)
	first := s.start(at("batch noted"))
	first.awaitFreeze()
	second.Kill()
	first.thaw()
	s.confirmWithDebts()
	var share uint64
	s.must(s.conn.QueryRow(t.Context(), s.sql("SELECT count() FROM db.readings_wide_local")).Scan(&share))
	if err := s.conn.Exec(t.Context(), s.sql("SELECT count() FROM db.readings")); err == nil || share == 0 || share == 404 {
		t.Errorf("the first shard holds %d of 404 readings, and a query of all gave %v", share, err)
	}

	// Its first record has the age of the test, and the topic keeps it for a week.
	owed := regexp.MustCompile(`(?m)^SHARD +ID +RECORDS OWED +LAG +HEADROOM\n.*\n\S+ +\S+ +0 .*\n\(down\) +\S+ +404 +\S+s +7.0 days`)
	if out, _, _ := testenv.Run(t, "saltline", "status", "--config", testenv.ConfigFile(t, s.cfg)); !owed.MatchString(out) || !strings.Contains(out, "The other shards go on") {
		t.Errorf("status does not show what the shard is owed:\n%s", out)
	}

	// A member that starts meanwhile takes over the debts, and adds to them.
	s.must(first.stop())
	s.send(404)
	s.cfg.Ingest.Listen = "127.0.0.1:0"
	member := testenv.Start(t, "ingest", "run", "--config", testenv.ConfigFile(t, s.cfg))
	s.confirmWithDebts()
	s.expect("SELECT toString(count()) FROM db.readings_wide_local", fmt.Sprint(2*share))
	s.must(second.Start(t.Context()))
	member.WaitFor("a shard is back")
	s.prepare()
	s.exactlyOnce()

	// One that is frozen keeps its connections, and may yet store what they had brought.
	s.must(syscall.Kill(second.Pid(), syscall.SIGSTOP))
	s.send(404)
	s.confirmWithDebts()
	s.must(syscall.Kill(second.Pid(), syscall.SIGCONT))
	s.exactlyOnce()
}

func TestAShardThatComesBackWithLessStopsTheMembers(t *testing.T) {
	s, second := newSpreadSite(t)
	s.send(100)
	m := s.start(nil)
	s.drain()
	restored := *s
	restored.conn = testenv.ClickHouseConn(t, second.Config())
	restored.exec("TRUNCATE TABLE db.readings_wide_local", "TRUNCATE TABLE db.batches")
	second.Kill()
	s.send(100)
	s.confirmWithDebts()
	s.must(second.Start(t.Context()))
	<-m.ended
	if _, stops := errors.AsType[*consumers.StopError](m.err); !stops {
		t.Fatalf("the member ended with %v", m.err)
	}
	s.awaitEmptyGroup()
	s.prepare()
	s.resume(consumers.FromStored)
	s.store()
	s.exactlyOnce()
}

func TestLiveReadingsPassABackfill(t *testing.T) {
	s := newSite(t, onePartition)
	var days []*kgo.Record
	for ; s.sent < 20; s.sent++ {
		days = append(days, kgo.StringRecord(fmt.Sprintf(`{"device":"old","ts":%d,"n":%d}`, 1_000_000_000+s.sent*86400, s.sent)))
	}
	s.produce(days...)
	// These inserts take as long as hundreds would.
	m := s.start(func(line string) bool {
		if at("inserting piece")(line) && at(" piece=115")(line) {
			time.Sleep(time.Second)
		}
		return at("batch caught up")(line)
	})
	m.awaitLine("batch deferred")
	s.send(1)
	s.expect("SELECT toString(count()) FROM db.readings WHERE device != 'old'", "1")
	if !slices.ContainsFunc(s.positions(), func(p consumers.Position) bool { return p.Mark.Needed() == 0 }) {
		t.Error("the backfill's records are no longer held back from retention")
	}
	c, err := connect.Cluster(s.cfg.ClickHouse)
	s.must(err)
	defer c.Close()
	testenv.Eventually(t, func() error {
		page, err := query.NewReader(c, s.cfg.Query).Page(t.Context(), query.Request{Kind: query.Latest, Device: "old"})
		if err == nil && !strings.Contains(page.Notice, "catching up") {
			err = fmt.Errorf("an answer with gaps has the notice %q", page.Notice)
		}
		return err
	})
	m.thaw()
	s.exactlyOnce()
}

// A backup that is taken while a shard catches up has new batches, and a hole before them.
func TestResumeLooksAsFarBackAsAShardWasOwed(t *testing.T) {
	s := newSite(t, onePartition)
	first := s.storeAged(3*time.Hour, 0)
	s.storeAged(2*time.Hour, first)
	s.storeAged(time.Hour, first)
	s.storeAged(0, first)
	s.drop(fmt.Sprint("batch = ", first), "readings_wide_local")
	s.resume(consumers.FromStored)
	s.store()
	s.exactlyOnce()
}

func TestNothingExpiresThatAnUnfinishedBatchMayAddTo(t *testing.T) {
	const day = 24 * time.Hour
	s := newSite(t, onePartition, func(cfg *config.Config) { cfg.Storage.Retention = 10 * day })
	s.exec("INSERT INTO " + testenv.ValueTable(t, s.conn, s.cfg.ClickHouse.Database) + " (ts, value) SELECT now() - toIntervalDay(arrayJoin([12, 20]) AS age), age")
	topic, _, err := consumers.Source{Topic: s.cfg.Kafka.Topic}.Describe(t.Context(), s.client)
	s.must(err)
	owing := fmt.Sprintf(`{"saltline":2,"topic":"%s","owed":[{"shard":1,"first":%d}]}`, topic.ID, consumers.BatchAt(time.Now().Add(-4*day)))
	s.commit(kadm.Offset{LeaderEpoch: -1, Metadata: owing})
	_, err = s.service.ApplyRetention(t.Context(), func(ingest.RetentionChange) error { return nil })
	s.must(err)
	s.expect("SELECT toString(value) FROM db.readings", "12")
}
