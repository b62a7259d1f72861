package shardmap_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

func even(shards int) shardmap.Weights {
	weights := shardmap.Weights{}
	for id := range shardmap.ShardID(shards) {
		weights[id+1] = 1
	}
	return weights
}

// Slots are stored in rows, and fingerprints name views, so neither may ever change.
func TestPlacementIsPinned(t *testing.T) {
	got := fmt.Sprint(shardmap.HomeSlot("pump-7"), shardmap.HomeSlot("é"), shardmap.SaltedSlot(5, 3, 1<<40), " ", shardmap.First(even(4)).Fingerprint())
	if want := "771 888 4 33d84c302631"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRebalanceMeetsTheWeightsWithTheFewestMoves(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 1))
	current := shardmap.First(even(1))
	for range 500 {
		weights, total := shardmap.Weights{}, 0
		for _, id := range random.Perm(12)[:1+random.IntN(9)] {
			weight := 1 + random.IntN(4)
			weights[shardmap.ShardID(id+1)], total = weight, total+weight
		}
		moving := current.Rebalance(weights)
		next := moving.Switched()
		// No slot need move but to lift a shard to its share rounded down, or to lower one to its share rounded up.
		var mustGain, mustLose, moved int
		for id := shardmap.ShardID(1); id <= 12; id++ {
			share, before := float64(weights[id]*shardmap.Slots)/float64(total), len(current.SlotsOf(id))
			if after := len(next.SlotsOf(id)); math.Abs(float64(after)-share) >= 1 {
				t.Fatalf("weights %v: shard %d has %d slots for a share of %.2f", weights, id, after, share)
			}
			mustGain += max(int(math.Floor(share))-before, 0)
			mustLose += max(before-int(math.Ceil(share)), 0)
		}
		for _, transfer := range moving.Transfers() {
			moved += len(transfer.Slots)
		}
		if fewest := max(mustGain, mustLose); moved != fewest {
			t.Fatalf("weights %v: %d slots move, and %d would do", weights, moved, fewest)
		}
		if again := next.Rebalance(weights).Transfers(); len(again) > 0 {
			t.Fatalf("weights %v: a second rebalance moves %v", weights, again)
		}
		if undone := moving.Abandoned(); undone.Owners != current.Owners || undone.Version != current.Version+2 || len(undone.Transfers()) > 0 {
			t.Fatalf("weights %v: abandoning the move does not restore the map", weights)
		}
		current = next
	}
}

func TestAFifthShardTakesAFifthOfTheDevices(t *testing.T) {
	moving := shardmap.First(even(4)).Rebalance(even(5))
	const devices = 100_000
	moved := 0
	for n := range devices {
		if moving.Targets[shardmap.HomeSlot(fmt.Sprint("sensor-", n))] != 0 {
			moved++
		}
	}
	if share := float64(moved) / devices; share < 0.19 || share > 0.21 {
		t.Errorf("%.1f%% move, want 19%% to 21%%", 100*share)
	}
}

// A minute of five batches a second, in which one device has a fifth of the rows and only four salts.
func TestASaltedDeviceLeavesNoShardHot(t *testing.T) {
	const devices, batches, salts = 50_000, 300, 4
	m := shardmap.First(even(4))
	var background [4]float64
	for n := range devices {
		background[m.Owners[shardmap.HomeSlot(fmt.Sprint("sensor-", n))]-1] += 0.8 / devices
	}
	worst := 0.0
	for n := range 20 {
		load, home := background, shardmap.HomeSlot(fmt.Sprint("hot-", n))
		for batch := range uint64(batches) {
			for salt := range uint16(salts) {
				load[m.Owners[shardmap.SaltedSlot(home, salt+1, batch*20<<26|1)]-1] += 0.2 / batches / salts
			}
		}
		worst = max(worst, slices.Max(load[:])*4)
	}
	if t.Logf("busiest shard ÷ mean is at most %.3f", worst); worst > 1.05 {
		t.Fail()
	}
}
