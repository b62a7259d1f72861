package reshard

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/saltline/saltline/consumers"
)

func TestWhichPartitionsAMoveWaitsFor(t *testing.T) {
	pending := consumers.Pending{Batch: 1}
	marks := map[int32]consumers.Mark{0: {Epoch: 2}, 1: {Epoch: 2, Pending: pending}, 2: {Epoch: 1}, 3: {Epoch: 1, Pending: pending}}
	for hasMembers, want := range map[bool]int{true: 3, false: 1} {
		if got := (feed{partitions: 5, hasMembers: hasMembers, marks: marks}).behind(2, time.Time{}); got != want {
			t.Errorf("with members %v: %d partitions are behind, want %d", hasMembers, got, want)
		}
	}
}

func TestAMoveWaitsForWhatShardsAreOwed(t *testing.T) {
	now := time.Now()
	owing := func(age time.Duration, epoch consumers.Epoch) consumers.Mark {
		return consumers.Mark{Epoch: 2, Owed: []consumers.Debt{{First: consumers.NewBatchID(now.Add(-age), 0, consumers.Topic{}, 0, epoch)}}}
	}
	marks := map[int32]consumers.Mark{0: owing(-time.Second, 1), 1: owing(time.Second, 2), 2: owing(-time.Second, 2)}
	if got := (feed{partitions: 3, marks: marks}).behind(2, now); got != 2 {
		t.Errorf("%d partitions are behind, want the one of an older map and the one from before the wait", got)
	}
}

func TestTheDiskCheckNamesEachShardThatIsShort(t *testing.T) {
	err := Plan{Shards: []ShardPlan{
		{Addr: "source", RowsOut: 1, Usage: Usage{LargestPartitionBytes: 5e9, FreeBytes: 9e9}},
		{Addr: "target", RowsIn: 1, BytesIn: 2e9, Usage: Usage{FreeBytes: 2e9}},
		{Addr: "roomy", RowsIn: 1, BytesIn: 2e9, Usage: Usage{FreeBytes: 3e9}},
		{Addr: "bystander", Usage: Usage{LargestPartitionBytes: 5e9}},
	}}.CheckDisk()
	if err == nil || strings.Count(err.Error(), " needs ") != 2 || !strings.Contains(err.Error(), "source needs 10 GB") || !strings.Contains(err.Error(), "target needs 3.0 GB") {
		t.Errorf("got %v", err)
	}
}

func TestWriteRatesSpanAWindowAndIgnoreDeletes(t *testing.T) {
	monitor := NewMonitor(nil)
	for _, c := range []struct {
		second int64
		rows   uint64
		want   float64
	}{{0, 1000, 0}, {10, 2000, 100}, {20, 5000, 200}, {30, 5000, 150}, {31, 10, 0}, {32, 60, 50}, {600, 9000, 0}, {603, 9000, 0}} {
		if got := monitor.rate("a", sample{time.Unix(c.second, 0), c.rows}); got != c.want {
			t.Errorf("at second %d: %v rows a second, want %v", c.second, got, c.want)
		}
	}
}

func TestTheJournalOfFormat1IsStillRead(t *testing.T) {
	golden, err := os.ReadFile("testdata/entry-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	e, err := parseEntry(string(golden))
	if err != nil {
		t.Fatal(err)
	}
	if e.Sequence != 4 || e.Version != 2 || e.Request.String() != "add 2" || e.Step != Copy || !e.Cancelled || e.Targets[1] != 77 || e.RowsCopied != 5 {
		t.Errorf("got %+v", e.Move)
	}
	if _, err := parseEntry(`{"format":2,"step":{}}`); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gave %v", err)
	}
}
