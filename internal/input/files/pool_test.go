package files_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/format/parse"
	"github.com/saltline/saltline/internal/input/files"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

const firstSecond = 1710410400

func drySender() *files.Sender {
	return &files.Sender{
		MaxRecordBytes: 1 << 20,
		Parse:          parse.Options{Rules: new(reading.DefaultRules()), Now: time.Now(), DeviceTags: []string{"device"}},
	}
}

// connectedSender does not salt, which would give up the order of a device.
func connectedSender(t *testing.T) (*files.Sender, config.Kafka) {
	t.Helper()
	cfg, sender := config.Default(), drySender()
	cfg.Kafka, cfg.Salting.Mode, cfg.Publisher.Timeout = testenv.Kafka(t), "recommend", time.Minute
	p, err := wiring.Publisher(t.Context(), cfg, nil, slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = p.Close(t.Context()) }) // With that context ended, it waits for nothing.
	testenv.Eventually(t, p.Ready)
	sender.Publisher = p
	return sender, cfg.Kafka
}

// storedInOrder returns the first value of every reading, sorted. It fails unless each device's
// first values go up from record to record, and its times never go down.
func storedInOrder(t *testing.T, cluster config.Kafka) (numbers []int) {
	t.Helper()
	type mark struct {
		n  int
		at time.Time
	}
	var (
		decoder reading.Decoder
		r       reading.Reading
		last    = map[string]mark{}
	)
	for _, value := range fetch(t, cluster) {
		testenv.Must(t, decoder.Decode([]byte(value), &r))
		n, err := strconv.Atoi(r.Values[0].Text)
		testenv.Must(t, err)
		if before, seen := last[r.Device]; seen && (n <= before.n || r.Time.Before(before.at)) {
			t.Fatalf("row %d of %s comes after row %d of %s", n, r.Time, before.n, before.at)
		}
		last[strings.Clone(r.Device)], numbers = mark{n, r.Time}, append(numbers, n)
	}
	slices.Sort(numbers)
	return numbers
}

func TestManyChunksKeepTheOrderOfTheFile(t *testing.T) {
	t.Parallel()
	const rows, skip = 30_000, 9_001
	long := strings.Repeat("m", 150)
	for name, file := range map[string]struct{ header, row string }{
		"table.csv":   {"device,ts,n\n", "d%d,%d,%d\n"},
		"native.json": {"\n", `{"device":"d%d","ts":%d,"n":%d}` + "\n"},
		"flat.json":   {"\n", `{"station":"d%d","epoch":%d,"n":%d}` + "\n"},
		// The name is repeated for each field, so that one chunk makes several batches.
		"lines.txt": {"\n", long + ",device=d%[1]d n=%[3]d,a=1,b=1,c=1,d=1,e=1,f=1 %[2]d\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var text strings.Builder
			var wantStored, wantLines, lines []int
			text.WriteString(file.header)
			for n := range rows {
				second := firstSecond + n
				switch bad := n%997 == 996 || n > 17_000 && n < 19_500; {
				case n < skip:
				case bad:
					second, wantLines = 5, append(wantLines, n+2)
				default:
					wantStored = append(wantStored, n)
				}
				fmt.Fprintf(&text, file.row, n%7, second, n)
			}

			sender, cluster := connectedSender(t)
			sender.OnReject = func(_ string, line int, _ error) { lines = append(lines, line) }
			result, err := sender.Send(t.Context(), write(t, name, text.String()), skip)
			testenv.Must(t, err)
			if !slices.Equal(lines, wantLines) {
				t.Errorf("the rejected lines are %v, want %v", lines, wantLines)
			}
			if got := storedInOrder(t, cluster); !slices.Equal(got, wantStored) {
				t.Errorf("%d rows are stored, and they are not the %d good ones", len(got), len(wantStored))
			}
			if got := result.Totals; got.Rows != rows || got.Readings != int64(len(wantStored)) || got.Rejected != int64(len(wantLines)) ||
				got.First.Unix() != firstSecond+skip || got.Last.Unix() != firstSecond+rows-1 {
				t.Errorf("the totals are %+v", got)
			}
		})
	}
}

func TestArrivalTimesFollowTheOrderOfTheFile(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	sender, cluster := connectedSender(t)
	sender.Parse.ArrivalTime = true
	_, err := sender.Send(t.Context(), write(t, "a.json", numbered(`{"device":"d%d","n":%d}`+"\n", 0, rows)), 0)
	testenv.Must(t, err)
	if got := len(storedInOrder(t, cluster)); got != rows {
		t.Errorf("%d rows are stored", got)
	}
}

func TestStatsCoversEveryChunk(t *testing.T) {
	t.Parallel()
	const rows, row = 12_000, `{"device":"d%[2]d","ts":1710410400,"values":{"n":%[2]d,"m%[2]d":0.1}}` + "\n"
	const late = `{"device":"d0","ts":1710410400,"values":{"n":%q}}` + "\n"
	text := numbered(row, 0, rows/2) + fmt.Sprintf(late, "err") + numbered(row, rows/2, rows) + fmt.Sprintf(late, "off")
	result, err := drySender().Send(t.Context(), write(t, "a.json", text), 0)
	testenv.Must(t, err)

	stats := result.Stats
	if devices, _ := stats.Devices(); devices != rows || len(stats.Examples) != 3 {
		t.Errorf("there are %d devices, and the examples %q", devices, stats.Examples)
	}
	expect(t, strings.Join(result.Notes, "\n"), `2 values, such as "err" on line 6001`)
	if n := stats.Metrics[0]; n.Name != "n" || n.Numbers != rows || n.Sum() != rows*(rows-1)/2 {
		t.Errorf("the first metric is %+v", n)
	}
	const named = 9_999 // beside n
	if rest := stats.Metrics[len(stats.Metrics)-1]; rest.Name != "(all others)" || rest.Numbers != rows-named {
		t.Errorf("the last metric is %+v", rest)
	}
}

func TestAQuestionLeavesADryRunWithNoFigures(t *testing.T) {
	t.Parallel()
	text := "device,ts,n\n" + numbered("d%d,1710410400,%d\n", 0, 10_000) + "d0,1710410400,1,5\n"
	result, err := drySender().Send(t.Context(), write(t, "a.csv", text), 0)
	expect(t, fmt.Sprint(err), "line 10002", "--extra-cells")
	if result.Totals != (files.Totals{}) {
		t.Errorf("the totals are %+v", result.Totals)
	}
}
