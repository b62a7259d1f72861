package query_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/parquet-go/parquet-go"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/query"
	"github.com/saltline/saltline/internal/testenv"
)

// store is a migrated database and a reader of it.
type store struct {
	*query.Reader
	t       testing.TB
	cluster *cluster.Cluster
	layout  cluster.Layout
}

func limits() config.Query { return config.Query{Timeout: time.Minute, Memory: 1 << 30} }

func newStore(t testing.TB, cfg config.ClickHouse) store {
	t.Helper()
	c, err := connect.Cluster(cfg)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	_, err = schema.Migrate(t.Context(), c, schema.ByDay)
	testenv.Must(t, err)
	layout, err := c.Current(t.Context())
	testenv.Must(t, err)
	return store{query.NewReader(c, limits()), t, c, layout}
}

// insert stores a device's rows of metric, time, value, text and tags in its home slot.
func (s store) insert(device, rows string) { s.insertAt(shardmap.HomeSlot(device), device, rows) }

func (s store) insertAt(slot shardmap.Slot, device, rows string) {
	s.t.Helper()
	if !strings.HasPrefix(rows, "SELECT") {
		rows = "SELECT * FROM values('m String, ts String, v Nullable(Float64), text String, tags String', " + rows + ")"
	}
	shard := s.layout.Shard(s.layout.Owners[slot])
	testenv.Must(s.t, shard.Write(s.t.Context(),
		"INSERT INTO "+testenv.ValueTable(s.t, shard.Conn, s.cluster.Database)+" (device, slot, metric, ts, value, text, tags) SELECT ?, ?, * FROM ("+rows+")", device, uint16(slot)))
}

// lines returns a whole result as CSV, without the headings.
func (s store) lines(request query.Request) []string {
	s.t.Helper()
	var out strings.Builder
	testenv.Must(s.t, query.Export(&out, query.CSV, s.Pages(s.t.Context(), request)))
	return strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")[1:]
}

func TestAnswers(t *testing.T) {
	t.Run("one server", func(t *testing.T) { checkAnswers(newStore(t, testenv.ClickHouse(t))) })
	t.Run("two shards", func(t *testing.T) { checkAnswers(newStore(t, testenv.PrivateClickHouse(t, 2).Config())) })
}

func checkAnswers(s store) {
	s.insert("pump", `('rpm', '2026-03-01 10:00:00', 10, '', ''), ('rpm', '2026-03-01 10:00:30.000000001', 20, '', ''),
		('rpm', '2026-03-01 11:30:00', NULL, 'stalled', ''), ('mode', '2026-03-01 10:00:00', NULL, 'eco', ''), ('rpm', '2026-02-01 00:00:00', 1, '', '')`)
	s.insertAt(0, "Meter", `('volts', '2026-03-01 10:10:00', 230, '', '{"phase":"a"}'), ('volts', '2026-03-01 10:30:00', 110, '', '{"phase":"b"}')`)
	s.insertAt(1023, "Meter", `('volts', '2026-03-01 10:20:00', 232, '', '{"phase":"a"}'), ('volts', '2026-03-01 10:05:00', 112, '', '{"phase":"b"}')`)
	for _, shard := range s.layout.Shards {
		testenv.Must(s.t, shard.Write(s.t.Context(), "INSERT INTO "+s.cluster.Database+".salted_devices VALUES ('Meter')"))
		testenv.Must(s.t, shard.Write(s.t.Context(), "INSERT INTO "+s.cluster.Database+".devices_local (device, name, site, attributes) VALUES "+
			"('pump', 'Well pump', 'Östra', {'model':'p2'}), ('spare', '', 'depot', {})"))
	}
	const a, b = `"{""phase"":""a""}"`, `"{""phase"":""b""}"`
	series := func(device, metric, from, to, step string) query.Request {
		return query.Request{Kind: query.Series, Device: device, Metric: metric, From: from, To: to, Step: step}
	}
	hours := []string{"pump,mode,2026-03-01T10:00:00Z,1,,,,", "pump,rpm,2026-03-01T10:00:00Z,2,10,20,15,", "pump,rpm,2026-03-01T11:00:00Z,1,,,,"}
	phases := []string{"Meter,volts,2026-03-01T00:00:00Z,2,110,112,111," + b, "Meter,volts,2026-03-01T00:00:00Z,2,230,232,231," + a}
	pump := `pump,Well pump,Östra,"{""model"":""p2""}"`
	for name, c := range map[string]struct {
		request query.Request
		want    []string
	}{
		"values": {series("pump", "", "2026-03-01", "", ""), []string{
			"pump,mode,2026-03-01T10:00:00Z,,eco,", "pump,rpm,2026-03-01T10:00:00Z,10,,", "pump,rpm,2026-03-01T10:00:30.000000001Z,20,,", "pump,rpm,2026-03-01T11:30:00Z,,stalled,"}},
		"from is in and to is out":     {series("pump", "rpm", "2026-03-01T11:00:00+01:00", "2026-03-01T10:00:30.000000001Z", ""), []string{"pump,rpm,2026-03-01T10:00:00Z,10,,"}},
		"an hour before to":            {series("pump", "", "", "2026-03-01T12:00:00Z", ""), []string{"pump,rpm,2026-03-01T11:30:00Z,,stalled,"}},
		"beyond the range of a column": {series("pump", "mode", "1800-01-01", "2400-01-01", ""), []string{"pump,mode,2026-03-01T10:00:00Z,,eco,"}},
		"steps from the rollup":        {series("pump", "", "2026-03-01", "", "1h"), hours},
		"steps from the rows":          {series("pump", "", "2026-03-01T00:00:01Z", "", "1h"), hours},
		"part of a step":               {series("pump", "rpm", "2026-03-01T10:00:01Z", "2026-03-01T11:00:00Z", "1h"), []string{"pump,rpm,2026-03-01T10:00:00Z,1,20,20,20,"}},
		"tags apart in the rollup":     {series("Meter", "", "2026-03-01", "2026-03-02", "1d"), phases},
		"tags apart in the rows":       {series("Meter", "", "2026-03-01T00:00:01Z", "", "1d"), phases},
		"an unknown device":            {series("Pump", "", "0", "", ""), []string{}},
		"latest":                       {query.Request{Kind: query.Latest, Device: "pump"}, []string{"pump,mode,2026-03-01T10:00:00Z,,eco,", "pump,rpm,2026-03-01T11:30:00Z,,stalled,"}},
		"latest by tag": {query.Request{Kind: query.Latest, Device: "Meter", Metric: "volts"},
			[]string{"Meter,volts,2026-03-01T10:20:00Z,232,," + a, "Meter,volts,2026-03-01T10:30:00Z,110,," + b}},
		"a device's metrics":  {query.Request{Kind: query.Metrics, Device: "pump"}, []string{"mode", "rpm"}},
		"the fleet's metrics": {query.Request{Kind: query.Metrics}, []string{"mode", "rpm", "volts"}},
		"devices":             {query.Request{Kind: query.Devices}, []string{"Meter,,,", pump, "spare,,depot,"}},
		"devices by id":       {query.Request{Kind: query.Devices, Search: "mete"}, []string{"Meter,,,"}},
		"devices by site":     {query.Request{Kind: query.Devices, Search: "öst"}, []string{pump}},
		"words combine":       {query.Request{Kind: query.Devices, Search: " OSTRA  wéll"}, []string{pump}},
		"every word counts":   {query.Request{Kind: query.Devices, Search: "pump depot"}, []string{}},
		"one device":          {query.Request{Kind: query.Devices, Device: "pump"}, []string{pump}},
		"a site's devices":    {query.Request{Kind: query.Devices, Site: "Östra"}, []string{pump}},
		"an unknown site":     {query.Request{Kind: query.Latest, Site: "nowhere"}, []string{}},
		"a site and a device": {query.Request{Kind: query.Series, Site: "Östra", Device: "Meter", From: "2026-03-01T10:25:00Z"},
			[]string{"Meter,volts,2026-03-01T10:30:00Z,110,," + b, "pump,rpm,2026-03-01T11:30:00Z,,stalled,"}},
		"a date in a zone": {query.Request{Kind: query.Series, Device: "pump", From: "2026-03-01 17:00", Timezone: "Asia/Kolkata"}, []string{"pump,rpm,2026-03-01T17:00:00+05:30,,stalled,"}},
		"wide steps": {query.Request{Kind: query.Series, Device: "pump", MoreDevices: []string{"Meter"}, From: "2026-03-01", Step: "1d", Aggregates: "count,max", Wide: true},
			[]string{"Meter,2026-03-01T00:00:00Z,0,,2,112," + b, "Meter,2026-03-01T00:00:00Z,0,,2,232," + a, "pump,2026-03-01T00:00:00Z,3,20,0,,"}},
		"no wildcards": {query.Request{Kind: query.Devices, Search: "%"}, []string{}},
	} {
		whole := s.lines(c.request)
		if diff := cmp.Diff(c.want, slices.AppendSeq([]string{}, slices.Values(slices.Sorted(slices.Values(whole))))); diff != "" {
			s.t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if c.request.Limit = 1; len(whole) > 1 && !slices.Equal(s.lines(c.request), whole) {
			s.t.Errorf("%s, a row at a time: %q, want %q", name, s.lines(c.request), whole)
		}
	}
}

func TestPagesNeitherDropNorRepeatRowsOfEqualTimes(t *testing.T) {
	s := newStore(t, testenv.ClickHouse(t))
	// 8 different rows at each of two times, and each of them 5 times over.
	const rows = `SELECT 'm', toDateTime64('2026-03-01', 9, 'UTC') + number %% 2, %d + intDiv(number, 2) %% 4, '', ['', '{"k":"v"}'][intDiv(number, 8) %% 2 + 1] FROM numbers(80)`
	s.insert("d", fmt.Sprintf(rows, 0))
	request := query.Request{Kind: query.Series, Device: "d", From: "2026-01-01"}
	want := s.lines(request)
	if len(want) != 80 {
		t.Fatalf("%d rows, want 80", len(want))
	}
	var got []string
	request.Limit = 7
	for page, err := range s.Pages(t.Context(), request) {
		testenv.Must(t, err)
		if len(got) == 21 {
			// Late arrivals with the same times, which sort both before and after the cursor.
			s.insert("d", fmt.Sprintf(rows, 100))
		}
		got = append(got, strings.Fields(string(page.CSV(false)))...)
	}
	got = slices.DeleteFunc(got, func(line string) bool { return strings.Contains(line, "Z,10") })
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestLongTextsEndAPageEarly(t *testing.T) {
	s := newStore(t, testenv.ClickHouse(t))
	s.insert("d", `SELECT 'log', now64(9), NULL, repeat(toString(number), 500000), '' FROM numbers(8)`)
	var sizes []int
	for page, err := range s.Pages(t.Context(), query.Request{Kind: query.Series, Device: "d"}) {
		testenv.Must(t, err)
		sizes = append(sizes, len(page.Rows))
	}
	if !slices.Equal(sizes, []int{5, 3}) {
		t.Errorf("pages of %v rows, want 5 and 3", sizes)
	}
}

func TestNamesAreOnlyEverText(t *testing.T) {
	s := newStore(t, testenv.ClickHouse(t))
	names := []string{`' OR 1=1 --`, `back\`, `\N`, "tab\tand\nline", `{device:String}`, `?$1@a`, `%s`, "NULL", "<script>", "设备"}
	batch, err := s.layout.Shards[0].Conn.PrepareBatch(t.Context(), "INSERT INTO "+testenv.ValueTable(t, s.layout.Shards[0].Conn, s.cluster.Database)+" (device, metric, ts, value)")
	testenv.Must(t, err)
	for _, name := range names {
		testenv.Must(t, errors.Join(batch.Append(name, name, time.Now(), 1.0), batch.Append(name, "other", time.Now(), 2.0)))
	}
	testenv.Must(t, batch.Send())
	for _, name := range names {
		page, err := s.Page(t.Context(), query.Request{Kind: query.Series, Device: name, Metric: name})
		testenv.Must(t, err)
		if len(page.Rows) != 1 || page.Rows[0].(*query.Value).Metric != name {
			t.Errorf("device %q has the rows %s", name, page.CSV(false))
		}
	}
	// Each name is a cursor in turn.
	var out strings.Builder
	err = query.Export(&out, query.JSON, s.Pages(t.Context(), query.Request{Kind: query.Devices, Limit: 1}))
	testenv.Must(t, err)
	var listed []query.Device
	testenv.Must(t, json.Unmarshal([]byte(out.String()), &listed))
	if !slices.EqualFunc(listed, slices.Sorted(slices.Values(names)), func(d query.Device, name string) bool { return d.Device == name }) {
		t.Errorf("listed %s", &out)
	}
}

func TestCSVKeepsTextFromBeingAFormula(t *testing.T) {
	page := query.Page{Columns: query.ValueColumns, Rows: []query.Row{
		&query.Value{Device: "=cmd()", Metric: "@sum", Time: time.Unix(0, 0), Value: new(-1.5), Text: " +1"},
		&query.Value{Device: "-a", Metric: "'b", Time: time.Unix(0, 0), Value: new(1e21), Text: "\t=1", Tags: map[string]string{"=": "<"}},
	}}
	const want = "'=cmd(),'@sum,1970-01-01T00:00:00Z,-1.5,' +1,\n'-a,''b,1970-01-01T00:00:00Z,1e+21,'\t=1,\"{\"\"=\"\":\"\"<\"\"}\"\n"
	if got := string(page.CSV(false)); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestABusyDevice(t *testing.T) {
	s := newStore(t, testenv.ClickHouse(t))
	s.insert("d", `SELECT 'm', addMilliseconds(toDateTime64('2026-03-01', 9, 'UTC'), number), number, '', '' FROM numbers(500000)`)
	testenv.Must(t, s.cluster.Conn().Exec(t.Context(), "OPTIMIZE TABLE "+s.cluster.Database+".readings_wide_local FINAL"))
	for name, request := range map[string]query.Request{
		"a page of values": {Kind: query.Series, From: "2026-01-01", Limit: 10},
		"hourly steps":     {Kind: query.Series, From: "2026-01-01", Step: "1h"},
		"the latest value": {Kind: query.Latest},
	} {
		var read atomic.Uint64
		request.Device = "d"
		page, err := s.Page(clickhouse.Context(t.Context(), clickhouse.WithProgress(func(p *clickhouse.Progress) { read.Add(p.Rows) })), request)
		if err != nil || len(page.Rows) == 0 || read.Load() == 0 || read.Load() > 100_000 {
			t.Errorf("%s: %d rows from reading %d, %v", name, len(page.Rows), read.Load(), err)
		}
	}
	for setting, limits := range map[string]config.Query{
		"query.timeout": {Timeout: time.Millisecond, Memory: 1 << 30},
		"query.memory":  {Timeout: time.Minute, Memory: 1 << 20},
	} {
		_, err := query.NewReader(s.cluster, limits).Page(t.Context(), query.Request{Kind: query.Series, Device: "d", From: "2026-01-01", Step: "1ms"})
		if !errors.Is(err, query.ErrTooCostly) || !strings.Contains(err.Error(), setting) {
			t.Errorf("at a low %s: %v", setting, err)
		}
	}
}

func TestBadRequests(t *testing.T) {
	s := newStore(t, testenv.ClickHouse(t))
	s.insert("d", `SELECT 'm', now64(9), number, '', '' FROM numbers(2)`)
	first, err := s.Page(t.Context(), query.Request{Kind: query.Series, Device: "d", Limit: 1})
	testenv.Must(t, err)
	for want, request := range map[string]query.Request{
		"name a device":      {},
		"from: \"1y\"":       {Device: "d", From: "1y"},
		"to: \"-soon\"":      {Device: "d", To: "-soon"},
		"must be before":     {Device: "d", From: "-1h", To: "now-2h"},
		"step: \"0s\"":       {Device: "d", Step: "0s"},
		"need a step":        {Device: "d", Aggregates: "twa"},
		"agg: \"median\"":    {Device: "d", Step: "1h", Aggregates: "min,median"},
		"fill: \"zero\"":     {Device: "d", Step: "1h", Fill: "zero"},
		"fill would make":    {Device: "d", From: "2020-01-01", Step: "1s", Fill: query.FillNull},
		"timezone: \"Mars\"": {Device: "d", Timezone: "Mars"},
		"limit must be":      {Device: "d", Limit: query.MaxRows + 1},
		"cursor: give":       {Device: "d", Cursor: first.Next[:20]},
		"same other paramet": {Device: "another", Cursor: first.Next},
	} {
		request.Kind = query.Series
		if _, err := s.Page(t.Context(), request); !errors.Is(err, query.ErrRequest) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %q", request, err, want)
		}
	}
}

func TestAReadingFromTheFutureDoesNotPinTheLatest(t *testing.T) {
	s := newStore(t, testenv.ClickHouse(t))
	record := func(metric string, ahead time.Duration, value int) string {
		return fmt.Sprintf(`{"device":"d","ts":%d,%q:%d}`, time.Now().Add(ahead).Unix(), metric, value)
	}
	s.send(record("a", -time.Second, 1), record("a", 30*time.Minute, 9), record("b", 20*time.Hour, 9), record("only", time.Hour, 3))
	s.send(record("b", 0, 2))
	var values string
	for _, line := range s.lines(query.Request{Kind: query.Latest, Device: "d"}) {
		values += strings.Split(line, ",")[3]
	}
	if values != "123" {
		t.Errorf("the latest values are %s", values)
	}
}

func TestAReadingFromTheFutureDoesNotHideASilentDevice(t *testing.T) {
	s := newStore(t, testenv.ClickHouse(t))
	record := func(device string, ahead time.Duration) string {
		return fmt.Sprintf(`{"device":%q,"ts":%d,"v":1}`, device, time.Now().Add(ahead).Unix())
	}
	s.send(record("live", 0), record("silent", -20*time.Minute), record("silent", 5*time.Minute), record("silent", 20*time.Hour))
	page, err := os.ReadFile("../../docs/querying.md")
	testenv.Must(t, err)
	sql := regexp.MustCompile("(?s)went silent.*?```sql(.*?)```").FindSubmatch(page)[1]
	silent, err := s.layout.Shards[0].Replicas[0].Strings(t.Context(), "SELECT device FROM ("+strings.ReplaceAll(string(sql), "saltline.", s.cluster.Database+".")+")")
	if err != nil || !slices.Equal(silent, []string{"silent"}) {
		t.Errorf("the manual's query finds %q, %v", silent, err)
	}
}

func TestWideReadings(t *testing.T) {
	s := newStore(t, testenv.ClickHouse(t))
	s.send(`{"device":"a","ts":1767225600,"values":{"rpm":1450,"mode":"eco","ts":5,"=x":1}}`, `{"device":"a","ts":1767225601,"values":{"mode":3}}`,
		`{"device":"b","ts":1767225600,"values":{"rpm":0.1},"tags":{"k":"v"}}`, `{"device":"b","ts":1767225500,"values":{"rpm":7}}`)
	const want = `device,ts,'=x,mode,rpm,ts_,tags
a,2026-01-01T00:00:00Z,1,eco,1450,5,
a,2026-01-01T00:00:01Z,,3,,,
b,2025-12-31T23:58:20Z,,,7,,
b,2026-01-01T00:00:00Z,,,0.1,,"{""k"":""v""}"
`
	request := query.Request{Kind: query.Series, MoreDevices: []string{"a", "b"}, From: "2025-12-31", Wide: true, Limit: 1}
	var text, file bytes.Buffer
	testenv.Must(t, query.Export(&text, query.CSV, s.Pages(t.Context(), request)))
	if diff := cmp.Diff(want, text.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	type row struct {
		Device string            `parquet:"device"`
		Time   int64             `parquet:"ts,timestamp(nanosecond)"`
		Mode   *string           `parquet:"mode"`
		RPM    *float64          `parquet:"rpm"`
		Tags   map[string]string `parquet:"tags"`
	}
	testenv.Must(t, query.Export(&file, query.Parquet, s.Pages(t.Context(), request)))
	rows, err := parquet.Read[row](bytes.NewReader(file.Bytes()), int64(file.Len()))
	testenv.Must(t, err)
	if diff := cmp.Diff([]row{
		{"a", 1767225600e9, new("eco"), new(1450.0), nil}, {"a", 1767225601e9, new("3"), nil, nil},
		{"b", 1767225500e9, nil, new(7.0), nil}, {"b", 1767225600e9, nil, new(0.1), map[string]string{"k": "v"}},
	}, rows, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("Parquet (-want +got):\n%s", diff)
	}
}

func TestStepsWithoutAColumnForTheirMetric(t *testing.T) {
	s := newStore(t, testenv.ClickHouse(t))
	s.send(`{"device":"text","ts":1767225600,"mode":"eco"}`, `{"device":"d","ts":1767225600,"v":1}`, `{"device":"d","ts":1767229200,"v":2}`)
	for _, aggregates := range []string{"min,max", "count"} {
		page, err := s.Page(t.Context(), query.Request{Kind: query.Series, Device: "text", From: "2025-12-31", Step: "1h", Aggregates: aggregates, Wide: true})
		if err != nil || len(page.Rows) != 0 {
			t.Errorf("%s of only text: %d rows, %v", aggregates, len(page.Rows), err)
		}
	}
	for wide, want := range map[bool]error{false: query.ErrRequest, true: nil} {
		request := query.Request{Kind: query.Series, Device: "d", From: "2025-12-31", Step: "1h", Aggregates: "min,max", Wide: wide, Limit: 1}
		first, err := s.Page(t.Context(), request)
		testenv.Must(t, err)
		cursor, err := base64.RawURLEncoding.DecodeString(first.Next)
		testenv.Must(t, err)
		request.Cursor = base64.RawURLEncoding.EncodeToString(append(cursor[:len(cursor)-1], `,"WideMetrics":["v","a"]}`...))
		if _, err := s.Page(t.Context(), request); !errors.Is(err, want) {
			t.Errorf("an edited cursor, with wide %v: %v", wide, err)
		}
	}
}
