package relay

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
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
