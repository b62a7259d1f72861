package publisher_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/input/fleet"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

func TestAddingDoesNotAllocate(t *testing.T) {
	p := open(t, testenv.Kafka(t), publisher.Options{})
	r, batch := sample("pump-7", 1), p.NewBatch()
	// The average is rounded down, so the few times that the batch grows do not count.
	if allocations := testing.AllocsPerRun(10_000, func() { testenv.Must(t, batch.Add(&r)) }); allocations > 0 {
		t.Errorf("%g allocations a reading", allocations)
	}
}

// BenchmarkBatches includes the simulated fleet and the embedded broker.
func BenchmarkBatches(b *testing.B) {
	for name, codec := range map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	} {
		b.Run(name, func(b *testing.B) {
			p := open(b, testenv.Kafka(b), publisher.Options{Compression: &codec})
			sender := fleet.Sender{Fleet: fleet.New(fleet.Options{Devices: 50_000, Values: 4}), Publisher: p, Count: int64(b.N)}
			b.ReportAllocs()
			b.ResetTimer()
			testenv.Must(b, sender.Run(b.Context()))
			if totals := sender.Totals(); totals.Acknowledged != int64(b.N) {
				b.Fatalf("of %d readings: %+v", b.N, totals)
			}
		})
	}
}

func BenchmarkSingleReadings(b *testing.B) {
	p := open(b, testenv.Kafka(b), publisher.Options{})
	b.SetParallelism(128)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		devices, now := fleet.New(fleet.Options{Devices: 50_000, Values: 4, Random: true}), time.Now()
		var r reading.Reading
		for pb.Next() {
			devices.Next(&r, now)
			if err := p.Publish(b.Context(), r); err != nil {
				b.Error(err)
				return
			}
		}
	})
}
