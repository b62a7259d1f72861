package publisher

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/partitioner"
)

// unrouted is the partition of a record that was made before the topic was found.
const unrouted = -1

// routed is a partitioner that trusts the partition a batch has worked out,
// which keeps the hashing outside franz-go's per-topic lock. It turns to the
// key if there is none, or if the client has yet to hear of that partition.
type routed struct{ strategy partitioner.Strategy }

func (r routed) ForTopic(topic string) kgo.TopicPartitioner {
	return routedTopic{r.strategy.ForTopic(topic)}
}

type routedTopic struct{ byKey kgo.TopicPartitioner }

func (routedTopic) RequiresConsistency(*kgo.Record) bool { return true }

func (t routedTopic) Partition(record *kgo.Record, partitions int) int {
	if record.Partition != unrouted && int(record.Partition) < partitions {
		return int(record.Partition)
	}
	return t.byKey.Partition(record, partitions)
}
