package partitioner

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/reading"
)

// ForTopic makes a valid Strategy a [kgo.Partitioner] that reads the device and
// the salt from each record's key. A key that is not in the form of
// [reading.AppendKey] is taken whole as a device id.
//
// A record waits for its partition while that has no leader: sending it
// elsewhere would break the device's order.
func (s Strategy) ForTopic(string) kgo.TopicPartitioner { return &byKey{strategy: s} }

// byKey needs no lock, since franz-go calls it for one record at a time.
type byKey struct {
	strategy  Strategy
	placement *Placement
}

func (*byKey) RequiresConsistency(*kgo.Record) bool { return true }

func (k *byKey) Partition(record *kgo.Record, partitions int) int {
	if k.placement == nil || k.placement.partitions != partitions {
		k.placement = k.strategy.Place(partitions)
	}
	device, salt, ok := reading.ParseKey(record.Key)
	if !ok {
		device = record.Key
	}
	return k.placement.Partition(k.placement.Home(string(device)), salt)
}
