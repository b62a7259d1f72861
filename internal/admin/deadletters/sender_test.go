package deadletters

import (
	"log/slog"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/testenv"
)

func TestAReplayIsHeldToTheSendersToken(t *testing.T) {
	cfg := config.Default()
	cfg.Kafka, cfg.Mappings = testenv.Kafka(t), []mapping.Config{{Topic: []string{"fleet", "plant/{device}"}, Path: []string{"/hook/{token}/{device}"}}}
	pub, err := wiring.Publisher(t.Context(), cfg, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer pub.Close(t.Context())
	for _, c := range []struct {
		source, payload, forced string
		stored                  bool
	}{
		{`mqtt:fleet`, `{"device":"b","v":1}`, "", true},
		{`device="a" mqtt:fleet`, `{"v":1}`, "", true},
		{`prefix="a-" mqtt:plant/a-1`, `{"v":1}`, "", true},
		{`device="a" mqtt:fleet`, `{"device":"b","v":1}`, "", false},
		{`prefix="a-" mqtt:plant/b-1`, `{"v":1}`, "", false},
		{`device="a" mqtt:plant/a`, `{"device":"b","v":1}`, "native", false},
		{`prefix="a/" http:/hook/-/a%2F1`, `{"v":1}`, "", true},
		{`prefix="a/" http:/hook/-/b`, `{"v":1}`, "", false},
		{`device="cut sho`, `{"device":"b","v":1}`, "", false},
	} {
		converter, err := newConverter(t.Context(), cfg, c.forced)
		if err != nil {
			t.Fatal(err)
		}
		batch := pub.NewBatch()
		err = converter.add(Letter{Source: c.source, Payload: c.payload, Received: time.Now()}, batch)
		if (err == nil) != c.stored || (batch.Len() == 1) != c.stored {
			t.Errorf("%+v: %d readings, %v", c, batch.Len(), err)
		}
		batch.Discard()
	}
}
