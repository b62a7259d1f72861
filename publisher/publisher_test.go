package publisher_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

// open returns a publisher to a topic that saltline creates if it is missing.
func open(t testing.TB, cfg config.Kafka, options publisher.Options) *publisher.Publisher {
	t.Helper()
	options.Brokers, options.Topic = cfg.Brokers, cfg.Topic
	options.Prepare = func(ctx context.Context, client *kgo.Client) error {
		_, err := topic.Ensure(ctx, client, connect.ReadingsTopic(cfg))
		return err
	}
	p, err := publisher.New(t.Context(), options)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = p.Close(t.Context()) }) // With that context ended, it waits for nothing.
	return p
}

func sample(device string, value int) reading.Reading {
	return reading.Reading{Device: device, Values: []reading.Value{reading.Int("n", int64(value))}}
}

func repeat(device string, count int) []reading.Reading {
	readings := make([]reading.Reading, count)
	for i := range readings {
		readings[i] = sample(device, i)
	}
	return readings
}

func endOffsets(t testing.TB, client *kgo.Client, topic string) (ends []int64, total int64) {
	t.Helper()
	listed, err := kadm.NewClient(client).ListEndOffsets(t.Context(), topic)
	testenv.Must(t, errors.Join(err, listed.Error()))
	ends = make([]int64, len(listed[topic]))
	for partition, end := range listed[topic] {
		ends[partition] = end.Offset
		total += end.Offset
	}
	return ends, total
}

// stored returns all that the topic holds.
func stored(t testing.TB, cfg config.Kafka) (records []*kgo.Record) {
	t.Helper()
	client := testenv.KafkaClient(t, cfg, kgo.ConsumeTopics(cfg.Topic))
	for _, total := endOffsets(t, client, cfg.Topic); int64(len(records)) < total; {
		fetches := client.PollFetches(t.Context())
		testenv.Must(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// stall holds back the answers to produce requests until resume is called.
func stall(t testing.TB, broker *embedded.Broker) (resume func()) {
	resumed := make(chan struct{})
	broker.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		broker.SleepControl(func() { <-resumed })
		return nil, nil, false
	})
	resume = sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	return resume
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	broker, cfg := testenv.PrivateKafka(t)
	defer broker.Close()
	p := open(t, cfg, publisher.Options{})
	testenv.Must(t, errors.Join(p.Publish(t.Context(), sample("pump", 1)), p.Close(t.Context())))
}

func TestRecordFormat(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	p := open(t, cfg, publisher.Options{})
	r := reading.Reading{
		Device: "pump-7", Time: time.Unix(1_600_000_000, 123),
		Values: []reading.Value{reading.Int("rpm", 1450), reading.Text("mode", "eco")},
		Tags:   []reading.Tag{{Name: "site", Value: "north"}, {Name: "hall", Value: "2"}},
	}
	before := time.Now().Truncate(time.Millisecond)
	testenv.Must(t, p.Publish(t.Context(), r))

	record := stored(t, cfg)[0]
	want := []string{
		"pump-7|1600000000000000123|0",
		`{"device":"pump-7","ts":1600000000000000123,"values":{"rpm":1450,"mode":"eco"},"tags":{"hall":"2","site":"north"}}`,
	}
	if diff := cmp.Diff(want, []string{string(record.Key), string(record.Value)}); diff != "" {
		t.Error(diff)
	}
	if home := (partitioner.Strategy{}).Place(cfg.Partitions).Home("pump-7"); int(record.Partition) != home {
		t.Errorf("it is on partition %d, not on its home %d", record.Partition, home)
	}
	if record.Timestamp.Before(before) {
		t.Errorf("its Kafka timestamp %s is not the publisher's clock", record.Timestamp)
	}
	if r.Tags[0].Name != "site" {
		t.Error("Publish reordered the caller's tags")
	}
}

func TestConcurrentSendersKeepEachDeviceInOrder(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	p := open(t, cfg, publisher.Options{Mode: "recommend", Timeout: time.Minute})
	const devices, batches, each = 8, 50, 5
	var senders sync.WaitGroup
	for device := range devices {
		senders.Go(func() {
			for b := range batches {
				batch := p.NewBatch()
				for i := range each {
					_ = batch.Add(new(sample(fmt.Sprint("d", device), b*each+i))) // A loss shows below.
				}
				senders.Add(1)
				if err := batch.SendAsync(func(error) { senders.Done() }); err != nil {
					t.Error(err)
					senders.Done()
				}
			}
		})
	}
	senders.Wait()
	next := make(map[string]int)
	records := stored(t, cfg)
	for _, record := range records {
		device, _, _ := reading.ParseKey(record.Key)
		if want := fmt.Sprintf(`{"n":%d}}`, next[string(device)]); !strings.HasSuffix(string(record.Value), want) {
			t.Fatalf("got %s, want one that ends %s", record.Value, want)
		}
		next[string(device)]++
	}
	if len(records) != devices*batches*each {
		t.Errorf("%d records were stored", len(records))
	}
}

func TestAMixedBatchKeepsOrderAndHeaders(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	p := open(t, cfg, publisher.Options{Mode: "recommend", Timeout: time.Minute})
	const devices, each = 40, 10
	batch := p.NewBatch()
	for n := range devices * each {
		if device := fmt.Sprint("d", n%devices); n%3 == 0 {
			batch.AddUnreadable(device, fmt.Appendf(nil, `{"n":%d}}`, n/devices), "cut off")
		} else {
			testenv.Must(t, batch.Add(new(sample(device, n/devices))))
		}
	}
	testenv.Must(t, batch.Send(t.Context()))

	next, placement := make(map[string]int), partitioner.Strategy{}.Place(cfg.Partitions)
	records := stored(t, cfg)
	for _, record := range records {
		key, _, _ := reading.ParseKey(record.Key)
		device, value := string(key), string(record.Value)
		if want := fmt.Sprintf(`{"n":%d}}`, next[device]); !strings.HasSuffix(value, want) || int(record.Partition) != placement.Home(device) {
			t.Fatalf("got %s on partition %d, want one that ends %s on %d", value, record.Partition, want, placement.Home(device))
		}
		next[device]++
		if unreadable := !strings.Contains(value, "device"); unreadable != (record.Headers[0].Key == reading.HeaderError) || unreadable && string(record.Headers[1].Value) != device {
			t.Errorf("%s of %s has the headers %s", value, device, record.Headers)
		}
	}
	if len(records) != devices*each {
		t.Errorf("%d records were stored", len(records))
	}
}

func TestRefusedReadings(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	p := open(t, cfg, publisher.Options{})
	huge := reading.Reading{Device: "camera", Values: []reading.Value{reading.Text("frame", strings.Repeat("x", 2<<20))}}
	if err := p.Publish(t.Context(), sample("a", 1), huge); err == nil || !strings.HasPrefix(err.Error(), "reading 1: ") {
		t.Errorf("Publish returned %v", err)
	}

	batch := p.NewBatch()
	testenv.Must(t, batch.Add(new(sample("b", 1))))
	if err := batch.Add(&huge); err == nil || !strings.Contains(err.Error(), "publisher.max_record_bytes") {
		t.Errorf("Add returned %v", err)
	}
	testenv.Must(t, batch.Add(new(sample("b", 2))))
	testenv.Must(t, batch.Send(t.Context()))
	records := stored(t, cfg)
	if len(records) != 2 || !strings.HasPrefix(string(records[1].Key), "b|") || !strings.HasSuffix(string(records[1].Value), `{"n":2}}`) {
		t.Errorf("want just the two small readings of the batch, got %v", records)
	}
}

func TestUnreadablePayloads(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	p := open(t, cfg, publisher.Options{})
	batch := p.NewBatch()
	batch.AddUnreadable("plant/7", []byte("\xff{"), "not JSON")
	batch.AddUnreadable("plant/7", make([]byte, 2<<20), "too large")
	testenv.Must(t, batch.Send(t.Context()))
	testenv.Must(t, p.Publish(t.Context(), sample("plant/7", 1)))

	records := stored(t, cfg)
	want := []kgo.RecordHeader{{Key: reading.HeaderError, Value: []byte("not JSON")}, {Key: reading.HeaderSource, Value: []byte("plant/7")}}
	if diff := cmp.Diff(want, records[0].Headers); diff != "" || string(records[0].Value) != "\xff{" {
		t.Errorf("got value %q and headers %s", records[0].Value, diff)
	}
	if size := len(records[1].Value) + len(records[2].Value) + len(records[3].Value); size != 2<<20 {
		t.Errorf("the parts of the large payload have %d bytes", size)
	}
	if len(records[4].Headers) != 1 || records[4].Headers[0].Key != reading.HeaderRepeat {
		t.Errorf("a reused record kept its headers: %v", records[4].Headers)
	}
}

func TestNewSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	for want, options := range map[string]publisher.Options{
		"set Brokers and Topic":  {Topic: "t"},
		"does not exist":         {Brokers: cfg.Brokers, Topic: cfg.Topic},
		"is Kafka running there": {Brokers: []string{testenv.FreeAddr(t)}, Topic: "t"},
		"is not jump":            {Brokers: cfg.Brokers, Topic: "t", Strategy: partitioner.Strategy{Kind: "md5"}},
	} {
		if _, err := publisher.New(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStartsOfflineAndNoticesWhenKafkaGoes(t *testing.T) {
	t.Parallel()
	broker, cfg := testenv.PrivateKafka(t)
	p, err := publisher.New(t.Context(), publisher.Options{Brokers: cfg.Brokers, Topic: cfg.Topic, StartOffline: true})
	testenv.Must(t, err)
	defer p.Close(t.Context())
	if err := p.Publish(t.Context(), sample("a", 0)); !errors.Is(err, publisher.ErrUnavailable) {
		t.Fatalf("with no topic: %v", err)
	}

	early := p.NewBatch()
	testenv.Must(t, early.Add(new(sample("a", 1))))
	_, err = topic.Ensure(t.Context(), testenv.KafkaClient(t, cfg), connect.ReadingsTopic(cfg))
	testenv.Must(t, err)
	testenv.Eventually(t, p.Ready)
	testenv.Must(t, early.Send(t.Context()))
	testenv.Must(t, p.Publish(t.Context(), sample("a", 2)))
	if records := stored(t, cfg); len(records) != 2 || records[0].Partition != records[1].Partition {
		t.Errorf("want two records on one partition, got %v", records)
	}

	broker.Close()
	testenv.Eventually(t, func() error { return expect(p.Ready() != nil, "still ready") })
	if err := p.Publish(t.Context(), sample("a", 3)); !errors.Is(err, publisher.ErrUnavailable) {
		t.Errorf("with no broker: %v", err)
	}
}

func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func TestSilenceIsAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	broker, cfg := testenv.PrivateKafka(t)
	p := open(t, cfg, publisher.Options{Timeout: 200 * time.Millisecond})
	stall(t, broker)
	if err := p.Publish(t.Context(), sample("a", 1)); !errors.Is(err, publisher.ErrOutcomeUnknown) {
		t.Errorf("got %v", err)
	}
}

func TestOneCallerGivingUpFailsNoOther(t *testing.T) {
	t.Parallel()
	broker, cfg := testenv.PrivateKafka(t)
	p := open(t, cfg, publisher.Options{Timeout: time.Minute})
	resume := stall(t, broker)
	impatient, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	err := p.Publish(impatient, sample("a", 1))
	if !errors.Is(err, publisher.ErrOutcomeUnknown) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	resume()
	testenv.Must(t, p.Publish(t.Context(), sample("a", 2)))
	if records := stored(t, cfg); len(records) != 2 {
		t.Errorf("%d records were stored", len(records))
	}
}

func TestFullBufferRefusesWholeBatches(t *testing.T) {
	t.Parallel()
	broker, cfg := testenv.PrivateKafka(t)
	p := open(t, cfg, publisher.Options{MaxBufferedBytes: 100 << 10, Timeout: time.Minute})
	resume := stall(t, broker)
	var admitted int
	for ; ; admitted++ {
		err := sendAsync(t, p, repeat("a", 30))
		if errors.Is(err, publisher.ErrOverloaded) {
			break
		}
		testenv.Must(t, err)
	}
	resume()
	testenv.Must(t, p.Close(t.Context()))
	if records := stored(t, cfg); admitted < 2 || len(records) != 30*admitted {
		t.Errorf("%d batches of 30 were admitted and %d records stored", admitted, len(records))
	}
	if err := p.Publish(t.Context(), sample("a", 1)); !errors.Is(err, publisher.ErrUnavailable) {
		t.Errorf("after Close: %v", err)
	}
}

func TestAdmitWaitsForRoom(t *testing.T) {
	t.Parallel()
	p := open(t, testenv.Kafka(t), publisher.Options{MaxBufferedBytes: 1, Timeout: time.Minute})
	batchOfOne := func() *publisher.Batch {
		batch := p.NewBatch()
		testenv.Must(t, batch.Add(new(sample("a", 1))))
		return batch
	}
	first := batchOfOne()
	testenv.Must(t, first.Admit(t.Context()))
	impatient, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := batchOfOne().Admit(impatient); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("with the buffer full: %v", err)
	}
	go first.Discard()
	for range 2 {
		batch := batchOfOne()
		testenv.Must(t, batch.Admit(t.Context()))
		testenv.Must(t, batch.Send(t.Context()))
	}
}

func sendAsync(t testing.TB, p *publisher.Publisher, readings []reading.Reading) error {
	t.Helper()
	batch := p.NewBatch()
	for _, r := range readings {
		testenv.Must(t, batch.Add(&r))
	}
	return batch.SendAsync(func(error) {})
}

func TestSendOnJoinsTheCallersTransaction(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	p := open(t, cfg, publisher.Options{})
	client := testenv.KafkaClient(t, cfg, append(p.ProducerOptions(), kgo.TransactionalID(cfg.Topic))...)
	for value, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		testenv.Must(t, client.BeginTransaction())
		batch := p.NewBatch()
		testenv.Must(t, batch.Add(new(sample("a", value))))
		testenv.Must(t, batch.SendOn(t.Context(), client))
		testenv.Must(t, client.EndTransaction(t.Context(), end))
	}
	reader := testenv.KafkaClient(t, cfg, kgo.ConsumeTopics(cfg.Topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if first := reader.PollRecords(t.Context(), 1).Records()[0]; !strings.HasSuffix(string(first.Value), `{"n":1}}`) {
		t.Errorf("the first committed record is %s", first.Value)
	}
}
