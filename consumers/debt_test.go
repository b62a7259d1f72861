package consumers

import (
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestAMarkWithDebts(t *testing.T) {
	file, err := os.ReadFile("testdata/mark-v2.json")
	if err != nil {
		t.Fatal(err)
	}
	golden := strings.TrimSpace(string(file))
	mark, err := ParseMark(100, golden)
	if want := []Debt{{Shard: 7, Start: 40, End: 100, First: 500, Last: 900, Held: 400}}; !reflect.DeepEqual(mark.Owed, want) || mark.Needed() != 40 || err != nil {
		t.Errorf("read %+v and %v", mark, err)
	}
	if got, err := mark.metadata(); got != golden || err != nil {
		t.Errorf("wrote %s and %v", got, err)
	}

	const most = math.MaxInt64
	mark.Owed = slices.Repeat([]Debt{{math.MaxUint32, most, most, most, most, most}}, maxDebts)
	mark.Stored, mark.Floor, mark.Pending = most, most, Pending{most, most, 1 << 14, strings.Repeat("x", 200)}
	if got, _ := mark.metadata(); len(got) > 4096 {
		t.Errorf("the largest mark takes %d bytes", len(got))
	}
}

func TestADebtIsPaidInOrder(t *testing.T) {
	marks := map[int32]Mark{0: {Format: 1, Offset: 10, Stored: 1}}
	ranges := map[BatchID]Range{2: {0, 10, 20}, 3: {0, 20, 30}, 4: {0, 30, 40}}
	for id := BatchID(2); id <= 4; id++ {
		if marks = intend(marks, Intent{Batch: id, Ranges: []Range{ranges[id]}}, 1, 0); id != 3 {
			marks[0] = marks[0].owing(marks[0], []Shard{7})
		}
	}
	marks = intend(marks, Intent{}, 1, 0)
	if held := heldBatches([]int32{0}, marks, 8); !slices.Equal(held, []BatchID{4}) {
		t.Errorf("a shard that is owed nothing must hold %s", held)
	}
	if due, blocked := dueShards(marks, Intent{Ranges: []Range{ranges[3]}}, false); due != nil || len(blocked) != 1 {
		t.Errorf("past a gap that an offline ledger may fill, %s are due and %s blocked", due, blocked)
	}
	for id := BatchID(2); id <= 4; id++ {
		due, _ := dueShards(marks, Intent{Ranges: []Range{ranges[id]}}, false)
		if held := heldBatches([]int32{0}, marks, 7); !slices.Equal(due, []Shard{7}) || held[0] != id-1 || marks[0].Needed() != ranges[id].Start {
			t.Fatalf("before batch %s, %s are due, the shard holds %s, and the mark is %+v", id, due, held, marks[0])
		}
		marks[0] = marks[0].paid(7, id, ranges[id])
	}
	if len(marks[0].Owed) > 0 || marks[0].Needed() != 40 {
		t.Errorf("the mark ends as %+v", marks[0])
	}
}

func TestATornConfirmationPassesItsDebtsOn(t *testing.T) {
	marks := map[int32]Mark{
		0: {Format: 2, Offset: 20, Stored: 5, Owed: []Debt{{Shard: 7, Start: 10, End: 20, First: 5, Last: 5, Held: 4}}},
		1: {Format: 1, Offset: 50, Stored: 3, Pending: Pending{Batch: 5, End: 60, Partitions: 2}},
	}
	plan, err := planTakeover(Topic{}, []int32{1}, marks, map[int32]Progress{1: {Batch: 5, End: 60}})
	if want := []Debt{{Shard: 7, Start: 50, End: 60, First: 5, Last: 5, Held: 3}}; !reflect.DeepEqual(plan.marks[1].Owed, want) || plan.marks[1].Offset != 60 || err != nil {
		t.Errorf("the new owner has %+v and %v", plan.marks[1], err)
	}
	// If the one shard that is up may have missed the batch, its ledger cannot tell this from a torn intent.
	// Nor can that of a shard which may have joined since.
	canTell := func(epoch Epoch, online ...Shard) bool {
		return canTellTears(Topic{}, []int32{1}, marks, online, epoch)
	}
	if epoch := BatchID(5).Epoch(); canTell(epoch, 7) || !canTell(epoch, 7, 8) || canTell(epoch+1, 7, 8) {
		t.Error("the wrong shards are trusted with a torn commit")
	}
}

func TestAShardThatMustSettleAnOldBatchIsOwedItAgain(t *testing.T) {
	const paying, later, never = 1, 2, 3
	m := Mark{Offset: 90, Stored: 9, Owed: []Debt{{Shard: paying, Start: 10, End: 90, First: 1, Last: 9}, {Shard: later, Start: 50, End: 90, First: 5, Last: 9, Held: 4}}}
	r := Range{Start: 10, End: 20}
	want := []Debt{m.Owed[0], {Shard: later, Start: 10, End: 90, First: 1, Last: 9, Held: 4}, {Shard: never, Start: 10, End: 20, First: 1, Last: 1, Held: 9}}
	if got := m.owingAgain([]Shard{later, never}, []Shard{paying}, 1, r).Owed; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := m.owingAgain([]Shard{never}, []Shard{later}, 1, r); !got.equal(m) {
		t.Errorf("a partition that was not owed the batch now has %+v", got.Owed)
	}
}
