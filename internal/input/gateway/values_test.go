package gateway

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

func (g *running) keys() []string {
	var keys []string
	for _, record := range g.records() {
		keys = append(keys, string(record.Key))
	}
	slices.Sort(keys)
	return keys
}

func at(ts string) string { return `{"device":"a","ts":` + ts + `,"v":1}` }

func TestSpellingsOfOneInstant(t *testing.T) {
	g := start(t, nil)
	var want []string
	for nanos, spellings := range map[string][]string{
		"1559206140000000000": {`1559206140`, `1559206140000`, `1.55920614E9`, `"2019-05-30T10:49:00+02:00"`, `"1559206140"`},
		"1559206140123456789": {`1559206140.123456789`, `1559206140123456.789`, `1559206140123456789`, `"2019-05-30T08:49:00.123456789Z"`},
	} {
		for _, ts := range spellings {
			g.expect(g.post(readings, at(ts)), 200)
			want = append(want, "a|"+nanos+"|0")
		}
	}
	slices.Sort(want)
	if diff := cmp.Diff(want, g.keys()); diff != "" {
		t.Error(diff)
	}
}

func TestArrivalTimeStampsTheRecordAndAReadingWithoutTime(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Kafka.Retention = 24 * time.Hour })
	before := time.Now().Truncate(time.Millisecond)
	backfill := before.AddDate(0, -1, 0)
	g.expect(g.post(readings, one+at(fmt.Sprint(backfill.UnixMilli()))), 200)
	after := time.Now()
	arrived := func(t time.Time) bool { return !t.Before(before) && !t.After(after) }
	for i, record := range g.records() {
		var r reading.Reading
		testenv.Must(t, new(reading.Decoder).Decode(record.Value, &r))
		// Kafka's retention follows the record's timestamp, so a backfill must not carry its own.
		if !arrived(record.Timestamp) || i == 0 && !arrived(r.Time) || i == 1 && !r.Time.Equal(backfill) {
			t.Errorf("record %d is stamped %s and reads %s", i, record.Timestamp, r.Time)
		}
	}
}

func TestUnsetAndWildClocksAreRefused(t *testing.T) {
	g := start(t, nil)
	for ts, setting := range map[string]string{
		`0`: "limits.earliest", `86400`: "limits.earliest",
		`"2263-01-01T00:00:00Z"`: "limits.max_ahead", `"9999-01-01T00:00:00Z"`: "limits.max_ahead",
	} {
		g.expect(g.post(readings, at(ts)), 400, setting)
	}
	g.expectStored()

	cfg := g.cfg
	cfg.Limits.MaxAhead = 72 * time.Hour
	inTwoDays := at(fmt.Sprint(time.Now().Add(48 * time.Hour).Unix()))
	g.expect(g.post(readings, inTwoDays), 400)
	g.expect(startWith(t, cfg).post(readings, inTwoDays), 200)
}

func TestDigitsAreKeptAsSent(t *testing.T) {
	g := start(t, nil)
	g.expect(g.post(readings, `[{"device":8121069193333309404,"v":1},{"device":8121069193333309389,"v":1},{"device":"007","v":9007199254740993}]`), 200)
	g.expect(g.post("/write", "m,id=007 v=9007199254740993i"), 204)
	g.expectStored("8121069193333309404 v=1", "8121069193333309389 v=1", "007 v=9007199254740993", "007 m.v=9007199254740993")
}

func TestFailedSensorsAreSkippedAndCounted(t *testing.T) {
	g := start(t, nil)
	g.expect(g.post(readings, `[{"device":"a","values":{"good":1,"b":null,"c":NaN,"d":"NaN"}},{"device":"a","b":null}]`), 200,
		`{"accepted":1,"rejected":0,"skipped_values":4}`)
	g.expectStored("a good=1")
	g.awaitMetric(`saltline_gateway_skipped_values_total{input="http"}`, 4)
}

// Storage picks the latest value by time, so each record must keep its own whatever the order.
func TestLateReadingsKeepTheirTimes(t *testing.T) {
	g := start(t, nil)
	for _, second := range []int{4, 1, 3, 2} {
		g.expect(g.post(readings, fmt.Sprintf(`{"device":"a","ts":179000000%d,"v":%[1]d}`, second)), 200)
	}
	if latest := slices.Max(g.keys()); latest != "a|1790000004000000000|0" {
		t.Errorf("the latest is %s", latest)
	}
}

func TestTheGatewaysOwnZonePlaysNoPart(t *testing.T) {
	g := start(t, nil)
	cfg := g.cfg
	cfg.Gateway.Listen = testenv.FreeAddr(t)
	command := testenv.Command(t, "producer", "serve", "--config", testenv.ConfigFile(t, cfg))
	command.Env = append(command.Environ(), "TZ=Pacific/Auckland")
	abroad := testenv.StartCommand(t, command)
	abroad.WaitFor("taking readings")

	zoneless := at(`"2026-03-01 23:30:00"`)
	g.expect(g.post(readings, zoneless), 200)
	g.url = "http://" + cfg.Gateway.Listen
	g.expect(g.post(readings, zoneless), 200)
	if keys := g.keys(); !slices.Equal(keys, slices.Repeat([]string{"a|1772407800000000000|0"}, 2)) {
		t.Errorf("keys %v", keys)
	}
	if code := abroad.Stop(); code != 0 {
		t.Errorf("exit code %d: %s", code, abroad.Output())
	}
}

func TestMembersAsDotNETAndJavaSpellThem(t *testing.T) {
	g := start(t, nil)
	g.expect(g.post(readings, `{"DeviceId":"a","Timestamp":"2024-03-14T10:00:00Z","v":1}`), 200)
	if got, want := string(g.records()[0].Value), `{"device":"a","ts":1710410400000000000,"values":{"v":1}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
