package files_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"go.uber.org/goleak"

	"github.com/saltline/saltline/internal/testenv"
)

type pumpRow struct {
	Device   string    `parquet:"device,dict"`
	Time     time.Time `parquet:"ts,timestamp(millisecond)"`
	N        int64     `parquet:"n"`
	Temp     float64   `parquet:"temp"`
	Humidity float64   `parquet:"humidity"`
	Pressure float64   `parquet:"pressure"`
}

// writePumps saves the same readings as Parquet and as JSON.
func writePumps(tb testing.TB, count int) (parquetPath, jsonPath string) {
	tb.Helper()
	var text strings.Builder
	rows := make([]pumpRow, count)
	for n := range rows {
		r := pumpRow{fmt.Sprint("pump-", n%100), time.UnixMilli(firstSecond*1000 + int64(n)), int64(n), float64(n%4001) / 100, float64(n%997) / 10, float64(100_000+n%3001) / 100}
		rows[n] = r
		fmt.Fprintf(&text, `{"device":%q,"ts":%d,"values":{"n":%d,"temp":%v,"humidity":%v,"pressure":%v}}`+"\n", r.Device, r.Time.UnixMilli(), r.N, r.Temp, r.Humidity, r.Pressure)
	}
	parquetPath, jsonPath = filepath.Join(tb.TempDir(), "pumps.parquet"), filepath.Join(tb.TempDir(), "pumps.json")
	testenv.Must(tb, parquet.WriteFile(parquetPath, rows, parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(int64(count/3))))
	testenv.Must(tb, os.WriteFile(jsonPath, []byte(text.String()), 0o600))
	return parquetPath, jsonPath
}

func TestParquetGivesTheRecordsThatJSONDoes(t *testing.T) {
	t.Parallel()
	const rows, skip = 10_000, 4_000
	parquetPath, jsonPath := writePumps(t, rows)
	var records []string
	for _, path := range []string{parquetPath, jsonPath} {
		sender, cluster := connectedSender(t)
		result, err := sender.Send(t.Context(), path, skip)
		if err != nil || result.Readings != rows-skip {
			t.Fatalf("%s: %+v, %v", path, result.Totals, err)
		}
		records = append(records, strings.Join(stored(t, cluster), "\n"))
	}
	if records[0] != records[1] {
		t.Errorf("Parquet gave\n%.300s\nand JSON\n%.300s", records[0], records[1])
	}
}

// It is not parallel, so that every new goroutine is one of its own.
func TestSendLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	parquetPath, jsonPath := writePumps(t, 20_000)
	for _, path := range []string{parquetPath, jsonPath} {
		testenv.Must(t, drySender().Inspect(t.Context(), path))
		_, err := drySender().Send(t.Context(), path, 0)
		testenv.Must(t, err)

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := drySender().Send(ended, path, 0); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: an interrupted send gave %v", path, err)
		}
	}
}

// BenchmarkSend reads, checks and encodes a file, as send does up to Kafka.
func BenchmarkSend(b *testing.B) {
	const rows, valuesPerRow = 500_000, 4
	parquetPath, jsonPath := writePumps(b, rows)
	for _, path := range []string{parquetPath, jsonPath} {
		b.Run(filepath.Ext(path)[1:], func(b *testing.B) {
			for b.Loop() {
				if result, err := drySender().Send(b.Context(), path, 0); err != nil || result.Values != rows*valuesPerRow {
					b.Fatalf("%+v, %v", result.Totals, err)
				}
			}
			b.ReportMetric(float64(b.N*rows*valuesPerRow)/b.Elapsed().Seconds(), "values/s")
		})
	}
}
