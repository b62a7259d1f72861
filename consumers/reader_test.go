package consumers

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestPartitionsTakeTurnsInChunks(t *testing.T) {
	fetched := func(partition int32, records int) kgo.FetchPartition {
		half := &kgo.Record{Value: make([]byte, chunkBytes/2)}
		return kgo.FetchPartition{Partition: partition, Records: slices.Repeat([]*kgo.Record{half}, records)}
	}
	var got []string
	for chunk := range chunks([]kgo.FetchPartition{fetched(0, 5), fetched(1, 0), fetched(2, 3)}) {
		got = append(got, fmt.Sprintf("%d of partition %d", len(chunk.Records), chunk.Partition))
	}
	if want := []string{"2 of partition 0", "2 of partition 2", "2 of partition 0", "1 of partition 2", "1 of partition 0"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheFirstBatchWaitsForAllThatWasThere(t *testing.T) {
	if due(2*time.Second, 25, 75, true) {
		t.Error("it is due while other partitions have yet to answer")
	}
	if !due(0, 100, 0, true) || !due(backlogWait, 25, 75, true) {
		t.Error("it is not due once it has everything, or when a partition stays silent")
	}
}
