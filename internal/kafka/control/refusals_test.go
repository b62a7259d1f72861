package control

import (
	"bytes"
	"os"
	"testing"
)

func TestRefusalsOfVersion1AreStillRead(t *testing.T) {
	golden, err := os.ReadFile("testdata/refusals.v1.ndjson")
	if err != nil {
		t.Fatal(err)
	}
	list, err := decode[RefusalList](golden)
	if again, _ := encode(list); err != nil || !bytes.Equal(again, bytes.TrimSpace(golden)) {
		t.Errorf("read as %s: %v", again, err)
	}
}
