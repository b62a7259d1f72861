package refusals

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestAFloodIsCountedInBoundedMemory(t *testing.T) {
	var table Table
	start := time.Unix(0, 0)
	for i := range 20_000 {
		at := start.Add(time.Duration(i) * time.Millisecond)
		table.Add(Sender{Device: fmt.Sprint(i, strings.Repeat("x", 2000))}, errors.New("no values"), at)
		table.Add(Sender{Device: "steady", From: fmt.Sprint("10.0.0.1:", i)}, fmt.Errorf("%q is no time (reading %d)", fmt.Sprintf(`"%x`, i), i), at)
		if len(table.entries) > 2*mostListed {
			t.Fatalf("%d entries", len(table.entries))
		}
	}
	list := table.list()
	total := list.Unlisted
	for _, r := range list.Refusals {
		if total += r.Count; len(r.Device) > mostBytes+len("…") {
			t.Fatalf("a device of %d bytes is kept", len(r.Device))
		}
	}
	if first := list.Refusals[0]; total != 40_000 || first.Device != "steady" || first.Count != 20_000 || first.From != "10.0.0.1" || !first.First.Equal(start) {
		t.Errorf("%d refusals are counted, and the first is %+v", total, first)
	}
	if table.forget(start.Add(time.Hour)); len(table.list().Refusals) > 0 || table.unlisted > 0 {
		t.Error("old refusals are still listed")
	}
}
