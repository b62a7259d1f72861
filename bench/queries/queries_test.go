package main

import (
	"fmt"
	"testing"

	"github.com/saltline/saltline/internal/testenv"
)

func TestTheQueriesOfTheManual(t *testing.T) {
	const (
		granule = 8192
		all     = 100 * metrics * 1500
	)
	// Each holds of a query's rows, given the fleet. The test may take some minutes from storing to asking.
	expected := []struct {
		holds   string
		maxRead int64
	}{
		{"count() BETWEEN 4 * 1410 AND 4 * 1420 AND countIf(text = 'normal') * 4 = count()", 4 * granule},
		{"groupArray(metric) = ['mode', 'pressure', 'rpm', 'temperature'] AND min(ts) > now() - 600 AND max(text) = 'normal' AND count(value) = 3", 6 * granule},
		{"count() BETWEEN 66 AND 71 AND min(mean) >= 30", 4 * granule},
		{"count() BETWEEN 2 AND 3 AND max(high) = 95 AND min(low <= mean AND mean <= high)", 6 * granule},
		{"groupArray(minutes) = [21]", 4 * granule},
		{"groupArray(device) = ['pump-99']", all},
		{"groupArray((device, peak)) = [('pump-7', 95)]", all},
		{"uniqExact(site) = 2 AND count() BETWEEN 46 AND 50 AND min(mean) > 30 AND max(mean) < 52", all + 100},
		{"count() = 10 AND min(values) >= 4 * 1370 AND countIf(device IN ('pump-7', 'pump-99')) = 0", all},
		{"groupArray((state, devices)) = [('normal', 89), ('eco', 10)]", all},
	}
	queries, err := readQueries("../../docs/querying.md")
	if err != nil || len(queries) != len(expected) {
		t.Fatalf("found %d queries, want %d: %v", len(queries), len(expected), err)
	}
	for _, shards := range []int64{1, 2} {
		t.Run(fmt.Sprint("shards=", shards), func(t *testing.T) {
			t.Parallel()
			servers := testenv.PrivateClickHouse(t, int(shards))
			if err := (fleet{devices: 100, minutes: 1500}).store(t.Context(), servers.Config()); err != nil {
				t.Fatal(err)
			}
			conn := testenv.ClickHouseConn(t, servers.AnalystConfig())
			for i, q := range queries {
				var holds bool
				if err := conn.QueryRow(t.Context(), fmt.Sprintf("SELECT toBool(%s) FROM (%s)", expected[i].holds, q.sql)).Scan(&holds); err != nil || !holds {
					t.Errorf("%s\nit is not so that %s (%v)", q.question, expected[i].holds, err)
				}
				if got, err := q.run(t.Context(), conn); err != nil || got.read == 0 || got.read > expected[i].maxRead*shards {
					t.Errorf("%s\nread %d rows, want at most %d (%v)", q.question, got.read, expected[i].maxRead*shards, err)
				}
			}
		})
	}
}
