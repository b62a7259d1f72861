package embedded_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

// A part with a file for each of many columns takes far more pages than the engine reserves for it.
func TestNoInsertOrMergeSucceedsOverAFailedWrite(t *testing.T) {
	t.Parallel()
	testenv.OnSmallDisk(t, 64<<20, func(disk testenv.SmallDisk) {
		engine, err := embedded.Engine(t.Context(), io.Discard)
		testenv.Must(t, err)
		cluster, err := embedded.StartClickHouse(t.Context(), embedded.ClickHouseOptions{Engine: engine, Dir: disk.Dir, Shards: 1, Passwords: embedded.NewPasswords()})
		testenv.Must(t, err)
		defer cluster.Close()
		server, conn := cluster.Servers[0], testenv.ClickHouseConn(t, cluster.Config())
		var columns strings.Builder
		for i := range 300 {
			fmt.Fprintf(&columns, ", c%d UInt8 DEFAULT 1", i)
		}
		const insert = "INSERT INTO d.t (n) SELECT number FROM numbers(10)"
		for _, statement := range []string{
			"CREATE DATABASE d",
			"CREATE TABLE d.t (n UInt64" + columns.String() + ") ENGINE = MergeTree ORDER BY n " +
				"SETTINGS min_bytes_for_wide_part = 0, fsync_after_insert = 1, max_bytes_to_merge_at_max_space_in_pool = 1",
			insert, insert,
		} {
			testenv.Must(t, conn.Exec(t.Context(), statement))
		}

		for _, statement := range []string{insert, "OPTIMIZE TABLE d.t FINAL"} {
			disk.Fill(3 << 19)
			if conn.Exec(t.Context(), statement) == nil {
				t.Fatalf("%s succeeded", statement)
			}
			testenv.Eventually(t, func() error {
				if conn.Ping(t.Context()) == nil {
					return errors.New("the server still runs after " + statement)
				}
				return nil
			})
			if err := server.Failure(); !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("%s: %v", statement, err)
			}
			disk.Free()
			testenv.Must(t, server.Start(t.Context()))
			expectNumber(t, conn, "SELECT sum(n + c0 + c299) FROM d.t", 2*(45+20))
			expectNumber(t, conn, "SELECT count() FROM system.detached_parts", 0)
		}
	})
}

func TestTheBrokerWaitsForSpace(t *testing.T) {
	t.Parallel()
	testenv.OnSmallDisk(t, 16<<20, func(disk testenv.SmallDisk) {
		options := embedded.BrokerOptions{Dir: disk.Dir + "/kafka"}
		b := startBroker(t, options)
		produce := func() <-chan error {
			acknowledged := make(chan error, 1)
			b.client.Produce(t.Context(), kgo.SliceRecord(make([]byte, 100_000)), func(_ *kgo.Record, err error) { acknowledged <- err })
			return acknowledged
		}
		stall := func() <-chan error {
			disk.Fill(8 << 10)
			acknowledged := produce()
			select {
			case err := <-acknowledged:
				t.Fatalf("a record that does not fit was answered with %v", err)
			case <-time.After(300 * time.Millisecond):
			}
			return acknowledged
		}
		testenv.Must(t, <-produce())
		acknowledged := stall()
		disk.Free()
		testenv.Must(t, <-acknowledged)

		stall()
		b.Close()
		disk.Free()
		if end := startBroker(t, options).end(t); end != 2 {
			t.Errorf("the log ends at %d", end)
		}
	})
}
