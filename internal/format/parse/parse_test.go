package parse

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/reading"
)

// fileCase is a file and what it must give: a line for each row, then one for what stopped it.
// In a line of want that starts with "!" or "stop", "…" stands for any text.
type fileCase struct {
	name, text, want string
	options          Options
}

func completed(options Options) Options {
	options.Rules, options.Now = new(reading.DefaultRules()), time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
	options.DeviceTags = []string{"device", "host"}
	return options
}

// eachRow keeps a chunk until it is full, so that a row shows if it still borrows from the reader.
func eachRow(reader Reader, yield func(Row) bool) error {
	chunk, more := NewChunk(reader), true
	err := reader.Read(func(fragment Fragment) bool {
		if chunk.Add(fragment); chunk.Full() {
			chunk.Drain(func(row Row) bool { more = yield(row); return more })
		}
		return more
	})
	chunk.Drain(yield)
	return err
}

func readAll(text *textstream.Stream, options Options) []string {
	return showAll(New(text, completed(options)))
}

func showAll(reader Reader, err error) (lines []string) {
	if err == nil {
		err = eachRow(reader, func(row Row) bool {
			lines = append(lines, show(row))
			return true
		})
		reader.Facts()
		reader.Notes()
	}
	if err != nil {
		lines = append(lines, "stop "+err.Error())
	}
	return lines
}

func show(row Row) string {
	if row.Err != nil {
		return fmt.Sprintf("!%d %v", row.Line, row.Err)
	}
	r := row.Reading
	line := r.Device + " " + r.Time.UTC().Format("2006-01-02T15:04:05.999999999")
	for _, v := range r.Values {
		if v.Kind == reading.KindText {
			line += fmt.Sprintf(" %s=%q", v.Name, v.Text)
		} else {
			line += fmt.Sprintf(" %s=%s", v.Name, v.Text)
		}
	}
	for _, tag := range r.Tags {
		line += fmt.Sprintf(" #%s=%s", tag.Name, tag.Value)
	}
	return line
}

func matches(got, want string) bool {
	if !strings.Contains(want, "…") {
		return got == want
	}
	for i, part := range strings.Split(want, "…") {
		at := strings.Index(got, part)
		if at < 0 || i == 0 && at > 0 {
			return false
		}
		got = got[at+len(part):]
	}
	return true
}

func check(t *testing.T, cases []fileCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got, want := readAll(textstream.FromBytes([]byte(c.text)), c.options), strings.Split(c.want, "\n")
			same := len(got) == len(want)
			for i := 0; same && i < len(got); i++ {
				same = matches(got[i], want[i])
			}
			if !same {
				t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), c.want)
			}
		})
	}
}

func timeFormat(text string) TimeFormat {
	format, err := ParseTimeFormat(text)
	if err != nil {
		panic(err)
	}
	return format
}

func berlin() *time.Location {
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		panic(err)
	}
	return zone
}

// TestEvidenceFarAhead puts what settles a file beyond any buffer, in a file and in a pipe.
func TestEvidenceFarAhead(t *testing.T) {
	const filler = 60_000
	for name, c := range map[string]struct{ header, row, last, want string }{
		"day first":   {"time,n\n", "01/02/2024 10:00,1\n", "13/02/2024 10:00,1\n", "a 2024-02-01T10:00:00 n=1"},
		"month first": {"time,n\n", "01/02/2024 10:00,1\n", "02/13/2024 10:00,1\n", "a 2024-01-02T10:00:00 n=1"},
		"in JSON":     {"", `{"time":"01/02/2024","n":1}` + "\n", `{"time":"13/02/2024","n":1}`, "a 2024-02-01T00:00:00 n=1"},
		"comma":       {"time;n\n", "2024-02-01 10:00;1.234\n", "2024-02-01 10:00;1,5\n", "a 2024-02-01T10:00:00 n=1234"},
		"point":       {"time;n\n", "2024-02-01 10:00;1.234\n", "2024-02-01 10:00;1.5\n", "a 2024-02-01T10:00:00 n=1.234"},
	} {
		text := c.header + strings.Repeat(c.row, filler) + c.last
		file := filepath.Join(t.TempDir(), "far")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, path := range []string{file, textstream.Stdin} {
			stream, err := textstream.Open(t.Context(), path, textstream.Options{Stdin: strings.NewReader(text)})
			if err != nil {
				t.Fatal(err)
			}
			got := readAll(stream, Options{Device: "a"})
			stream.Close()
			if len(got) != filler+1 || got[0] != c.want || got[filler-1] != c.want {
				t.Errorf("%s in %s: %d rows, the first %q", name, path, len(got), got[0])
			}
		}
	}
}

// TestRowsAcrossBuffers checks that where a buffer ends changes nothing, which resuming relies on.
func TestRowsAcrossBuffers(t *testing.T) {
	const records = 9000
	for name, text := range map[string]string{
		"array":   "[" + strings.Repeat(`{"device":"a","ts":1710410400,"note":"}]\"{"},`, records) + "]",
		"wrapped": `{"unit":"C","rows":[` + strings.Repeat(`{"node":"a","ts":1710410400,"note":"x"},`, records) + `],"more":false}`,
		"lines":   strings.Repeat("m,device=a note=\"one\ntwo\" 1710410400\n", records),
		"table":   "device,ts,note\r\n" + strings.Repeat("a,1710410400,\"one\r\ntwo, three, four\"\r\n", records),
	} {
		got := readAll(textstream.NewStream(iotest.OneByteReader(strings.NewReader(text))), Options{})
		for _, line := range got {
			if line != got[0] || len(got) != records || !strings.HasPrefix(line, "a 2024-03-14T10:00:00 ") {
				t.Fatalf("%s: %d rows, among them %q", name, len(got), line)
			}
		}
	}
}

// benchmarkFiles have one kind of row each, after any header.
var benchmarkFiles = map[string][2]string{
	"csv":        {"device,ts,temp,humidity,pressure,rpm\n", "pump-00017,1710410400123,21.53,48.2,1013.25,1450\n"},
	"csv-iso":    {"device,time,temp,humidity,pressure,rpm\n", "pump-00017,2024-03-14T10:00:00.123Z,21.53,48.2,1013.25,1450\n"},
	"csv-german": {"Gerät;Datum;Zeit;a;b;c;d;device\n", "x;14.03.2024;10:00:00;21,53;48,2;1.013,25;1450;pump-00017\n"},
	"ndjson":     {"", `{"device":"pump-00017","ts":1710410400123,"values":{"temp":21.53,"humidity":48.2,"pressure":1013.25,"rpm":1450}}` + "\n"},
	"flat-json":  {"", `{"sensor_id":"pump-00017","time":"2024-03-14 10:00:00","temp":21.53,"humidity":48.2,"pressure":1013.25,"rpm":1450}` + "\n"},
	"line":       {"", "pump,device=pump-00017 temp=21.53,humidity=48.2,pressure=1013.25,rpm=1450i 1710410400123000000\n"},
}

// endless repeats a row.
type endless struct {
	row string
	at  int
}

func (e *endless) Read(p []byte) (n int, err error) {
	for n < len(p) {
		copied := copy(p[n:], e.row[e.at:])
		n, e.at = n+copied, (e.at+copied)%len(e.row)
	}
	return n, nil
}

func readRows(tb testing.TB, file [2]string, more func() bool) {
	tb.Helper()
	text := textstream.NewStream(io.MultiReader(strings.NewReader(file[0]), &endless{row: file[1]}))
	reader, err := New(text, completed(Options{TimeFormat: timeFormat(map[bool]string{true: "dmy"}[strings.Contains(file[0], ";")])}))
	if err == nil {
		err = eachRow(reader, func(row Row) bool {
			if row.Err != nil || len(row.Reading.Values) < 4 {
				tb.Fatal(show(row))
			}
			return more()
		})
	}
	if err != nil {
		tb.Fatal(err)
	}
}

func TestRowsDoNotAllocate(t *testing.T) {
	const rows = 20_000
	for name, file := range benchmarkFiles {
		allocations := func(rows int) float64 {
			return testing.AllocsPerRun(1, func() {
				left := rows
				readRows(t, file, func() bool { left--; return left > 0 })
			})
		}
		if extra := allocations(rows) - allocations(1); extra > rows/20 {
			t.Errorf("%s: %.0f allocations for %d rows", name, extra, rows)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	for name, file := range benchmarkFiles {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			left := b.N
			readRows(b, file, func() bool { left--; return left > 0 })
		})
	}
}

// FuzzRead checks that any text ends, and gives the same rows each time.
func FuzzRead(f *testing.F) {
	for _, cases := range [][]fileCase{csvCases(), seriesCases(), ownExportCases(), timeCases(), numberCases(), jsonCases(), lineCases()} {
		for _, c := range cases {
			f.Add(c.text, c.options.Device)
		}
	}
	f.Fuzz(func(t *testing.T, text, device string) {
		options := Options{Device: device, Zone: berlin()}
		rows := readAll(textstream.FromBytes([]byte(text)), options)
		if again := readAll(textstream.NewStream(iotest.HalfReader(strings.NewReader(text))), options); len(text) < 64<<10 && fmt.Sprint(rows) != fmt.Sprint(again) {
			t.Fatalf("first\n%q\nthen\n%q", rows, again)
		}
	})
}
