package chaos

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
)

const widePartitions = 64

// wide is a topic of 64 partitions and a ClickHouse of its own, with default settings otherwise.
type wide struct {
	rig
	conn driver.Conn
}

func newWide(t *testing.T) *wide {
	t.Helper()
	testenv.Long(t) // It reads memory from /proc, so it needs Linux too.
	t.Parallel()
	w := &wide{rig: rig{t: t, cfg: config.Default(), clickHouse: testenv.PrivateClickHouse(t, 1)}}
	w.cfg.Kafka, w.cfg.ClickHouse = testenv.Kafka(t), w.clickHouse.Config()
	w.cfg.Kafka.Partitions, w.cfg.Ingest.Listen = widePartitions, "127.0.0.1:0"
	w.configFile, w.conn = testenv.ConfigFile(t, w.cfg), testenv.ClickHouseConn(t, w.cfg.ClickHouse)
	w.client = testenv.KafkaClient(t, w.cfg.Kafka, kgo.DefaultProduceTopic(w.cfg.Kafka.Topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.MaxBufferedRecords(100_000))
	_, err := topic.Ensure(t.Context(), w.client, connect.ReadingsTopic(w.cfg.Kafka))
	w.must(err)
	return w
}

func (w *wide) number(query string) (n uint64) {
	w.t.Helper()
	w.must(w.conn.QueryRow(w.t.Context(), query).Scan(&n))
	return n
}

func (w *wide) confirmed() (offsets int64) {
	w.t.Helper()
	positions, err := w.positions()
	w.must(err)
	for _, p := range positions {
		offsets += p.Mark.Offset
	}
	return offsets
}

// await is patient for as long as offsets are being confirmed.
func (w *wide) await(offsets int64) {
	w.t.Helper()
	for seen := int64(0); seen < offsets; seen = w.confirmed() {
		testenv.Eventually(w.t, func() error {
			if time.Sleep(250 * time.Millisecond); w.confirmed() == seen {
				return fmt.Errorf("offsets stand still at %d of %d", seen, offsets)
			}
			return nil
		})
	}
}

// memory reads VmRSS, the resident size, or VmHWM, its peak.
func (w *wide) memory(process *testenv.Process, field string) (megabytes int64) {
	w.t.Helper()
	status, err := os.ReadFile("/proc/" + strconv.Itoa(process.Pid()) + "/status")
	w.must(err)
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes int64
	_, err = fmt.Sscan(rest, &kibibytes)
	w.must(err)
	return kibibytes << 10 / 1e6
}

func TestLongBacklogAndOutageStayWithinTheBudget(t *testing.T) {
	w := newWide(t)
	var (
		records int64
		failed  atomic.Int64
	)
	promise := func(_ *kgo.Record, err error) {
		if err != nil {
			failed.Add(1)
		}
	}
	// Repetitive readings compress best, and so grow most when they are fetched.
	for size, start := 0, time.Now().UnixMilli(); size < 2e9; records++ {
		value := fmt.Appendf(make([]byte, 0, 160), `{"device":"plant-7/sensor-%d","ts":%d,"values":{"temperature":21.5,"humidity":48,"pressure":1013.2,"battery":3.7},"tags":{"site":"north"}}`,
			records%50_000, start+records/50_000)
		size += len(value)
		w.client.Produce(t.Context(), &kgo.Record{Value: value, Partition: int32(records / 2000 % widePartitions)}, promise)
	}
	if w.must(w.client.Flush(t.Context())); failed.Load() > 0 {
		t.Fatalf("%d records were not produced", failed.Load())
	}
	member := w.startMember()
	w.await(records / 4)

	w.clickHouse.Servers[0].Kill()
	member.WaitFor("cannot store")
	before, early := w.confirmed(), w.memory(member, "VmRSS")
	time.Sleep(2 * time.Minute)
	if after := w.confirmed(); after != before {
		t.Errorf("offsets went from %d to %d while ClickHouse was down", before, after)
	}
	t.Logf("resident: %d MB when the outage began, %d MB when it ended", early, w.memory(member, "VmRSS"))
	w.must(w.clickHouse.Servers[0].Start(t.Context()))
	w.await(records)

	peak, batches := w.memory(member, "VmHWM"), w.number("SELECT uniqExact(batch) FROM saltline.batches")
	t.Logf("%d records in %d batches, with a peak of %d MB", records, batches, peak)
	if peak*1e6 > int64(w.cfg.Ingest.Memory) {
		t.Errorf("the peak is above the budget of %s", w.cfg.Ingest.Memory)
	}
	if records/int64(batches) < 20_000 {
		t.Error("catching up used small batches")
	}
	if rows, dead := w.number("SELECT count() FROM saltline.readings"), w.number("SELECT count() FROM saltline.dead_letters"); int64(rows) != 4*records || dead != 0 {
		t.Errorf("got %d rows and %d dead letters, want %d and none", rows, dead, 4*records)
	}
}

func TestLongTrickleMakesAPartASecond(t *testing.T) {
	const seconds = 30
	w := newWide(t)
	w.startMember().WaitFor("partitions assigned")
	began, tick := time.Now(), time.Tick(time.Second/widePartitions)
	for n := range seconds * widePartitions {
		<-tick
		w.must(w.client.ProduceSync(t.Context(), &kgo.Record{Value: fmt.Appendf(nil, `{"device":"d%d","v":1}`, n), Partition: int32(n % widePartitions)}).FirstErr())
	}
	took := time.Since(began)
	w.await(seconds * widePartitions)
	// Each new part takes the table's next block number.
	parts := w.number("SELECT toUInt64(max(max_block_number)) FROM system.parts WHERE database = 'saltline' AND table = 'readings_wide_local'")
	t.Logf("%d parts of readings in %.1f s", parts, took.Seconds())
	if float64(parts) > took.Seconds()+3 {
		t.Error("that is more than one a second")
	}
}
