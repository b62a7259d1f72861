package query

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/input/files"
	"github.com/saltline/saltline/reading"
)

func TestSendReadsEveryExportBack(t *testing.T) {
	at := time.Unix(1710410400, 1).UTC()
	for _, rows := range [][]Row{
		{
			&Value{Device: "=a, b ", Metric: "'fw", Time: at, Text: "1.10", Tags: map[string]string{"k": `1,"2"`}},
			&Value{Device: "007", Metric: "-t", Time: at, Value: new(-2.5), Text: "-2.50"},
			&Value{Device: "007", Metric: "n", Time: at, Value: new(float64(1 << 53)), Text: "9007199254740993"},
		},
		{
			&Value{Device: "#a", Metric: "s", Time: at, Text: " n/a\r\n"},
			&Value{Device: "#a", Metric: "empty", Time: at, Tags: map[string]string{"k": ""}},
			&Value{Device: "#a", Metric: "v", Time: at, Value: new(1.234)},
		},
	} {
		for _, format := range []Format{CSV, JSON, Parquet} {
			var export bytes.Buffer
			err := Export(&export, format, func(yield func(Page, error) bool) { yield(Page{Columns: valueColumns, Rows: rows}, nil) })
			path := filepath.Join(t.TempDir(), "export")
			if err != nil || os.WriteFile(path, export.Bytes(), 0o600) != nil {
				t.Fatal("cannot export:", err)
			}
			sender := files.Sender{MaxRecordBytes: 1 << 20, OnReject: func(_ string, _ int, reason error) { t.Errorf("%s: %v", format, reason) }}
			sender.Parse.Rules, sender.Parse.Now = new(reading.DefaultRules()), at
			result, err := sender.Send(t.Context(), path, 0)
			if err != nil || len(result.Stats.Examples) != len(rows) {
				t.Fatalf("%s: %q, %v", format, result.Stats.Examples, err)
			}
			for i, record := range result.Stats.Examples {
				got, _ := json.Marshal(storedValue(t, record))
				if want, _ := json.Marshal(rows[i]); !bytes.Equal(got, want) {
					t.Errorf("%s: got %s, want %s", format, got, want)
				}
			}
		}
	}
}

// storedValue is the row that a record with one value becomes.
func storedValue(t *testing.T, record string) Value {
	t.Helper()
	var r reading.Reading
	if err := new(reading.Decoder).Decode([]byte(record), &r); err != nil || len(r.Values) != 1 {
		t.Fatalf("%s: %v", record, err)
	}
	number, hasNumber, text := r.Values[0].Stored()
	v := Value{Device: r.Device, Metric: r.Values[0].Name, Time: r.Time, Text: text}
	if hasNumber {
		v.Value = &number
	}
	for _, tag := range r.Tags {
		v.Tags = map[string]string{tag.Name: tag.Value}
	}
	return v
}
