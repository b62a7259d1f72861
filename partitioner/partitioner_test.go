package partitioner_test

import (
	_ "embed"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/reading"
)

var (
	jump    = partitioner.Strategy{Kind: partitioner.Jump}
	murmur2 = partitioner.Strategy{Kind: partitioner.Murmur2}
	ring    = partitioner.Strategy{Kind: partitioner.Ring}

	// ids has every length modulo 4, and bytes with the high bit set in each place.
	ids = []string{"a", "ab", "abc", "abcd", "pump-7", "007", "8121069193333309404", "a|b|3", "é", "xé", "温度計-12", "b8:27:eb:bf:9d:51", strings.Repeat("long-", 20)}
)

// goldenHomes is a contract with topics that exist, and is never to be updated.
//
//go:embed testdata/homes.txt
var goldenHomes string

func TestGoldenVectors(t *testing.T) {
	var got strings.Builder
	for _, strategy := range []partitioner.Strategy{jump, murmur2, ring, {Kind: partitioner.Ring, VirtualNodes: 16, Weights: []float64{2, 0.5}}} {
		for _, id := range ids {
			fmt.Fprint(&got, strategy, " ", id)
			for _, partitions := range []int{1, 3, 16, 17, 64, 1000} {
				fmt.Fprint(&got, " ", strategy.Place(partitions).Home(id))
			}
			fmt.Fprintln(&got)
		}
	}
	if diff := cmp.Diff(goldenHomes, got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestMurmur2AgreesWithFranzGo(t *testing.T) {
	theirs := kgo.StickyKeyPartitioner(nil).ForTopic("")
	rapid.Check(t, func(t *rapid.T) {
		key, partitions := rapid.SliceOfN(rapid.Byte(), 1, 40).Draw(t, "key"), rapid.IntRange(1, 1000).Draw(t, "partitions")
		if got, want := murmur2.Place(partitions).Home(string(key)), theirs.Partition(&kgo.Record{Key: key}, partitions); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

const fleetSize = 100_000

func device(i int) string { return "device-" + strconv.Itoa(i) }

func TestGrowingFrom10To11Partitions(t *testing.T) {
	for _, c := range []struct {
		strategy   partitioner.Strategy
		want       float64
		consistent bool
	}{{murmur2, 10.0 / 11, false}, {jump, 1.0 / 11, true}, {ring, 1.0 / 11, true}} {
		before, after := c.strategy.Place(10), c.strategy.Place(11)
		var moved, toOld float64
		for i := range fleetSize {
			if home := after.Home(device(i)); home != before.Home(device(i)) {
				moved++
				if home != 10 {
					toOld++
				}
			}
		}
		if math.Abs(moved/fleetSize-c.want) > 0.01 || c.consistent && toOld > 0 {
			t.Errorf("%s moves %.3f of the devices, want %.3f; %.0f go to an old partition", c.strategy, moved/fleetSize, c.want, toOld)
		}
	}
}

func TestDevicesFallByFairShare(t *testing.T) {
	for _, c := range []struct {
		strategy partitioner.Strategy
		most     float64
	}{{jump, 1.03}, {murmur2, 1.03}, {ring, 1.15}, {partitioner.Strategy{Kind: partitioner.Ring, Weights: []float64{4, 1, 2}}, 1.15}} {
		placement, loads := c.strategy.Place(8), make([]float64, 8)
		for i := range fleetSize {
			home := placement.Home(device(i))
			loads[home] += 1 / placement.FairShare(home)
		}
		if imbalance := hotdetect.Imbalance(loads); imbalance > c.most {
			t.Errorf("%+v has an imbalance of %.3f", c.strategy, imbalance)
		}
	}
}

func TestSaltsReachEveryPartitionOnce(t *testing.T) {
	placement := jump.Place(7)
	for home := range 7 {
		for partition := range 7 {
			if salt := placement.Salt(home, partition); salt < 1 || salt > 7 || placement.Partition(home, salt) != partition {
				t.Errorf("from home %d, salt %d does not lead to partition %d", home, salt, partition)
			}
		}
	}
}

func TestKafkaPartitionerReadsDeviceAndSaltButNotTime(t *testing.T) {
	byKey := jump.ForTopic("readings")
	rapid.Check(t, func(t *rapid.T) {
		id, partitions := rapid.SampledFrom(ids).Draw(t, "device"), rapid.IntRange(1, 100).Draw(t, "partitions")
		salt := rapid.IntRange(0, math.MaxInt).Draw(t, "salt")
		key := reading.AppendKey(nil, id, time.Unix(0, rapid.Int64Min(0).Draw(t, "time")), salt)
		if got, want := byKey.Partition(&kgo.Record{Key: key}, partitions), (jump.Place(partitions).Home(id)+salt%partitions)%partitions; got != want {
			t.Fatalf("key %s went to %d, want %d", key, got, want)
		}
	})
	if got, want := byKey.Partition(&kgo.Record{Key: []byte("pump-7")}, 64), jump.Place(64).Home("pump-7"); got != want {
		t.Errorf("a bare id went to %d, want %d", got, want)
	}
}

func TestInvalidStrategies(t *testing.T) {
	for _, strategy := range []partitioner.Strategy{
		{Kind: "md5"},
		{Weights: []float64{1}},
		{Kind: partitioner.Ring, VirtualNodes: -1},
		{Kind: partitioner.Ring, Weights: []float64{1, 0}},
		{Kind: partitioner.Ring, Weights: []float64{math.NaN()}},
	} {
		if strategy.Validate() == nil {
			t.Errorf("%#v was accepted", strategy)
		}
	}
}
