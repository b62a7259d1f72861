package relay_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

// bench is a source topic, and a reader of what relays have committed from it.
type bench struct {
	t        *testing.T
	cfg      config.Config
	client   *kgo.Client
	fed      int
	received []*kgo.Record
}

func newBench(t *testing.T, cluster config.Kafka) *bench {
	b := &bench{t: t, cfg: config.Default()}
	cluster.Partitions = 4
	b.cfg.Kafka = cluster
	b.cfg.Relay.Topics, b.cfg.Relay.Listen, b.cfg.Relay.Timeout = []string{cluster.Topic + "-source"}, "off", 6*time.Second
	b.client = testenv.KafkaClient(t, cluster, kgo.DefaultProduceTopic(b.cfg.Relay.Topics[0]), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
	for _, name := range []string{cluster.Topic, b.cfg.Relay.Topics[0]} {
		_, err := topic.Ensure(t.Context(), b.client, topic.Spec{Name: name, Partitions: cluster.Partitions})
		testenv.Must(t, err)
	}
	b.client.AddConsumeTopics(cluster.Topic)
	return b
}

// newQuickBench has a broker of its own, which gives up on a silent relay soon.
func newQuickBench(t *testing.T) (*bench, *embedded.Broker) {
	broker, cluster := testenv.PrivateKafka(t, kfake.GroupMinSessionTimeout(time.Second))
	b := newBench(t, cluster)
	b.cfg.Relay.Timeout = 2 * time.Second
	return b, broker
}

func (b *bench) start() *testenv.Process {
	relay := testenv.Start(b.t, "producer", "relay", "--config", testenv.ConfigFile(b.t, b.cfg))
	relay.WaitFor("relaying")
	return relay
}

func (b *bench) produce(records ...*kgo.Record) {
	b.t.Helper()
	testenv.Must(b.t, b.client.ProduceSync(b.t.Context(), records...).FirstErr())
}

// feed adds messages that are numbered on from the last.
func (b *bench) feed(count int) {
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = kgo.StringRecord(fmt.Sprintf(`{"device":"d%d","n":%d}`, b.fed%50, b.fed))
		b.fed++
	}
	b.produce(records...)
}

func (b *bench) receive() {
	ctx, cancel := context.WithTimeout(b.t.Context(), 50*time.Millisecond)
	defer cancel()
	b.received = append(b.received, b.client.PollFetches(ctx).Records()...)
}

func (b *bench) await(count int) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		if b.receive(); len(b.received) < count {
			return fmt.Errorf("%d of %d records are committed", len(b.received), count)
		}
		return nil
	})
}

// expectEachOnce feeds a last message to each partition, which any repeat would come before.
func (b *bench) expectEachOnce() {
	b.t.Helper()
	b.await(b.fed)
	b.feed(200)
	b.await(b.fed)
	b.receive()
	times := make([]int, b.fed)
	for _, record := range b.received {
		var r reading.Reading
		testenv.Must(b.t, new(reading.Decoder).Decode(record.Value, &r))
		n, err := strconv.Atoi(r.Values[0].Text)
		testenv.Must(b.t, err)
		times[n]++
	}
	if n := slices.IndexFunc(times, func(count int) bool { return count != 1 }); n >= 0 {
		b.t.Fatalf("message %d was stored %d times; %d records came of %d messages", n, times[n], len(b.received), b.fed)
	}
}

// inTransaction reports whether the readings topic holds records that are not yet decided.
func (b *bench) inTransaction() bool {
	admin := kadm.NewClient(b.client)
	ends, err := admin.ListEndOffsets(b.t.Context(), b.cfg.Kafka.Topic)
	stable, stableErr := admin.ListCommittedOffsets(b.t.Context(), b.cfg.Kafka.Topic)
	testenv.Must(b.t, errors.Join(err, stableErr))
	open := false
	ends.Each(func(end kadm.ListedOffset) {
		decided, _ := stable.Lookup(end.Topic, end.Partition)
		open = open || decided.Offset < end.Offset
	})
	return open
}

// freezeInTransaction stops a relay with SIGSTOP at a moment when it has a transaction open.
func (b *bench) freezeInTransaction(relay *testenv.Process) {
	testenv.Eventually(b.t, func() error {
		relay.Signal(syscall.SIGCONT)
		b.feed(200)
		for range 50 {
			if b.inTransaction() {
				if relay.Signal(syscall.SIGSTOP); b.inTransaction() {
					return nil
				}
				break
			}
		}
		return errors.New("the relay was not caught in a transaction")
	})
}

func (b *bench) summaries() []string {
	var lines []string
	for _, record := range b.received {
		line := string(record.Value)
		for _, header := range record.Headers {
			if header.Key == reading.HeaderError {
				line = "dead: " + line
			}
		}
		if device, _, _ := reading.ParseKey(record.Key); line[0] == '{' && !strings.Contains(line, `"device":"`+string(device)+`"`) {
			b.t.Errorf("%s has the key %s", line, record.Key)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func TestRecordsBecomeReadingsOrDeadLetters(t *testing.T) {
	t.Parallel()
	b := newBench(t, testenv.Kafka(t))
	start := time.Now().Add(-time.Hour).Truncate(time.Second)
	b.cfg.Mappings = []mapping.Config{{Preset: "zigbee2mqtt"}}
	b.cfg.Relay.Key, b.cfg.Relay.TopicHeader, b.cfg.Relay.Start = config.RelayKeyDevice, "mqtt", start.Format(time.RFC3339)
	record := func(key, value, mqttTopic string) *kgo.Record {
		return &kgo.Record{Key: []byte(key), Value: []byte(value), Timestamp: start, Headers: []kgo.RecordHeader{{Key: "mqtt", Value: []byte(mqttTopic)}}}
	}
	b.produce(&kgo.Record{Value: []byte(`{"device":"too-early","n":0}`), Timestamp: start.Add(-time.Minute)})
	aborter := testenv.KafkaClient(t, b.cfg.Kafka, kgo.TransactionalID(b.cfg.Kafka.Topic), kgo.DefaultProduceTopic(b.cfg.Relay.Topics[0]))
	testenv.Must(t, aborter.BeginTransaction())
	testenv.Must(t, aborter.ProduceSync(t.Context(), record("aborted", `{"n":0}`, "")).FirstErr())
	testenv.Must(t, aborter.EndTransaction(t.Context(), kgo.TryAbort))
	b.produce(
		record("", "", ""),
		record("a", `{"n":null}`, ""),
		record("", `{"state":"online"}`, "zigbee2mqtt/bridge/state"),
		record("a", `{"n":1}`, ""),
		record("a", `[{"device":"b","ts":1700000000,"n":2},{"ts":"2026-13-45","n":3}]`, ""),
		record("", `{"n":4}`, "zigbee2mqtt/hall/lamp"),
		record("a", "\x00junk", ""),
		record("a", `{"n":5}`, "elsewhere"),
	)
	relay := b.start()
	want := []string{
		"dead: \x00junk", `dead: {"n":5}`, `dead: {"ts":"2026-13-45","n":3}`,
		fmt.Sprintf(`{"device":"a","ts":%d,"values":{"n":1}}`, start.UnixNano()),
		`{"device":"b","ts":1700000000000000000,"values":{"n":2}}`,
		fmt.Sprintf(`{"device":"hall/lamp","ts":%d,"values":{"n":4}}`, start.UnixNano()),
	}
	b.await(len(want))
	if code := relay.Stop(); code != cli.ExitOK {
		t.Errorf("exit code %d", code)
	}
	if b.receive(); !slices.Equal(b.summaries(), want) {
		t.Errorf("got\n%q\nwant\n%q", b.summaries(), want)
	}
}

func TestWrongSettingsEndTheRelay(t *testing.T) {
	t.Parallel()
	b := newBench(t, testenv.Kafka(t))
	for want, flags := range map[string][]string{
		"there is no topic absent":     {"--topics", "absent"},
		"is where the relay writes":    {"--topics", b.cfg.Kafka.Topic},
		`no mapping is called "other"`: {"--mapping", "other"},
		"give the current time":        {"--start", "latest"},
	} {
		_, stderr, code := testenv.Run(t, "producer", append([]string{"relay", "--config", testenv.ConfigFile(t, b.cfg)}, flags...)...)
		if code != cli.ExitConfig || !strings.Contains(stderr, want) {
			t.Errorf("%v: exit code %d, %s", flags, code, stderr)
		}
	}
}

// TestKilledAtEachStepOfACommit holds one request of the first transaction, whose readings are
// in the topic by then, and kills the relay. The request then takes effect after all.
func TestKilledAtEachStepOfACommit(t *testing.T) {
	t.Parallel()
	var steps sync.WaitGroup
	for _, step := range []kmsg.Key{kmsg.TxnOffsetCommit, kmsg.EndTxn} {
		steps.Go(func() {
			t.Run(step.Name(), func(t *testing.T) {
				b, broker := newQuickBench(t)
				var reached atomic.Bool
				killed := make(chan struct{})
				broker.ControlKey(int16(step), func(kmsg.Request) (kmsg.Response, error, bool) {
					broker.DropControl()
					reached.Store(true)
					broker.SleepControl(func() { <-killed })
					return nil, nil, false
				})
				b.feed(1000)
				first := b.start()
				testenv.Eventually(t, func() error {
					if !reached.Load() {
						return errors.New("no commit yet")
					}
					return nil
				})
				first.Kill()
				close(killed)
				b.start()
				b.expectEachOnce()
			})
		})
	}
	steps.Wait()
}

// A frozen relay loses its partitions with a transaction open, and wakes after another has done its work.
func frozenThenWoken(b *bench) {
	sleeper := b.start()
	b.freezeInTransaction(sleeper)
	successor := b.start()
	b.await(b.fed)
	sleeper.Signal(syscall.SIGCONT)
	b.feed(1000)
	successor.Stop()
	b.expectEachOnce()
	sleeper.Stop()
}

func TestFrozenThenWoken(t *testing.T) {
	t.Parallel()
	b, _ := newQuickBench(t)
	frozenThenWoken(b)
}

// Members come and go while messages flow, so that partitions move during transactions.
func rebalancing(b *bench) {
	admin := kadm.NewClient(b.client)
	feedUntilShared := func(members int) {
		testenv.Eventually(b.t, func() error {
			b.feed(200)
			groups, err := admin.DescribeGroups(b.t.Context(), b.cfg.Kafka.Group+"-relay")
			working := 0
			for _, member := range groups[b.cfg.Kafka.Group+"-relay"].Members {
				if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
					working++
				}
			}
			if working != members {
				return fmt.Errorf("%d members have partitions (%w)", working, err)
			}
			return nil
		})
	}
	first := b.start()
	feedUntilShared(1)
	second := b.start()
	feedUntilShared(2)
	first.Stop()
	feedUntilShared(1)
	b.expectEachOnce()
	second.Stop()
}

func TestRebalancing(t *testing.T) {
	t.Parallel()
	b, _ := newQuickBench(t)
	rebalancing(b)
}

func TestFaultsOnApacheKafka(t *testing.T) {
	cluster, settings := testenv.ApacheKafka(t, 1)
	b := newBench(t, settings)
	rebalancing(b)
	frozenThenWoken(b)

	victim := b.start()
	b.freezeInTransaction(victim)
	victim.Kill()
	survivor := b.start()
	b.expectEachOnce()

	b.freezeInTransaction(survivor)
	cluster.Kill(1)
	survivor.Signal(syscall.SIGCONT)
	cluster.Restart(1)
	b.expectEachOnce()
}

func TestLostOrResetOffsetsWaitForTheOperator(t *testing.T) {
	t.Parallel()
	_, cluster := testenv.PrivateKafka(t)
	b := newBench(t, cluster)
	admin, group := kadm.NewClient(b.client), b.cfg.Kafka.Group+"-relay"
	run := func(wantCode int, want string, args ...string) {
		t.Helper()
		_, stderr, code := testenv.Run(t, "producer", append([]string{"relay", "--config", testenv.ConfigFile(t, b.cfg)}, args...)...)
		if code != wantCode || !strings.Contains(stderr, want) {
			t.Fatalf("%v: exit code %d, %s", args, code, stderr)
		}
	}
	relay := b.start()
	b.feed(100)
	b.await(b.fed)
	run(cli.ExitFailure, "stop every relay", "resume", "--from", "earliest")
	relay.Stop()

	b.feed(100)
	starts, err := admin.ListStartOffsets(t.Context(), b.cfg.Relay.Topics...)
	testenv.Must(t, errors.Join(err, admin.CommitAllOffsets(t.Context(), group, starts.Offsets())))
	run(cli.ExitConfig, "was set back to 0")
	_, err = admin.DeleteGroup(t.Context(), group)
	testenv.Must(t, err)
	run(cli.ExitConfig, "has expired or was deleted")
	run(cli.ExitOK, "", "resume", "--from", "stored")
	relay = b.start()
	b.expectEachOnce()
	relay.Stop()

	run(cli.ExitOK, "", "resume", "--from", "earliest")
	b.start()
	b.await(2 * b.fed)
}

// A second relay is stopped again at some point of joining the group.
func TestABriefVisitor(t *testing.T) {
	t.Parallel()
	b, _ := newQuickBench(t)
	b.start()
	b.feed(200)
	b.await(b.fed)
	for range 3 {
		visitor := b.start()
		b.feed(1000)
		visitor.Stop()
		b.await(b.fed)
	}
	b.expectEachOnce()
}
