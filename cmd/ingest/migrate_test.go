package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/testenv"
)

func TestRetentionDeletesOnlyWhatWasAgreedTo(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	cfg := testenv.Config(t)
	cfg.Ingest.Listen = "127.0.0.1:0"
	keepAll, conn, db := testenv.ConfigFile(t, cfg), testenv.ClickHouseConn(t, cfg.ClickHouse), cfg.ClickHouse.Database
	cfg.Storage.Retention = 30 * day
	keepMonth := testenv.ConfigFile(t, cfg)

	migrate := func(file, answer string, wantCode int, want string, args ...string) {
		t.Helper()
		command := testenv.Command(t, "ingest", append(args, "migrate", "--config", file)...)
		command.Stdin = strings.NewReader(answer)
		if process := testenv.StartCommand(t, command); process.Wait() != wantCode || !strings.Contains(process.Output(), want) {
			t.Fatalf("want exit code %d and %q, got %d:\n%s", wantCode, want, process.Wait(), process.Output())
		}
	}
	store := func(daysOld ...int) {
		t.Helper()
		if err := conn.Exec(t.Context(), "INSERT INTO "+testenv.ValueTable(t, conn, db)+" (ts, value) SELECT now() - toIntervalDay(arrayJoin(?) AS age), age", daysOld); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(want string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			var got string
			err := conn.QueryRow(t.Context(), "SELECT concat(arraySort(groupArray(value)), ' and ', assumeNotNull((SELECT count() FROM "+db+
				".dead_letters WHERE reason LIKE '%storage.retention%')), ' dead') FROM "+db+".readings").Scan(&got)
			if err == nil && got != want {
				return fmt.Errorf("got ages %s, want %s", got, want)
			}
			return err
		})
	}
	migrate(keepAll, "", 0, "kept for ever")
	store(1, 29, 32, 60)

	// The setting alone deletes nothing, and neither does a migration that gets no yes.
	member := testenv.Start(t, "ingest", "run", "--config", keepMonth)
	member.WaitFor("run 'ingest migrate' to apply it")
	member.Stop()
	migrate(keepMonth, "", 1, "--yes")
	migrate(keepMonth, "n\n", 1, "now and for good, 2 rows")
	expect("[1,29,32,60] and 0 dead")
	migrate(keepMonth, "y\n", 0, "Deleted 2 rows")
	expect("[1,29] and 0 dead")

	// A member goes by what was agreed, whatever its own settings say.
	store(40)
	member = testenv.Start(t, "ingest", "run", "--config", keepAll)
	member.WaitFor("deleted an expired partition")
	old := kgo.StringRecord(fmt.Sprintf(`{"device":"a","ts":%d,"v":50}`, time.Now().Add(-50*day).Unix()))
	if err := testenv.KafkaClient(t, cfg.Kafka, kgo.DefaultProduceTopic(cfg.Kafka.Topic)).ProduceSync(t.Context(), old).FirstErr(); err != nil {
		t.Fatal(err)
	}
	expect("[1,29] and 1 dead")

	migrate(keepMonth, "", 0, "Deleted 1 row ", "--retention=7d", "--yes=true")
	migrate(keepMonth, "", 0, "Readings are kept for 30d")
	migrate(keepMonth, "", 3, "at least 1d", "--retention=90m")
	expect("[1] and 1 dead")

	// The hourly figures stay, until they are given a retention of their own.
	hourly := func(want string) {
		t.Helper()
		var got string
		if err := conn.QueryRow(t.Context(), "SELECT toString(arraySort(groupArray(sum))) FROM "+db+".readings_hourly").Scan(&got); got != want {
			t.Fatalf("the hourly sums are %s, want %s: %v", got, want, err)
		}
	}
	store(400)
	migrate(keepMonth, "", 0, "hourly figures are kept for ever")
	hourly("[1,29,32,40,60,400]")
	migrate(keepMonth, "", 3, "as long as their readings", "--rollup-retention=7d")
	migrate(keepMonth, "n\n", 1, "now and for good, hourly figures: 1 row ", "--rollup-retention=365d")
	hourly("[1,29,32,40,60,400]")
	migrate(keepMonth, "y\n", 0, "hourly figures are kept for 365d", "--rollup-retention=365d")
	hourly("[1,29,32,40,60]")
}
