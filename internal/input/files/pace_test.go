package files

import (
	"testing"
	"time"

	"github.com/saltline/saltline/consumers"
)

func TestASendWaitsOnlyForAnIngestThatIsBehindAndMoving(t *testing.T) {
	var pacer Pacer
	start := time.Now()
	for _, step := range []struct {
		second, confirmed, end int64
		wait                   bool
		why                    string
	}{
		{0, 50, 100, false, "the send has just begun"},
		{3, 50, 900, false, "no member has been seen to store"},
		{4, 80, 1000, true, "what was there at the start is not stored yet"},
		{5, 100, 1000, false, "it is now"},
		{6, 500, 2000, false, "a second of lag is usual"},
		{7, 900, 3000, true, "two are not"},
		{13, 900, 3000, false, "ingest has stopped"},
	} {
		position := consumers.Position{Range: consumers.Range{End: step.end}, Mark: consumers.Mark{Offset: step.confirmed}}
		if got := pacer.isBehind(start.Add(time.Duration(step.second)*time.Second), []consumers.Position{position}); got != step.wait {
			t.Errorf("at second %d it waits: %t, though %s", step.second, got, step.why)
		}
	}
}
