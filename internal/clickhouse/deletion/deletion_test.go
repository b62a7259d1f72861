package deletion

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/reading"
)

func TestFormat(t *testing.T) {
	saved, err := os.ReadFile("testdata/deletion-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	d, err := Decode(saved)
	if err != nil || d.Stage != Bounded || d.Device != "meter-17" || !bytes.Equal(d.Encode(), bytes.TrimSpace(saved)) {
		t.Errorf("it reads as %+v, %v", d, err)
	}
	if _, err := Decode([]byte(`{"version":2}`)); err == nil {
		t.Error("a newer version was read")
	}
}

func TestOffsetsHoldOnlyForTheTopicThatTheyWereTakenFrom(t *testing.T) {
	d := Deletion{At: time.Unix(100, 0), Device: "p", End: Forever, Topic: "t", TopicID: uuid.New(), Offsets: []int64{5}}
	for _, c := range []struct {
		id              uuid.UUID
		offset, seconds int64
		stays           bool
	}{{d.TopicID, 4, 200, false}, {d.TopicID, 5, 50, true}, {uuid.New(), 4, 200, true}, {uuid.New(), 5, 50, false}} {
		r := reading.Reading{Device: "p", Time: time.Unix(1, 0), Values: []reading.Value{reading.Int("a", 1)}}
		if stays := NewFilter([]Deletion{d}, "t", c.id).Apply(&kgo.Record{Offset: c.offset, Timestamp: time.Unix(c.seconds, 0)}, &r); stays != c.stays {
			t.Errorf("%+v: the reading stays: %t", c, stays)
		}
	}
}
