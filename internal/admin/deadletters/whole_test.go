package deadletters

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/reading"
)

func TestALetterIsKeptAndReplayedWhole(t *testing.T) {
	const rows, text = 8, 500_000
	// The first part of a letter whose other parts never came. Its marks are a stored format.
	torn := &kgo.Record{Value: []byte(`{"device":"torn","v":1}`), Headers: []kgo.RecordHeader{
		{Key: reading.HeaderError, Value: []byte("[letter 7KQ2 of 99 bytes] no mapping")},
	}}
	o := newOffice(t, 0, torn)
	var large []byte
	for n := range rows {
		large = fmt.Appendf(large, `{"n":%d,"note":"%s"}`+"\n", n, bytes.Repeat([]byte{'a' + byte(n)}, text))
	}
	longTopic := "bulk/" + strings.Repeat("x", 5000) + "/tank"

	pub, err := wiring.Publisher(t.Context(), o.cfg, nil, slog.New(slog.DiscardHandler))
	o.must(err)
	defer pub.Close(t.Context())
	batch := intake.Batch{Records: pub.NewBatch()}
	for _, m := range []intake.Message{
		{Body: large, Source: intake.Source{Kind: intake.FromMQTT, Name: longTopic}},
		{Body: []byte(`{"n":100}`), Source: intake.Source{Kind: intake.FromKafka, Name: "plant", Key: []byte(`valve "9"`)}},
	} {
		m.Fault = mapping.ErrIgnored
		_, err := intake.NewConverter(o.cfg).Add(&batch, &m)
		o.must(err)
	}
	o.must(batch.Records.Send(t.Context()))
	o.holds(0)

	letters, err := o.List(t.Context(), Filter{Source: "bulk"}, 10)
	if err != nil || len(letters) != 1 || letters[0].Size != len(large) || letters[0].Reason != mapping.ErrIgnored.Error() {
		t.Fatalf("listed %d letters (%v): %.300v", len(letters), err, letters)
	}
	for letter, err := range o.All(t.Context(), Filter{Source: "bulk"}) {
		if o.must(err); letter.Payload != string(large) {
			t.Errorf("the payload has %d bytes, and differs from the %d sent", len(letter.Payload), len(large))
		}
	}

	o.cfg.Mappings = []mapping.Config{{Topic: []string{"bulk/+/{device}"}}}
	outcome, err := o.replay(ReplayOptions{})
	if want := (Outcome{Replayed: 2, Readings: rows + 1, Refused: 1}); err != nil || outcome != want {
		t.Fatalf("got %+v (%v), want %+v", outcome, err, want)
	}
	o.awaitIngest()
	var stored string
	o.must(o.Conn.QueryRow(t.Context(), "SELECT toString(sumMap(map(toString(device), toInt64(assumeNotNull(value))))) FROM "+o.Database+".readings WHERE metric = 'n'").Scan(&stored))
	if want := `{'tank':28,'valve "9"':100}`; stored != want {
		t.Errorf("stored %s, want %s", stored, want)
	}
}
