package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
)

// The log is as large as up lets it grow, in bytes and in record batches at once.
func TestLongAFullLogRestartsInLittleMemory(t *testing.T) {
	testenv.Long(t)
	w := newWorkspace(t)
	up, addresses := w.up("--servers-only", "--no-fsync")
	kafka := config.Default().Kafka
	kafka.Brokers = []string{addresses["kafka"]}
	client := testenv.KafkaClient(t, kafka, kgo.DefaultProduceTopic(kafka.Topic), kgo.ManualFlushing(),
		kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	_, err := topic.Ensure(t.Context(), testenv.KafkaClient(t, kafka), connect.ReadingsTopic(kafka))
	testenv.Must(t, err)
	for size, batches := range map[int]int{150: 300_000, 500_000: 4_200} {
		value := make([]byte, size)
		for range batches / kafka.Partitions {
			for range kafka.Partitions {
				client.Produce(t.Context(), kgo.SliceRecord(value), nil)
			}
			testenv.Must(t, client.Flush(t.Context()))
		}
	}
	up.Kill()

	up, _ = w.up("--servers-only")
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", up.Pid()))
	testenv.Must(t, err)
	var kibibytes int
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &kibibytes)
	testenv.Must(t, err)
	if t.Logf("the peak is %d MB", kibibytes*1024/1e6); kibibytes*1024 > 300e6 {
		t.Error("that is over 300 MB")
	}
}
