package consumers

import (
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestMarkFormat(t *testing.T) {
	file, err := os.ReadFile("testdata/mark-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	golden := strings.TrimSpace(string(file))
	want := Mark{
		Offset: 100, Format: 1, TopicID: uuid.MustParse("00112233-4455-6677-8899-aabbccddeeff"), Epoch: 3,
		Stored: 1483000000000000003, Floor: 1482000000000000000, Leader: 8, Resume: Resumption{true, 70},
		Pending: Pending{Batch: 1484000000000000003, End: 250, Partitions: 16, Terms: "d1"},
	}
	if got, err := ParseMark(100, golden); !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("read %+v and %v", got, err)
	}
	if got, err := want.metadata(); got != golden || err != nil {
		t.Errorf("wrote %s and %v", got, err)
	}
	if _, err := ParseMark(100, `{"saltline":3,"pending":[]}`); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gave %v", err)
	}
	for _, foreign := range []string{"", "consumer-1", "{}", "[1]"} {
		if got, err := ParseMark(100, foreign); !reflect.DeepEqual(got, Mark{Offset: 100}) || err != nil {
			t.Errorf("%q gave %+v and %v", foreign, got, err)
		}
	}
}

func TestBatchIDsGoUpWhateverTheClockSays(t *testing.T) {
	now := time.Date(2027, 1, 2, 3, 4, 5, 60e6, time.UTC)
	first := NewBatchID(now, 0, Topic{}, 7, MaxEpoch)
	if !first.Time().Equal(now) || first.Epoch() != MaxEpoch {
		t.Errorf("the id tells %s and epoch %d", first.Time(), first.Epoch())
	}
	if next := NewBatchID(now.Add(-time.Hour), first, Topic{}, 0, 1); next <= first || next.Epoch() != 1 {
		t.Errorf("%s follows %s", next, first)
	}
}
