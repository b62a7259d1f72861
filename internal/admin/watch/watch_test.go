package watch_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/admin/watch"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/testenv"
)

type sample struct {
	device, metric, phase string
	age                   time.Duration
	value                 float64
}

// store sends samples through Kafka and ingest, each with the other metrics as 1.
func store(t testing.TB, cfg config.Config, now time.Time, samples []sample, others ...string) watch.Checker {
	cfg.Ingest.Listen = "127.0.0.1:0"
	member, err := ingest.New(cfg, nil, slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	defer member.Close()
	testenv.Must(t, member.Prepare(t.Context()))
	var more string
	for _, metric := range others {
		more += fmt.Sprintf(",%q:1", metric)
	}
	records := make([]*kgo.Record, len(samples))
	for i, s := range samples {
		records[i] = kgo.SliceRecord(fmt.Appendf(nil, `{"device":%q,"ts":%d,"values":{%q:%v%s},"tags":{"phase":%q}}`,
			s.device, now.Add(-s.age).UnixNano(), s.metric, s.value, more, s.phase))
	}
	testenv.Must(t, testenv.KafkaClient(t, cfg.Kafka, kgo.DefaultProduceTopic(cfg.Kafka.Topic)).ProduceSync(t.Context(), records...).FirstErr())

	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- member.Run(ctx) }()
	defer func() { stop(); testenv.Must(t, <-done) }()
	checker := watch.Checker{Conn: testenv.ClickHouseConn(t, cfg.ClickHouse), Database: cfg.ClickHouse.Database, Budget: cfg.Query}
	testenv.Eventually(t, func() error {
		var stored uint64
		err := checker.Conn.QueryRow(ctx, "SELECT count() FROM "+checker.Database+".readings").Scan(&stored)
		if want := len(samples) * (1 + len(others)); err == nil && int(stored) != want {
			return fmt.Errorf("%d of %d values are stored", stored, want)
		}
		return err
	})
	return checker
}

// expected walks through each series, newest first.
func expected(w config.Watch, samples []sample) (lines []string) {
	series := map[string][]sample{}
	for _, s := range samples {
		if strings.HasPrefix(s.device, w.Prefix) && (w.Device == "" || s.device == w.Device) && (w.Metric == "" || s.metric == w.Metric) {
			key := s.device + " [phase=" + s.phase + "]"
			if w.Silent > 0 {
				key = s.device + " []"
			}
			series[key] = append(series[key], s)
		}
	}
	low, high := w.Limits()
	for key, all := range series {
		all = slices.DeleteFunc(all, func(s sample) bool { return s.age < 0 })
		slices.SortFunc(all, func(a, b sample) int { return int(a.age - b.age) })
		good := slices.IndexFunc(append(all, sample{value: low}), func(s sample) bool { return low <= s.value && s.value <= high })
		switch {
		case len(all) == 0 && w.Silent > 0:
			lines = append(lines, key+" never")
		case len(all) == 0, w.Forget > 0 && all[0].age > w.Forget:
		case w.Silent > 0 && all[0].age > w.Silent:
			lines = append(lines, fmt.Sprint(key, " ", all[0].age))
		case good > 0 && all[good-1].age >= w.For:
			lines = append(lines, fmt.Sprint(key, " ", all[0].age, " ", all[0].value))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestWatchesAgreeWithAWalkThroughTheReadings(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	// They lie on both sides of each look back, and in the future.
	ages := []time.Duration{-20 * time.Hour, -30 * time.Minute, time.Second, 3 * time.Minute, 6 * time.Minute, 20 * time.Minute, 3 * time.Hour, 50 * time.Hour}
	var samples []sample
	for i := range 300 {
		device := fmt.Sprintf("%s%03d", []string{"pump-", `o'r\@low{a:b}`}[i%2], i)
		for _, series := range [][2]string{{"temp", "a"}, {"temp", "b"}, {"rpm", "a"}} {
			for _, age := range ages {
				if random.IntN(2+i%9) == 0 {
					samples = append(samples, sample{device, series[0], series[1], age, float64(random.IntN(10))})
				}
			}
		}
	}
	cfg := testenv.Config(t)
	cfg.ClickHouse = testenv.PrivateClickHouse(t, 2).Config()
	cfg.Watches = []config.Watch{
		{Name: "silent", Silent: 10 * time.Minute},
		{Name: "no-rpm", Prefix: "pump-", Metric: "rpm", Silent: time.Minute, Forget: 24 * time.Hour},
		{Name: "hot", Metric: "temp", Above: "3"},
		{Name: "hot-for-long", Metric: "temp", Above: "2", For: 5 * time.Minute},
		{Name: "off-range", Prefix: `o'r\@`, Metric: "temp", Below: "4", Above: "5.5", For: time.Hour},
	}
	checker := store(t, cfg, now, samples)
	for i, result := range checker.Check(t.Context(), cfg.Watches, now) {
		var got []string
		devices := map[string]bool{}
		for _, a := range result.Affected {
			line := fmt.Sprint(a.Device, " ", a.Tags, " ", now.Sub(a.Last))
			if a.Last.IsZero() {
				line = a.Device + " [] never"
			} else if a.Value != nil {
				line += fmt.Sprint(" ", *a.Value)
			}
			got, devices[a.Device] = append(got, line), true
		}
		if want := expected(cfg.Watches[i], samples); len(want) == 0 || !slices.Equal(got, want) || result.Devices != len(devices) {
			t.Errorf("%s: %s\ngot %d devices: %q\nwant %q", result.Name, result.Error, result.Devices, got, want)
		}
	}

	cfg.Watches = []config.Watch{{Name: "absent", Device: "pump", Silent: time.Minute}, {Name: "fine", Device: "pump-000", Silent: 100 * time.Hour}}
	out, _, code := testenv.Run(t, "saltline", "devices", "watch", "--json", "--config", testenv.ConfigFile(t, cfg))
	var results []watch.Result
	testenv.Must(t, json.Unmarshal([]byte(out), &results))
	if code != 0 || results[0].Condition != "pump silent for 1m" || results[0].Devices != 1 || results[1].Devices != 0 {
		t.Errorf("code %d: %s", code, out)
	}
	cfg.ClickHouse.Database += "_mistyped"
	if out, _, code := testenv.Run(t, "saltline", "devices", "watch", "--config", testenv.ConfigFile(t, cfg)); code != 4 || !strings.Contains(out, "not checked") {
		t.Errorf("without the tables, code %d: %s", code, out)
	}
}

func TestMistakenWatchesAreRefused(t *testing.T) {
	for want, watches := range map[string][]config.Watch{
		"give the watch a name": {{Silent: time.Minute}},
		"set either it":         {{Name: "a"}},
		"name the metric":       {{Name: "a", Above: "1"}},
		"is not a number":       {{Name: "a", Metric: "m", Above: "hot"}},
		"every value":           {{Name: "a", Metric: "m", Above: "1", Below: "2"}},
		"another watch":         {{Name: "a", Silent: time.Minute}, {Name: "a", Silent: time.Hour}},
	} {
		cfg := config.Default()
		cfg.Watches = watches
		if _, text, _ := testenv.Run(t, "saltline", "--check-config", "--config", testenv.ConfigFile(t, cfg)); !strings.Contains(text, want) {
			t.Errorf("got %q, want %q", text, want)
		}
	}
}

// BenchmarkCheck reports ClickHouse's CPU time for one check of 100,000 devices, of which 1% are silent and 1% too warm.
// Each has sent four metrics every minute for ten minutes.
func BenchmarkCheck(b *testing.B) {
	now := time.Now()
	var samples []sample
	for minute := range 10 {
		for i := range 100_000 {
			if i%100 != 50 || minute < 2 {
				samples = append(samples, sample{fmt.Sprint("pump-", i), "temp", "a", time.Duration(9-minute) * time.Minute, float64(i % 100)})
			}
		}
	}
	checker := store(b, testenv.Config(b), now, samples, "rpm", "volts", "amps")
	cpuSeconds := func() (seconds float64) {
		testenv.Must(b, checker.Conn.QueryRow(b.Context(),
			"SELECT sum(value) / 1e6 FROM system.events WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')").Scan(&seconds))
		return seconds
	}
	for _, w := range []config.Watch{{Name: "silent", Silent: 5 * time.Minute}, {Name: "warm", Metric: "temp", Above: "98", For: 5 * time.Minute}} {
		b.Run(w.Name, func(b *testing.B) {
			before := cpuSeconds()
			for b.Loop() {
				if r := checker.Check(b.Context(), []config.Watch{w}, now)[0]; r.Devices != 1000 {
					b.Fatalf("%d devices are affected. %s", r.Devices, r.Error)
				}
			}
			b.ReportMetric((cpuSeconds()-before)/float64(b.N), "cpu-s/op")
		})
	}
}
