package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/testenv"
)

func TestUpOutlastsAFullDisk(t *testing.T) {
	t.Parallel()
	testenv.OnSmallDisk(t, 200<<20, func(disk testenv.SmallDisk) {
		w := workspace{t, disk.Dir}
		up, addresses := w.up()
		sending := startLoad(t, addresses["gateway"])
		// First it is only nearly full, and then so full that writes fail.
		for _, left := range []int64{8 << 20, 0, 20 << 10} {
			sending.awaitMore(t)
			disk.Fill(left)
			testenv.Eventually(t, func() error {
				// An empty request is refused like any other, and never waits for the broker.
				response, err := http.Post(addresses["gateway"]+"/v1/readings", "application/json", nil)
				testenv.Must(t, err)
				defer response.Body.Close()
				if text, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusServiceUnavailable || !strings.Contains(string(text), "the disk is nearly full") {
					return fmt.Errorf("with %d bytes left, the answer is %s %s", left, response.Status, text)
				}
				return nil
			})
			if left == 8<<20 {
				w.awaitStoredOnce(sending.soFar())
				if out := w.run("status"); !strings.Contains(out, "of disk left") {
					t.Errorf("status says %s", out)
				}
			}
			disk.Free()
		}

		// A write of ClickHouse fails: a file for each of many columns takes more than it reserves.
		var columns strings.Builder
		for i := range 500 {
			fmt.Fprintf(&columns, ", c%d UInt8 DEFAULT 1", i)
		}
		w.run("sql", "CREATE TABLE default.wide (n UInt8"+columns.String()+") ENGINE = MergeTree ORDER BY n SETTINGS min_bytes_for_wide_part = 0")
		sending.awaitMore(t)
		disk.Fill(3 << 20)
		w.start("saltline", "sql", "INSERT INTO default.wide (n) SELECT 1")
		up.WaitFor("a write failed: no space left on device")
		disk.Free()
		w.awaitStoredOnce(sending.awaitMore(t))

		disk.Fill(0)
		up.Kill()
		sending.stop()
		w.awaitClosed(addresses["clickhouse"])
		disk.Fill(0)
		up = w.start("saltline", "up", "--free-ports")
		up.WaitFor("for space")
		disk.Free()
		up.WaitFor("\nready")
		w.awaitStoredOnce(sending.soFar())
		w.awaitResult("SELECT count() FROM system.detached_parts", "0\n")
	})
}
