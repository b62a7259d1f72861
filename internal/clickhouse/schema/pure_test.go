package schema

import (
	"strings"
	"testing"
	"time"
)

func TestAPartitionExpiresOnceAllOfItIsOld(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Date(2026, 3, 11, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		id   PartitionID
		keep time.Duration
		want bool
	}{
		{"20260228", 10 * day, true}, {"20260228", 10*day + time.Second, false}, {"20260301", 10 * day, false},
		{"202602", 10 * day, true}, {"202602", 11 * day, false}, {"202603", day, false},
		{"19900101", 0, false}, {"all", day, false},
	} {
		if got := c.id.hasExpired(c.keep, now); got != c.want {
			t.Errorf("partition %s, keeping %s: expired is %v", c.id, c.keep, got)
		}
	}
}

func TestEveryTableOfAReplicatedShardIsReplicated(t *testing.T) {
	statements, err := render("migrations/001_readings.sql", parameters{Database: "db", PartitionKey: ByDay.key(), Replica: "a%3A9000", shard: 7})
	if err != nil {
		t.Fatal(err)
	}
	tables := 0
	for _, statement := range statements {
		_, definition, isTable := strings.Cut(statement, "CREATE TABLE IF NOT EXISTS db.")
		if !isTable {
			continue
		}
		tables++
		name := strings.Fields(definition)[0]
		if !strings.Contains(definition, "ENGINE = Replicated") || strings.Contains(definition, "non_replicated") ||
			!strings.Contains(definition, "MergeTree('/saltline/db/00000007/"+name+"', 'a%3A9000'") {
			t.Errorf("%s is not replicated under its own path:\n%s", name, definition)
		}
	}
	if tables == 0 {
		t.Error("found no table")
	}
}
