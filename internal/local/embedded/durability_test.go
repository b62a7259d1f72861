package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

const (
	testTopic, testGroup = "readings", "group"
	testPartitions       = 8
)

// testBroker has a topic, and a client that produces to its partitions in turn.
type testBroker struct {
	*embedded.Broker
	cfg    config.Kafka
	client *kgo.Client
	admin  *kadm.Client
}

func startBroker(t *testing.T, options embedded.BrokerOptions) testBroker {
	t.Helper()
	broker, err := embedded.StartBroker(t.Context(), options)
	testenv.Must(t, err)
	t.Cleanup(broker.Close)
	b := testBroker{Broker: broker, cfg: config.Default().Kafka}
	b.cfg.Brokers = broker.ListenAddrs()
	b.client = testenv.KafkaClient(t, b.cfg, kgo.DefaultProduceTopic(testTopic), kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	b.admin = kadm.NewClient(b.client)
	_, err = topic.Ensure(t.Context(), b.client, topic.Spec{Name: testTopic, Partitions: testPartitions})
	testenv.Must(t, err)
	return b
}

// end counts the records in all partitions.
func (b testBroker) end(t *testing.T) (records int64) {
	t.Helper()
	ends, err := b.admin.ListEndOffsets(t.Context(), testTopic)
	testenv.Must(t, err)
	ends.Each(func(end kadm.ListedOffset) { records += end.Offset })
	return records
}

func (b testBroker) commit(t *testing.T, offset int64) {
	t.Helper()
	testenv.Must(t, b.admin.CommitAllOffsets(t.Context(), testGroup, kadm.OffsetsList{{Topic: testTopic, At: offset, LeaderEpoch: -1}}.Offsets()))
}

func (b testBroker) committed(t *testing.T) int64 {
	t.Helper()
	commits, err := b.admin.FetchOffsets(t.Context(), testGroup)
	testenv.Must(t, err)
	return commits[testTopic][0].At
}

// platter knows what a power cut would leave: of each file, what it held when it was last
// synced, and only if its folder was synced with it there.
type platter struct {
	mu      sync.Mutex
	content map[uint64][]byte            // by inode
	entries map[string]map[string]uint64 // by folder
}

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func (p *platter) sync(file *os.File) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.IsDir() {
		p.content[inode(info)], err = os.ReadFile(file.Name())
		return err
	}
	entries, err := file.Readdir(0)
	p.entries[file.Name()] = map[string]uint64{}
	for _, entry := range entries {
		p.entries[file.Name()][entry.Name()] = inode(entry)
	}
	return err
}

// cutPower copies what is left of a folder to a new one.
func (p *platter) cutPower(t *testing.T, dir string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var copyFolder func(from, to string)
	copyFolder = func(from, to string) {
		testenv.Must(t, os.MkdirAll(to, 0o700))
		for name, file := range maps.All(p.entries[from]) {
			if info, err := os.Stat(filepath.Join(from, name)); err == nil && info.IsDir() {
				copyFolder(filepath.Join(from, name), filepath.Join(to, name))
			} else {
				testenv.Must(t, os.WriteFile(filepath.Join(to, name), p.content[file], 0o600))
			}
		}
	}
	left := t.TempDir()
	copyFolder(dir, left)
	return left
}

func TestAPowerCutKeepsAllThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	dir, disk := t.TempDir(), &platter{content: map[uint64][]byte{}, entries: map[string]map[string]uint64{}}
	b := startBroker(t, embedded.BrokerOptions{Dir: dir}.WithSync(disk.sync))
	var sent int64
	// The large records fill the journal and the first segments.
	for round, size := range []int{10, 10, 900_000, 10} {
		for range 4 * testPartitions {
			b.client.Produce(t.Context(), kgo.SliceRecord(make([]byte, size)), nil)
			sent++
		}
		testenv.Must(t, b.client.Flush(t.Context()))
		b.commit(t, int64(round+1))
		after := startBroker(t, embedded.BrokerOptions{Dir: disk.cutPower(t, dir), NoSync: true})
		if end, committed := after.end(t), after.committed(t); end != sent || committed != int64(round+1) {
			t.Fatalf("round %d: %d of %d records are left, and commit %d", round, end, sent, committed)
		}
	}
}

func TestNothingIsAcknowledgedOrFetchedBeforeItsSync(t *testing.T) {
	t.Parallel()
	for _, outcome := range []error{nil, syscall.EIO} {
		var held atomic.Bool
		var syncs atomic.Int32
		entered, release := make(chan struct{}, 100), make(chan struct{})
		b := startBroker(t, embedded.BrokerOptions{Dir: t.TempDir()}.WithSync(func(*os.File) error {
			if !held.Load() {
				return nil
			}
			entered <- struct{}{}
			<-release
			if syncs.Add(1) > 1 {
				return nil // As the kernel answers once it has reported a failure.
			}
			return outcome
		}))
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		consumer := testenv.KafkaClient(t, b.cfg, kgo.ConsumeTopics(testTopic))
		testenv.Must(t, b.client.ProduceSync(ctx, kgo.StringRecord("first")).FirstErr())
		testenv.Must(t, consumer.PollFetches(ctx).Err())

		held.Store(true)
		seen := make(chan string, 2)
		b.client.Produce(ctx, kgo.StringRecord("second"), func(_ *kgo.Record, err error) {
			if err == nil {
				seen <- "acknowledged"
			}
		})
		var polling sync.WaitGroup
		polling.Go(func() {
			for ctx.Err() == nil && consumer.PollFetches(ctx).NumRecords() == 0 {
				continue
			}
			if ctx.Err() == nil {
				seen <- "fetched"
			}
		})
		expectNothing := func(when string) {
			select {
			case what := <-seen:
				t.Errorf("the record was %s %s", what, when)
			case <-time.After(300 * time.Millisecond):
			}
		}
		<-entered
		expectNothing("during its sync")
		if close(release); t.Failed() {
			return
		}
		if outcome == nil {
			<-seen
			<-seen
		} else {
			if err := b.Watch(ctx); !errors.Is(err, outcome) {
				t.Errorf("the broker reports %v", err)
			}
			expectNothing("after its sync failed")
		}
		stop()
		polling.Wait()
	}
}

func TestOneSyncServesAllPartitions(t *testing.T) {
	t.Parallel()
	var syncs atomic.Int32
	b := startBroker(t, embedded.BrokerOptions{Dir: t.TempDir()}.WithSync(func(*os.File) error { syncs.Add(1); return nil }))
	producer := testenv.KafkaClient(t, b.cfg, kgo.DefaultProduceTopic(testTopic), kgo.ManualFlushing(), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	for round := range 2 { // The first also asks for a producer id.
		syncs.Store(0)
		for range testPartitions {
			producer.Produce(t.Context(), kgo.StringRecord("x"), nil)
		}
		testenv.Must(t, producer.Flush(t.Context()))
		if round > 0 && syncs.Load() != 1 {
			t.Errorf("one request took %d syncs", syncs.Load())
		}
	}
}

func TestCommitsAfterATornOneAreKept(t *testing.T) {
	t.Parallel()
	first, second := t.TempDir(), t.TempDir()
	b := startBroker(t, embedded.BrokerOptions{Dir: first})
	b.commit(t, 1)
	b.Close()
	log := filepath.Join(first, "groups.log")
	content, err := os.ReadFile(log)
	testenv.Must(t, errors.Join(err, os.WriteFile(log, append(content, content[:20]...), 0o600)))

	b = startBroker(t, embedded.BrokerOptions{Dir: first})
	b.commit(t, 2)
	testenv.Must(t, b.Freeze(func() error { return os.CopyFS(second, os.DirFS(first)) }))
	if committed := startBroker(t, embedded.BrokerOptions{Dir: second}).committed(t); committed != 2 {
		t.Errorf("the commit is %d", committed)
	}
}

// The fixture has two frames, and then one from before its last reset.
func TestJournalVersion1(t *testing.T) {
	dir := t.TempDir()
	testenv.Must(t, errors.Join(os.CopyFS(dir, os.DirFS("testdata/v1")), embedded.ReplayJournal(dir)))
	for name, want := range map[string]string{"partitions/t-0/0.dat": "first second", "groups.log": "commit"} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
	testenv.Must(t, os.WriteFile(filepath.Join(dir, embedded.JournalFile), []byte("saltwal2 and what follows"), 0o600))
	if err := embedded.ReplayJournal(dir); err == nil || !strings.Contains(err.Error(), "upgrade saltline") {
		t.Errorf("a newer journal gives %v", err)
	}
}

func TestTheFileSystemIsTheOneThatKfakeExpects(t *testing.T) {
	describe := func(files reflect.Type) string {
		open, _ := files.MethodByName("OpenFile")
		file := open.Type.Out(0)
		var text strings.Builder
		for _, methods := range []reflect.Type{files, file} {
			for method := range methods.Methods() {
				fmt.Fprintln(&text, method.Name, strings.ReplaceAll(method.Type.String(), file.String(), "file"))
			}
		}
		return text.String()
	}
	theirs, _ := reflect.TypeFor[kfake.Cluster]().FieldByName("fs")
	if got, want := describe(embedded.FileSystemType), describe(theirs.Type); got != want {
		t.Errorf("we have\n%s\nand kfake has\n%s", got, want)
	}
}
