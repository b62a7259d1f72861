package query_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/query"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/sinks"
)

// send stores records through the sink, as one batch.
func (s store) send(records ...string) {
	s.t.Helper()
	ctx := s.t.Context()
	sink, err := sinks.New(sinks.Options{Client: s.cluster.Client, Database: s.cluster.Database, Cluster: s.cluster.Name})
	testenv.Must(s.t, err)
	defer sink.Close()
	testenv.Must(s.t, sink.Migrate(ctx))
	epoch, err := sink.Epoch(ctx)
	testenv.Must(s.t, err)
	intent := consumers.Intent{Topic: consumers.Topic{Name: "readings"}, Ranges: []consumers.Range{{End: int64(len(records))}}}
	intent.Batch = consumers.NewBatchID(time.Now(), 0, intent.Topic, 0, epoch)
	builder := sink.Begin()
	for offset, record := range records {
		builder.Add([]*kgo.Record{{Value: []byte(record), Offset: int64(offset), Timestamp: time.Now()}})
	}
	batch, err := builder.Seal(ctx, intent.Batch)
	testenv.Must(s.t, err)
	intent.Terms = batch.Terms()
	testenv.Must(s.t, batch.Store(ctx, intent, time.Now()))
}

// sample is a value of a seeded series. It is text if its value is NaN.
type sample struct {
	at    time.Time
	value float64
}

// fleet holds the samples of each "device,metric,phase", in order of time.
type fleet map[string][]sample

// seed stores twelve days that hold the end of a month, and the clock changes of Europe and of America.
// The readings come at uneven times, some exactly on the hour and some a day or more apart.
func (s store) seed() fleet {
	random, all := rand.New(rand.NewPCG(17, 1)), fleet{}
	var records []string
	for _, source := range [][2]string{{"meter-1", "a"}, {"meter-1", "b"}, {"meter-2", "a"}} {
		at, counter := time.Date(2025, 10, 23, random.IntN(24), 0, 0, 0, time.UTC), 1000.0
		for at.Before(time.Date(2025, 11, 4, 0, 0, 0, 0, time.UTC)) {
			if counter += float64(random.IntN(50)); random.IntN(25) == 0 {
				counter = float64(random.IntN(10))
			}
			power := math.Round(random.NormFloat64()*1e4) / 10
			written := fmt.Sprint(power)
			if random.IntN(15) == 0 {
				power, written = math.NaN(), `"fault"`
			}
			records = append(records, fmt.Sprintf(`{"device":%q,"ts":%d,"values":{"kwh":%v,"power":%s},"tags":{"phase":%q}}`, source[0], at.UnixNano(), counter, written, source[1]))
			for metric, value := range map[string]float64{"kwh": counter, "power": power} {
				name := source[0] + "," + metric + "," + source[1]
				all[name] = append(all[name], sample{at, value})
			}
			switch random.IntN(40) {
			case 0:
				at = at.Add(time.Duration(20+random.IntN(35)) * time.Hour)
			case 1, 2, 3, 4, 5, 6:
				at = at.Add(time.Hour).Truncate(time.Hour)
			default:
				at = at.Add(time.Duration(1 + random.Int64N(int64(80*time.Minute))))
			}
		}
	}
	s.send(records...)
	return all
}

// edges returns the starts of steps around the seeded days, by walking the clock and noting where a step's label changes.
func edges(step string, zone *time.Location) (starts []time.Time) {
	label := map[string]func(time.Time) string{
		"30m": func(t time.Time) string { return t.Format("02 15 -0700 ") + fmt.Sprint(t.Minute()/30) },
		"1h":  func(t time.Time) string { return t.Format("02 15 -0700") },
		"6h":  func(t time.Time) string { return fmt.Sprint(t.Day(), t.Hour()/6) },
		"1d":  func(t time.Time) string { return t.Format(time.DateOnly) },
		"1w":  func(t time.Time) string { return fmt.Sprint(t.ISOWeek()) },
		"1mo": func(t time.Time) string { return t.Month().String() },
	}[step]
	const tick = 15 * time.Minute
	for t := time.Date(2025, 9, 25, 0, 0, 0, 0, time.UTC).In(zone); t.Before(time.Date(2025, 12, 5, 0, 0, 0, 0, time.UTC)); t = t.Add(tick) {
		if label(t) != label(t.Add(-tick)) {
			starts = append(starts, t)
		}
	}
	return starts
}

// figuresOf works out one step from all of a series' samples. A figure that is missing is null.
func figuresOf(samples []sample, from, to time.Time, carry bool) map[string]float64 {
	figures := map[string]float64{"count": 0}
	var numbers []sample
	var inside []float64
	for _, s := range samples {
		within := !s.at.Before(from) && s.at.Before(to)
		if within {
			figures["count"]++
		}
		if !math.IsNaN(s.value) {
			if numbers = append(numbers, s); within {
				inside, figures["sum"] = append(inside, s.value), figures["sum"]+s.value
			}
		}
	}
	if n := len(inside); n > 0 {
		maps.Copy(figures, map[string]float64{"min": slices.Min(inside), "max": slices.Max(inside), "avg": figures["sum"] / float64(n), "first": inside[0], "last": inside[n-1]})
	}
	// totalsAt gives the counter with its resets undone, the area under the values, and the seconds since the first of them.
	oldest, newest := numbers[0], numbers[len(numbers)-1]
	totalsAt := func(t time.Time) (counter, area, elapsed float64) {
		for i := 1; i < len(numbers) && numbers[i-1].at.Before(t); i++ {
			a, b := numbers[i-1], numbers[i]
			passed, gain := min(b.at.Sub(a.at), t.Sub(a.at)).Seconds(), b.value
			if b.value >= a.value {
				gain -= a.value
			}
			counter, area = counter+gain*passed/b.at.Sub(a.at).Seconds(), area+a.value*passed
		}
		return counter, area, max(0, min(t.Sub(oldest.at), newest.at.Sub(oldest.at))).Seconds()
	}
	counterFrom, areaFrom, elapsedFrom := totalsAt(from)
	counterTo, areaTo, elapsedTo := totalsAt(to)
	area, span := areaTo-areaFrom, elapsedTo-elapsedFrom
	if span > 0 {
		figures["increase"], figures["rate"] = counterTo-counterFrom, (counterTo-counterFrom)/span
	}
	if newest.at.Before(to) && (len(inside) > 0 || carry) {
		rest := min(to.Sub(newest.at), to.Sub(from)).Seconds()
		area, span = area+newest.value*rest, span+rest
	}
	if span > 0 {
		figures["integral"], figures["twa"] = area, area/span
	}
	return figures
}

// expected returns the figures of each "device,metric,phase,start" that a request should have a row for.
func (f fleet) expected(t testing.TB, r query.Request) map[string]map[string]float64 {
	zone, err := time.LoadLocation(r.Timezone)
	testenv.Must(t, err)
	from, fromErr := time.ParseInLocation(time.DateTime, r.From, zone)
	to, toErr := time.ParseInLocation(time.DateTime, r.To, zone)
	testenv.Must(t, cmp.Or(fromErr, toErr))
	starts, rows := edges(r.Step, zone), map[string]map[string]float64{}
	stepOf := func(at time.Time) int {
		return slices.IndexFunc(starts, func(s time.Time) bool { return s.After(at) }) - 1
	}
	first, last := stepOf(from), stepOf(to.Add(-1))
	for name, samples := range f {
		// Steps by their number, with the nearest numbers outside the range as steps of their own.
		steps, before, after := map[int]map[string]float64{}, -1, -1
		for i, s := range samples {
			if !math.IsNaN(s.value) && s.at.Before(from) {
				before = i
			} else if !math.IsNaN(s.value) && !s.at.Before(to) && after < 0 {
				after = i
			}
		}
		if before >= 0 {
			steps[min(stepOf(samples[before].at), first-1)] = figuresOf(samples[before:before+1], starts[0], from, false)
		}
		if after >= 0 {
			steps[max(stepOf(samples[after].at), last+1)] = figuresOf(samples[after:after+1], to, starts[len(starts)-1], false)
		}
		for k := first; k <= last; k++ {
			steps[k] = figuresOf(samples, slices.MaxFunc([]time.Time{starts[k], from}, time.Time.Compare), slices.MinFunc([]time.Time{starts[k+1], to}, time.Time.Compare), r.Fill == query.FillPrevious)
		}
		for k := first; k <= last; k++ {
			row := maps.Clone(steps[k])
			if _, spanned := row["twa"]; row["count"] == 0 && r.Fill == "" && (!spanned || !strings.Contains(r.Aggregates, "twa")) {
				continue
			}
			for _, figure := range []string{"min", "max", "avg", "first", "last"} {
				nearest := func(direction int) (step int, value float64, found bool) {
					for step = k; step >= 0 && step < len(starts); step += direction {
						if value, found = steps[step][figure]; found {
							break
						}
					}
					return step, value, found
				}
				left, a, hasLeft := nearest(-1)
				right, b, hasRight := nearest(1)
				if hasLeft && r.Fill == query.FillPrevious {
					row[figure] = a
				} else if hasLeft && hasRight && left < right && r.Fill == query.FillLinear {
					row[figure] = (a*float64(right-k) + b*float64(k-left)) / float64(right-left)
				}
			}
			rows[name+","+starts[k].Format(time.RFC3339)] = row
		}
	}
	return rows
}

// jsonRow is a step or a wide row as JSON gives it.
type jsonRow map[string]json.RawMessage

func (r jsonRow) text(name string) string { return strings.Trim(string(r[name]), `"`) }

func (r jsonRow) phase() string {
	return strings.TrimSuffix(strings.TrimPrefix(r.text("tags"), `{"phase":"`), `"}`)
}

func (s store) rows(request query.Request) (rows []jsonRow) {
	s.t.Helper()
	var out strings.Builder
	testenv.Must(s.t, query.Export(&out, query.JSON, s.Pages(s.t.Context(), request)))
	testenv.Must(s.t, json.Unmarshal([]byte(out.String()), &rows))
	return rows
}

// agrees compares a figure as it was written with the one that is expected, if any.
func agrees(written string, figures map[string]float64, name string) bool {
	want, exists := figures[name]
	got, err := strconv.ParseFloat(written, 64)
	return !exists && written == "null" || exists && err == nil && math.Abs(got-want) <= 1e-5+1e-8*math.Abs(want)
}

func TestStepsAgainstAnIndependentCalculation(t *testing.T) {
	t.Parallel()
	t.Run("one server", func(t *testing.T) { checkSteps(newStore(t, testenv.ClickHouse(t))) })
	t.Run("two shards", func(t *testing.T) { checkSteps(newStore(t, testenv.PrivateClickHouse(t, 2).Config())) })
}

func checkSteps(s store) {
	const hourly, whole, cut = "count,min,max,avg,sum", "2025-10-20 00:00:00/2025-11-08 00:00:00", "2025-10-25 13:17:05/2025-11-02 19:41:00"
	all := s.seed()
	for _, c := range []struct {
		step, zone, span, aggregates string
		fill                         query.Fill
		wide                         bool
		limit                        int
	}{
		{"1h", "UTC", whole, query.Aggregates, "", false, 0},
		{"1h", "Europe/Berlin", cut, query.Aggregates, query.FillLinear, false, 500},
		{"1h", "Asia/Kolkata", cut, hourly, "", false, 300},
		{"30m", "Asia/Kathmandu", "2025-10-28 01:10:00/2025-10-28 03:00:00", query.Aggregates, query.FillPrevious, false, 0},
		{"6h", "America/New_York", whole, query.Aggregates, query.FillPrevious, true, 100},
		{"6h", "Europe/Berlin", cut, hourly, query.FillLinear, false, 0},
		{"1d", "Europe/Berlin", whole, hourly, "", false, 0},
		{"1d", "Europe/Berlin", cut, query.Aggregates, query.FillNull, false, 0},
		{"1d", "America/Havana", cut, hourly, "", true, 10},
		{"1d", "America/St_Johns", whole, query.Aggregates, "", false, 0},
		{"1w", "Australia/Adelaide", whole, "count,first,last", "", false, 0},
		{"1mo", "America/New_York", whole, hourly, "", false, 0},
		{"1mo", "Asia/Kolkata", cut, query.Aggregates, "", true, 0},
	} {
		from, to, _ := strings.Cut(c.span, "/")
		request := query.Request{
			Kind: query.Series, MoreDevices: []string{"meter-2", "meter-1"}, From: from, To: to,
			Step: c.step, Timezone: c.zone, Aggregates: c.aggregates, Fill: c.fill, Wide: c.wide, Limit: c.limit,
		}
		want := all.expected(s.t, request)
		if len(want) == 0 {
			s.t.Fatalf("%v expects nothing", c)
		}
		for _, row := range s.rows(request) {
			columns := map[string]string{row.text("metric"): ""}
			if c.wide {
				columns = map[string]string{"kwh": "kwh_", "power": "power_"}
			}
			for metric, prefix := range columns {
				key := strings.Join([]string{row.text("device"), metric, row.phase(), row.text("ts")}, ",")
				figures, found := want[key]
				for name := range strings.SplitSeq(c.aggregates, ",") {
					if !found || !agrees(row.text(prefix+name), figures, name) {
						s.t.Fatalf("%v: %s has the %s %s, want %v", c, key, name, row[prefix+name], figures)
					}
				}
				delete(want, key)
			}
		}
		if len(want) > 0 {
			s.t.Errorf("%v: %d rows are missing, such as %s", c, len(want), slices.Min(slices.Collect(maps.Keys(want))))
		}
	}
	checkRecipes(s, all)
}

func TestWholeHoursOutliveTheRawReadings(t *testing.T) {
	t.Parallel()
	s := newStore(t, testenv.ClickHouse(t))
	s.seed()
	days := query.Request{Kind: query.Series, Device: "meter-1", Metric: "kwh", From: "2025-10-01", Step: "1d", Timezone: "Europe/Berlin", Aggregates: "count,min,max,avg,sum"}
	before := s.lines(days)
	keep := schema.Retention{Readings: time.Since(time.Date(2025, 10, 30, 12, 0, 0, 0, time.UTC))}
	testenv.Must(t, schema.AgreeRetention(t.Context(), s.cluster, keep))
	dropped, err := schema.DropExpired(t.Context(), s.cluster, s.layout, keep)
	if testenv.Must(t, err); len(dropped) == 0 || len(before) < 20 || !slices.Equal(s.lines(days), before) {
		t.Fatalf("after %d partitions were dropped:\n%q\nand before:\n%q", len(dropped), s.lines(days), before)
	}
	for name, c := range map[string]struct {
		change func(*query.Request)
		notice string
	}{
		"whole hours":      {func(*query.Request) {}, ""},
		"a recent counter": {func(r *query.Request) { r.From, r.Aggregates = "2025-10-31", "increase" }, ""},
		"an old counter":   {func(r *query.Request) { r.Aggregates = "increase" }, "have expired, and the answer lacks them"},
		"a half-hour zone": {func(r *query.Request) { r.Timezone = "Asia/Kolkata" }, "whole hours from UTC"},
		"values":           {func(r *query.Request) { r.Step, r.Aggregates = "", "" }, "Their hourly figures remain"},
		"part of an hour":  {func(r *query.Request) { r.From = strings.Split(s.lines(hours(*r))[0], ",")[2][:14] + "30:00+02:00" }, "that part of an hour"},
	} {
		request := days
		c.change(&request)
		page, err := s.Page(t.Context(), request)
		if err != nil || len(page.Rows) == 0 || !strings.Contains(page.Notice, c.notice) || (c.notice == "") != (page.Notice == "") {
			t.Errorf("%s: %d rows with the notice %q, %v", name, len(page.Rows), page.Notice, err)
		}
	}
}

func hours(r query.Request) query.Request {
	r.Step = "1h"
	return r
}

// BenchmarkAYearByDay asks about one of 20 devices that each sent two values every ten minutes.
func BenchmarkAYearByDay(b *testing.B) {
	s := newStore(b, testenv.ClickHouse(b))
	start := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	for month := range 12 {
		var records []string
		for at := start.AddDate(0, month, 0); at.Before(start.AddDate(0, month+1, 0)); at = at.Add(10 * time.Minute) {
			for device := range 20 {
				records = append(records, fmt.Sprintf(`{"device":"d%d","ts":%d,"kwh":%d,"power":%d}`, device, at.Unix(), at.Unix()/100, at.Minute()))
			}
		}
		s.send(records...)
	}
	for _, aggregates := range []string{"count,min,max,avg", "increase,twa"} {
		b.Run(aggregates, func(b *testing.B) {
			request := query.Request{Kind: query.Series, Device: "d7", From: "2025-01-01", To: "2026-01-01", Step: "1d", Timezone: "Europe/Berlin", Aggregates: aggregates}
			for b.Loop() {
				if page, err := s.Page(b.Context(), request); err != nil || len(page.Rows) != 2*365 {
					b.Fatal(len(page.Rows), err)
				}
			}
		})
	}
}
