package ingest_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

func TestTwoNewOwnersFinishADeadMembersBatch(t *testing.T) {
	for _, step := range []string{"intent committed", "batch noted", "piece inserted", "batch stored"} {
		t.Run(step, func(t *testing.T) {
			s := newSite(t)
			s.send(400)
			s.start(at(step)).expel()
			s.start(nil)
			s.start(nil)
			s.exactlyOnce()
			s.expect("SELECT toString(sum(count)) FROM db.readings_hourly", "400")
		})
	}
}

func TestAStalledMemberWakesAfterFiftyMoreInserts(t *testing.T) {
	s := newSite(t)
	s.send(400)
	stalled := s.start(at("inserting piece"))
	stalled.expel()
	s.store()
	// The window of tokens counts inserts, and each day is one.
	for day := range 50 {
		s.produce(kgo.StringRecord(fmt.Sprintf(`{"device":"a","ts":%d,"n":%d}`, 1_767_225_600-day*86400, s.sent)))
		if s.sent++; day%10 == 9 {
			s.store()
		}
	}
	stalled.thaw()
	s.send(4) // For which it must end its old batch and rejoin.
	s.exactlyOnce()
}

func TestOneShardOfTwoIsWrittenAndEverySettingChanges(t *testing.T) {
	var servers *embedded.ClickHouse
	s := newSite(t, func(cfg *config.Config) {
		servers = testenv.PrivateClickHouse(t, 2)
		cfg.ClickHouse = servers.Config()
	})
	s.send(400)
	s.start(func(line string) bool { return at("inserting piece")(line) && at(servers.Servers[1].Addr())(line) }).expel()
	s.expect("SELECT toString(uniqExact(_partition_id)) FROM db.readings_wide_local", "2")

	// The move publishes a new map, and waits for a member.
	moved := make(chan error, 1)
	mover := s.mover()
	go func() {
		moved <- mover.Start(t.Context(), reshard.Request{Kind: reshard.Drain, Shards: []string{servers.Servers[1].Addr()}})
	}()
	s.expect("SELECT toString(max(version)) FROM db.shard_maps", "2")
	s.cfg.Ingest.Memory, s.cfg.Limits.Earliest = 128e6, "2026-06-01T00:00:00Z" // Which would refuse every reading.
	s.start(nil)
	s.must(<-moved)
	s.exactlyOnce()
	s.expect("SELECT toString(count()) FROM db.dead_letters", "0")
}

func TestAnOutageOfClickHouseOnlyDelays(t *testing.T) {
	var server *embedded.Server
	s := newSite(t, func(cfg *config.Config) {
		server = testenv.PrivateClickHouse(t, 1).Servers[0]
		cfg.ClickHouse = server.Config()
	})
	s.send(400)
	m := s.start(at("batch noted"))
	m.awaitFreeze()
	server.Kill()
	m.thaw()
	s.send(400)
	m.awaitLine("pause=400ms")
	for _, p := range s.positions() {
		if p.Mark.Offset != 0 {
			t.Errorf("partition %d has moved on to %d", p.Partition, p.Mark.Offset)
		}
	}
	s.must(server.Start(t.Context()))
	s.exactlyOnce()
	s.expect("SELECT toString(count()) FROM db.dead_letters", "0")
}

func TestRetentionPassesTheCommit(t *testing.T) {
	s := newSite(t, onePartition)
	s.send(100)
	s.store()
	s.send(500)
	s.expire(0, 500)
	m := s.start(nil)
	s.drain()
	s.holds(200)
	s.expect("SELECT toString(min(value)) FROM db.readings WHERE value >= 100", "500")
	m.awaitLine("retention removed records before they were stored partition=0 from=100 to=500 offsets=400")
	m.counted("expired_offsets", 400)
}

func TestRetentionRemovesPartOfAPendingBatch(t *testing.T) {
	s := newSite(t, onePartition)
	s.send(100)
	s.start(at("intent committed")).expel()
	s.expire(0, 30)
	m := s.start(nil)
	s.drain()
	s.holds(70)
	m.counted("expired_offsets", 30)
}

// awaitPartitions waits until the broker has heard of a change to the topic, and sends to that many from then on.
func (s *site) awaitPartitions(count int) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		info, err := topic.Describe(s.t.Context(), s.client, s.cfg.Kafka.Topic)
		if err == nil && info.Partitions != count {
			err = fmt.Errorf("the topic still has %d partitions", info.Partitions)
		}
		return err
	})
	s.cfg.Kafka.Partitions = count
}

func TestTheTopicIsMadeAgain(t *testing.T) {
	s := newSite(t)
	s.send(400)
	s.start(nil)
	s.drain()
	_, err := s.admin.DeleteTopic(t.Context(), s.cfg.Kafka.Topic)
	s.must(err)
	testenv.Eventually(t, func() error {
		_, err := s.admin.CreateTopic(t.Context(), 2, -1, nil, s.cfg.Kafka.Topic)
		return err
	})
	s.awaitPartitions(2)
	s.prepare()
	s.send(400)
	s.exactlyOnce()
}

func TestNewPartitionsAreReadFromTheirStart(t *testing.T) {
	s := newSite(t)
	s.send(400)
	s.start(nil).awaitLine("batch stored")
	s.send(400)
	_, err := s.admin.UpdatePartitions(t.Context(), 8, s.cfg.Kafka.Topic)
	s.must(err)
	s.awaitPartitions(8)
	s.prepare()
	s.send(800)
	s.exactlyOnce()
}

func TestManyPartitionsMakeFewPartsAndTooManyIsRetried(t *testing.T) {
	s := newSite(t, func(cfg *config.Config) { cfg.Kafka.Partitions = 64 })
	s.exec("SYSTEM STOP MERGES db.readings_wide_local")
	s.send(64)
	s.store()
	s.expect("SELECT toString(uniqExact(_part)) FROM db.readings_wide_local", "2") // One for each day.

	s.exec("ALTER TABLE db.readings_wide_local MODIFY SETTING parts_to_throw_insert = 1")
	s.send(64)
	s.start(nil).awaitLine("(252)")
	s.exec("ALTER TABLE db.readings_wide_local RESET SETTING parts_to_throw_insert")
	s.exactlyOnce()
	s.expect("SELECT toString(count()) FROM db.dead_letters", "0")
}

func TestAYearsBackfillCrashesHalfway(t *testing.T) {
	s := newSite(t, onePartition)
	const lastDay = 20454
	var records []*kgo.Record
	for ; s.sent < 365; s.sent++ {
		records = append(records, kgo.StringRecord(fmt.Sprintf(`{"device":"a","ts":%d,"n":%d}`, (lastDay-364+s.sent)*86400, s.sent)))
	}
	s.produce(records...)
	s.start(func(line string) bool {
		_, piece, _ := strings.Cut(line, "piece=")
		return at("inserting piece")(line) && piece < fmt.Sprint(lastDay-182)
	}).expel()
	// The newest days went first, so live readings were not behind the backfill.
	s.expect("SELECT toString((count(), min(value))) FROM db.readings", "(183,182)")
	s.start(nil)
	s.exactlyOnce()
}

func TestAbortedTransactionsAreNotStoredAndDoNotStallRecovery(t *testing.T) {
	s := newSite(t, onePartition)
	producer := testenv.KafkaClient(t, s.cfg.Kafka, kgo.DefaultProduceTopic(s.cfg.Kafka.Topic), kgo.TransactionalID(s.cfg.Kafka.Topic))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		s.must(producer.BeginTransaction())
		s.must(producer.ProduceSync(t.Context(), s.readings(10)...).FirstErr())
		s.must(producer.EndTransaction(t.Context(), end))
	}
	s.start(at("intent committed")).expel()
	s.store()
	s.holds(20)
	s.expect("SELECT DISTINCT toString(intDiv(toInt32(value), 10)) FROM db.readings ORDER BY 1", "1", "3")
}

func TestOneBadRecordAmongAThousand(t *testing.T) {
	s := newSite(t, onePartition)
	s.send(500)
	s.produce(kgo.StringRecord(`{"device":"a","ts":"2026-13-45","v":1}`))
	s.send(499)
	s.start(at("batch stored")).expel()
	s.start(nil)
	s.exactlyOnce()
	s.expect("SELECT concat(offset, payload) FROM db.dead_letters", `500{"device":"a","ts":"2026-13-45","v":1}`)
}

func TestEmptyRecordsAreSkippedAndCounted(t *testing.T) {
	s := newSite(t, onePartition)
	s.produce(&kgo.Record{})
	s.send(2)
	s.produce(kgo.StringRecord(""), &kgo.Record{})
	m := s.start(nil)
	s.exactlyOnce()
	m.counted("empty_records", 3)
	m.counted("dead_letters", 0)
}

func TestAnOversizedReadingIsRefusedAlone(t *testing.T) {
	s := newSite(t)
	p, err := wiring.Publisher(t.Context(), s.cfg, nil, slog.New(slog.DiscardHandler))
	s.must(err)
	defer p.Close(t.Context())
	batch := p.NewBatch()
	for ; s.sent < 49; s.sent++ {
		s.must(batch.Add(&reading.Reading{Device: "a", Values: []reading.Value{reading.Int("n", int64(s.sent))}}))
	}
	if err := batch.Add(&reading.Reading{Device: "a", Values: []reading.Value{reading.Text("n", strings.Repeat("x", 2<<20))}}); err == nil {
		t.Error("a reading of 2 MB was taken")
	}
	s.must(batch.Admit(t.Context()))
	s.must(batch.Send(t.Context()))
	s.start(nil)
	s.exactlyOnce()
}

func TestATornCommit(t *testing.T) {
	for name, tearAt := range map[string]string{"of an intent": "committing intent", "of a confirmation": "batch stored"} {
		t.Run(name, func(t *testing.T) {
			var broker *embedded.Broker
			s := newSite(t, func(cfg *config.Config) {
				broker, cfg.Kafka = testenv.PrivateKafka(t)
				cfg.Kafka.Partitions = 4
			})
			s.send(400)
			m := s.start(at(tearAt))
			m.awaitFreeze()
			torn := broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Partitions: []int32{1, 2}, Err: kerr.OffsetMetadataTooLarge})
			m.thaw()
			m.awaitLine("commit failed, rejoining the group")
			s.exactlyOnce()
			if m.counted("recoveries", 0); torn.Hits() == 0 {
				t.Error("no commit was torn")
			}
		})
	}
}

func TestACommitThatFailedIsNeverSentAgain(t *testing.T) {
	var broker *embedded.Broker
	s := newSite(t, func(cfg *config.Config) { broker, cfg.Kafka = testenv.PrivateKafka(t) })
	s.send(400)
	m := s.start(at("committing intent"))
	m.awaitFreeze()
	members := make(chan string, 100)
	broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.RequestTimedOut}) // Which a client would retry.
	broker.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		members <- request.(*kmsg.OffsetCommitRequest).MemberID
		return nil, nil, false
	})
	m.thaw()
	s.exactlyOnce()
	if failed, next := <-members, <-members; failed == next {
		t.Errorf("member %s committed again after a failure", failed)
	}
}

func TestAnIntentOfAnotherReleaseIsRefused(t *testing.T) {
	s := newSite(t, onePartition)
	s.send(10)
	s.start(at("intent committed")).expel()
	commit := s.commits()[0]
	for text, change := range map[string][2]string{"cannot rebuild a batch": {`"d2 `, `"d99 `}, "upgrade this program": {`"saltline":1`, `"saltline":99`}} {
		changed := commit
		changed.Metadata = strings.Replace(commit.Metadata, change[0], change[1], 1)
		s.commit(changed)
		s.refuses(text)
	}
	s.holds(0)
}

func TestACleanStopConfirmsItsBatch(t *testing.T) {
	s := newSite(t, onePartition)
	s.send(10)
	m := s.start(at("intent committed"))
	m.awaitFreeze()
	m.cancel()
	m.thaw()
	s.must(m.stop())
	if mark := s.positions()[0].Mark; mark.Offset != 10 || mark.IsPending() {
		t.Errorf("the member left the mark %+v", mark)
	}
	s.holds(10)
}

// The embedded server has no TLS of its own, so a proxy ends it.
func TestClickHouseOverTLSWithAPassword(t *testing.T) {
	certificate := testenv.NewCertificate(t)
	s := newSite(t, func(cfg *config.Config) {
		cfg.ClickHouse = testenv.PrivateClickHouse(t, 1).Config()
		dsn, _ := url.Parse(cfg.ClickHouse.DSN.Reveal())
		dsn.Host = testenv.Proxy(t, tls.NewListener(testenv.Listen(t), &tls.Config{Certificates: []tls.Certificate{certificate.Pair}}), dsn.Host)
		cfg.ClickHouse.DSN, cfg.ClickHouse.TLS.CAFile = config.DSN(dsn.String()), certificate.CertFile
	})
	s.send(400)
	s.start(nil)
	s.exactlyOnce()

	for want, spoil := range map[string]func(*config.ClickHouse){
		"Authentication failed": func(cfg *config.ClickHouse) { cfg.Password = "not-the-password" },
		"unknown authority":     func(cfg *config.ClickHouse) { cfg.TLS.CAFile = testenv.NewCertificate(t).CertFile },
	} {
		cfg := s.cfg
		spoil(&cfg.ClickHouse)
		var log strings.Builder
		service, err := ingest.New(cfg, nil, slog.New(slog.NewTextHandler(&log, nil)))
		s.must(err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		said := fmt.Sprint(service.Run(ctx), service.Close(), log.String())
		if cancel(); !strings.Contains(said, want) || strings.Contains(said, cfg.ClickHouse.Password.Reveal()) {
			t.Errorf("got %q, want %q and no password", said, want)
		}
	}
}

// The brokers have no topic ids at first, as Redpanda had none before an upgrade.
func TestAnUpgradeThatBringsTopicIDsStoresNothingAgain(t *testing.T) {
	old, upgrade := testenv.KafkaWithoutTopicIDs(t)
	s := newSite(t, func(cfg *config.Config) { cfg.Kafka.Brokers = old.Brokers })
	s.send(1000)
	s.store()
	s.send(100)
	pending := s.start(at("piece inserted"))
	pending.expel()
	if id := s.positions()[0].Mark.TopicID; id != uuid.Nil {
		t.Fatalf("the old broker gave the topic id %s", id)
	}

	upgrade()
	s.prepare()
	s.send(100)
	s.store()
	s.exactlyOnce()
	if id := s.positions()[0].Mark.TopicID; id == uuid.Nil {
		t.Fatal("the marks still have no topic id")
	}
	if verified, err := s.service.Verify(t.Context(), time.Time{}, time.Time{}, func(string) {}); verified.Want.Rows != 1200 {
		t.Errorf("verify compared %d values: %v", verified.Want.Rows, err)
	}

	// From then on, a topic that is made again is told from the old one.
	_, err := s.admin.DeleteTopic(t.Context(), s.cfg.Kafka.Topic)
	s.must(err)
	s.prepare()
	s.send(100)
	s.store()
	s.holds(1300)
}
