package relay

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
)

func TestPositionFormat(t *testing.T) {
	golden, err := os.ReadFile("testdata/position-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	p := positions{group: "g", sources: map[string]uuid.UUID{"telemetry": {1}}}
	if record := p.record(kadm.Offset{Topic: "telemetry", Partition: 3, At: 42}); !bytes.Equal(record.Value, golden) || string(record.Key) != "g/telemetry/3" {
		t.Errorf("wrote %s: %s", record.Key, record.Value)
	}
	if got, err := decodePosition(golden); err != nil || got != (position{1, "g", "telemetry", uuid.UUID{1}, 3, 42}) {
		t.Errorf("read %v, %v", got, err)
	}
	if _, err := decodePosition([]byte(`{"saltline":2,"next":"?"}`)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gave %v", err)
	}
}

func TestPositionsOutliveAnUpgradeThatBringsTopicIDs(t *testing.T) {
	t.Parallel()
	cluster, upgrade := testenv.KafkaWithoutTopicIDs(t)
	settings := config.Relay{Group: "relay", Topics: []string{"source"}}
	client := testenv.KafkaClient(t, cluster)
	_, err := topic.Ensure(t.Context(), client, topic.Spec{Name: "source", Partitions: 1})
	testenv.Must(t, err)
	before, err := openPositions(t.Context(), client, cluster, settings)
	testenv.Must(t, err)
	var offsets kadm.Offsets
	offsets.AddOffset("source", 0, 42, -1)
	testenv.Must(t, before.write(t.Context(), client, offsets))

	upgrade()
	after, err := openPositions(t.Context(), testenv.KafkaClient(t, cluster), cluster, settings)
	testenv.Must(t, err)
	got, err := after.read(t.Context())
	if at, _ := got.Lookup("source", 0); err != nil || at.At != 42 || after.sources["source"] == before.sources["source"] {
		t.Errorf("got %v and %v, with the topic's id going from %v to %v", got, err, before.sources, after.sources)
	}
}
