package query

import (
	"testing"
	"time"
)

// These zones skip or repeat midnight, or change by half an hour.
func TestStepsMeetAcrossClockChanges(t *testing.T) {
	from, to := time.Date(2017, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano(), time.Date(2019, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	for _, name := range []string{"Europe/Berlin", "America/Santiago", "America/Sao_Paulo", "America/Havana", "America/Asuncion", "Australia/Lord_Howe"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, step := range []string{"45m", "1h", "2h", "3h", "1d", "1w", "1mo", "3mo", "1y"} {
			g, err := parseGrid(step, zone, from)
			if err != nil {
				t.Fatal(err)
			}
			for k := g.index(from); k <= g.index(to); k++ {
				if start := g.start(k); g.index(start) != k || g.index(start-1) != k-1 {
					t.Fatalf("%s in %s: step %d starts at %s, between steps %d and %d", step, name, k, time.Unix(0, start).In(zone), g.index(start-1), g.index(start))
				}
			}
		}
	}
}
