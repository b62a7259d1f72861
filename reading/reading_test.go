package reading_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/saltline/saltline/reading"
)

var now = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)

func read(input string) (reading.Reading, error) {
	var (
		decoder reading.Decoder
		r       reading.Reading
	)
	if err := decoder.Decode([]byte(input), &r); err != nil {
		return r, err
	}
	return r, decoder.Rules.Check(&r, now)
}

func Example() {
	r := reading.Reading{Device: "pump-7", Values: []reading.Value{reading.Int("rpm", 1450), reading.Text("mode", "eco")}}
	rules := reading.DefaultRules()
	if err := rules.Check(&r, time.Unix(1798851600, 0)); err != nil {
		fmt.Println(err)
	}
	fmt.Printf("%s\n%s\n", reading.AppendKey(nil, r.Device, r.Time, 0), r.AppendJSON(nil))
	// Output:
	// pump-7|1798851600000000000|0
	// {"device":"pump-7","ts":1798851600000000000,"values":{"rpm":1450,"mode":"eco"}}
}

func TestRecordVersion1StaysReadable(t *testing.T) {
	golden, err := os.ReadFile("testdata/record-v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	key, value, _ := strings.Cut(strings.TrimSpace(string(golden)), "\n")
	r, err := read(value)
	if err != nil {
		t.Fatal(err)
	}
	want := []reading.Value{reading.Int("rpm", 1450), reading.Float("temp", 21.5), reading.Bool("on", true), reading.Text("mode", `e"co`)}
	if !slices.Equal(r.Values, want) || string(r.AppendJSON(nil)) != value {
		t.Errorf("read %+v, wrote %s", r, r.AppendJSON(nil))
	}
	device, salt, ok := reading.ParseKey([]byte(key))
	if !ok || string(device) != "pump|7" || salt != 3 || string(reading.AppendKey(nil, r.Device, r.Time, 3)) != key {
		t.Errorf("key: %q, %d, %v", device, salt, ok)
	}
	if record, keyEnd := r.AppendRecord([]byte("a|"), 3); string(record[:keyEnd]) != "a|"+key || string(record[keyEnd:]) != value {
		t.Errorf("the record is %s, and its key ends at %d", record, keyEnd)
	}
	for _, foreign := range []string{"", "a", "a|1", "a|1|x", "a|1|-1"} {
		if _, _, ok := reading.ParseKey([]byte(foreign)); ok {
			t.Errorf("%q parsed as our key", foreign)
		}
	}
}

func TestShapes(t *testing.T) {
	const arrival = `"ts":1798859045000000000`
	for input, want := range map[string]string{
		`{"device":"a","temp":21.5}`:                                     `{"device":"a",` + arrival + `,"values":{"temp":21.5}}`,
		`{"device":8121069193333309404,"ts":null,"v":1}`:                 `{"device":"8121069193333309404",` + arrival + `,"values":{"v":1}}`,
		`{"time":1559206140,"v":1,"device_id":"007"}`:                    `{"device":"007","ts":1559206140000000000,"values":{"v":1}}`,
		`{"device":"a","values":{"time":5,"p":{"l":[1,{"x":2}]}}}`:       `{"device":"a",` + arrival + `,"values":{"time":5,"p.l.0":1,"p.l.1.x":2}}`,
		`{"device":"a","v":1,"tags":{"z":1,"b":true,"n":null}}`:          `{"device":"a",` + arrival + `,"values":{"v":1},"tags":{"b":"true","z":"1"}}`,
		`{"device":"a","n":null,"x":NaN,"y":-inf,"z":"nan","s":"a NaN"}`: `{"device":"a",` + arrival + `,"values":{"s":"a NaN"}}`,
	} {
		r, err := read(input)
		if got := string(r.AppendJSON(nil)); err != nil || got != want {
			t.Errorf("%s\n got %s, %v\nwant %s", input, got, err, want)
		}
	}
	if r, _ := read(`{"device":"a","n":null,"x":NaN,"z":"NaN","v":1}`); r.Skipped != 3 {
		t.Errorf("skipped %d, want 3", r.Skipped)
	}
}

// stored lists the rows of a record, from a decoder that has seen it often enough to know its shape.
func stored(t *testing.T, legacy bool, record string) string {
	t.Helper()
	decoder, first := reading.Decoder{Legacy: legacy}, ""
	for i := range 40 {
		var r reading.Reading
		rows := ""
		if err := decoder.DecodeChecked([]byte(record), &r, now, now); err != nil {
			return "refused"
		}
		for _, v := range r.Values {
			number, hasNumber, text := v.Stored()
			if rows += " " + v.Name + "="; hasNumber {
				rows += fmt.Sprint(number)
			}
			rows += "/" + text
		}
		if i == 0 {
			first = rows
		} else if rows != first {
			t.Fatalf("%s gave%s, and later%s", record, first, rows)
		}
	}
	return first[1:]
}

func TestRowsNowAndFromTheLegacyDecoder(t *testing.T) {
	var many, manyRows string
	for i := range 300 {
		many, manyRows = many+fmt.Sprintf(`"v%d":1,`, i), manyRows+fmt.Sprintf("v%d=1/ ", i)
	}
	for members, want := range map[string][2]string{
		`"v":"-2.50","e":"1.5e-3"`:                                                   {"v=-2.5/-2.50 e=0.0015/1.5e-3", "v=/-2.50 e=/1.5e-3"},
		`"a":"007","b":"12e4","c":"1.0e999","d":""`:                                  {"a=/007 b=/12e4 c=/1.0e999 d=/", "a=/007 b=/12e4 c=/1.0e999 d=/"},
		`"as_text":{"fw":null,"n":null},"time":1600000000,"fw":"1.10","v":"2","n":3`: {"fw=/1.10 v=2/2 n=3/", "fw=/1.10 v=/2 n=3/"},
		`"as_text":{"fw":1}`:                                                         {"refused", "as_text.fw=1/"},
		`"v":1,"v":2`:                                                                {"refused", "v=1/ v=2/"},
		`"v":1,"v":1`:                                                                {"v=1/", "v=1/ v=1/"},
		`"a.b":1,"a":{"b":2}`:                                                        {"refused", "a.b=1/ a.b=2/"},
		many + `"v7":2`:                                                              {"refused", manyRows + "v7=2/"},
		many + `"w":2`:                                                               {manyRows + "w=2/", manyRows + "w=2/"},
		`"ts":"2026/12/30 10:00","v":1`:                                              {"v=1/", "refused"},
		`"ts":"03/04/2026 10:00","v":1`:                                              {"refused", "refused"},
		`"ts":"Mar 14 10:00:05","v":1`:                                               {"refused", "refused"},
		`"ts":"2026-12-30 10:00 CET","v":1`:                                          {"refused", "refused"},
	} {
		record := `{"device":"a",` + members + "}"
		if got := [2]string{stored(t, false, record), stored(t, true, record)}; got != want {
			t.Errorf("%.80s\n got %.80q\nwant %.80q", record, got, want)
		}
	}
}

func TestDeclaredTextStaysTextInARecord(t *testing.T) {
	r := reading.Reading{Device: "a", Time: now, Values: []reading.Value{reading.Text("fw", "1.10"), reading.Untyped("v", "1.10"), reading.Text("hw", "2")}}
	record := string(r.AppendJSON(nil))
	if got, legacy := stored(t, false, record), stored(t, true, record); got != "fw=/1.10 v=1.1/1.10 hw=/2" || legacy != "fw=/1.10 v=/1.10 hw=/2" {
		t.Errorf("%s gave %s, and from the legacy decoder %s", record, got, legacy)
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	for input, want := range map[string]string{
		`[1]`:                               "not a JSON object",
		`{"device":"a","v":1`:               "invalid JSON",
		`{"device":"a","v":1} x`:            "text follows",
		`{"device":"a","v":1}{"v":2}`:       "text follows",
		`{"v":1}`:                           "no device",
		`{"device":"a","device":"b","v":1}`: "twice",
		`{"device":"a\u001b","v":1}`:        "control character",
		"{\"device\":\"a\xff\",\"v\":1}":    "UTF-8",
		`{"device":"a","v":null}`:           "no values",
		`{"device":"a","v":1e999}`:          "float can hold",

		`{"device":"a","v":1,"tags":{"t":1,"t":2}}`:            "twice",
		`{"device":"a","v":1,"ts":0}`:                          "limits.earliest",
		`{"device":"a","v":1,"ts":86400}`:                      "limits.earliest",
		`{"device":"a","v":1,"ts":"2263-01-01T00:00:00Z"}`:     "limits.max_ahead",
		`{"device":"a","v":1,"ts":"9999-01-01T00:00:00Z"}`:     "limits.max_ahead",
		`{"device":"a","v":1,"ts":"0001-01-01T00:00:00Z"}`:     "unset clock",
		`{"device":"a","v":1,"ts":"2026-13-45"}`:               "RFC 3339",
		`{"device":"a","v":1,"ts":1e400}`:                      "out of range",
		`{"device":"a","v":` + strings.Repeat("[", 40):         "limits.max_depth",
		`{"device":"a","v":[` + strings.Repeat("1,", 10_002):   "limits.max_values",
		`{"device":"` + strings.Repeat("a", 1025) + `","v":1}`: "limits.max_name_bytes",
	} {
		if _, err := read(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", input, err, want)
		}
	}
}

func TestTimes(t *testing.T) {
	plusTwo := time.FixedZone("", 2*3600)
	for nanos, spellings := range map[int64][]string{
		1559206140_000000000: {
			"1559206140", "1559206140000", "1559206140000000", "1559206140000000000", "1.55920614E9", "15592061400000e-1",
			"2019-05-30T10:49:00+02:00", "2019-05-30 10:49:00", "2019-05-30 08:49:00 UTC", "2019-05-30 09:49:00 +0100", "2019-05-30t08:49:00z",
		},
		1559206140_123456789: {"1559206140.123456789", "1559206140123.456789", "1.559206140123456789e9", "2019-05-30T08:49:00.123456789Z"},
	} {
		for _, text := range spellings {
			if got, err := reading.ParseTime(text, plusTwo); err != nil || got.UnixNano() != nanos {
				t.Errorf("%s: got %d, %v", text, got.UnixNano(), err)
			}
		}
	}
	if got, err := reading.ParseEpoch("1500.5", time.Millisecond); err != nil || got.UnixNano() != 1_500_500_000 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAnEpochReadsTheSameWithAFraction(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 10_000 {
		text := strconv.FormatUint(random.Uint64()>>random.IntN(64), 10)
		got, gotErr := reading.ParseTime(text, nil)
		if want, wantErr := reading.ParseTime(text+".0", nil); !got.Equal(want) || (gotErr == nil) != (wantErr == nil) {
			t.Fatalf("%s: got %v, %v; want %v, %v", text, got, gotErr, want, wantErr)
		}
	}
}

func TestNumbers(t *testing.T) {
	for literal, want := range map[string]struct {
		number float64
		text   string
	}{
		"+1": {1, ""}, "-.5": {-0.5, ""}, "007": {7, ""}, "5.": {5, ""}, "1E+3": {1000, ""}, "0.1": {0.1, ""},
		"9007199254740992": {1 << 53, ""}, "9007199254740993": {1 << 53, "9007199254740993"},
		"1844674407370955162.0": {1844674407370955162, ""},
	} {
		v, ok := reading.ParseNumber("v", literal)
		if number, _, text := v.Stored(); !ok || !json.Valid([]byte(v.Text)) || number != want.number || text != want.text {
			t.Errorf("%s: got %q, stored as %v and %q", literal, v.Text, number, text)
		}
	}
	for _, literal := range []string{"", ".", "-", "1e", "0x10", "1_000", "1,5", "1 "} {
		if _, ok := reading.ParseNumber("v", literal); ok {
			t.Errorf("%q parsed as a number", literal)
		}
	}
	for _, f := range []float64{0, -1e-9, 1e21, math.MaxFloat64, math.Pi} {
		if got, _, text := reading.Float("v", f).Stored(); got != f || text != "" {
			t.Errorf("%v came back as %v and %q", f, got, text)
		}
	}
}

func TestShortDecimalsRoundAsStrconvDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		literal := strconv.FormatFloat(random.NormFloat64()*math.Pow10(random.IntN(12)), 'f', random.IntN(12), 64)
		want, _ := strconv.ParseFloat(literal, 64)
		if got, _, _ := (reading.Value{Text: literal}).Stored(); math.Float64bits(got) != math.Float64bits(want) {
			t.Fatalf("%s became %v", literal, got)
		}
	}
}

// Whatever is accepted must be written as valid JSON that reads back the same.
func FuzzDecode(f *testing.F) {
	f.Add(`{"device":"a","ts":1.5e9,"values":{"v":[1,{"w":"\u00e9"}],"n":NaN},"tags":{"t":true}}`)
	f.Add(`{"deviceId":7,"time":"2020-01-01 10:00","v":false}`)
	f.Fuzz(func(t *testing.T, input string) {
		first, err := read(input)
		if err != nil {
			return
		}
		record := first.AppendJSON(nil)
		second, err := read(string(record))
		if err != nil || !json.Valid(record) || first.Device != second.Device || !first.Time.Equal(second.Time) ||
			!slices.Equal(first.Values, second.Values) || !slices.Equal(first.Tags, second.Tags) {
			t.Fatalf("%s read back as %+v, %v", record, second, err)
		}
	})
}

// A decoder that knows one reading's shape must read and check any other as a new decoder does.
func FuzzKnownShapesChangeNothing(f *testing.F) {
	const known = `{"device":"a","ts":1.5e9,"values":{"v":[1,{"w":"x"}],"on":true,"n":null},"tags":{"t":true,"u":7}}`
	const numeric = `{"device":"a","ts":1.5e9,"values":{"v":[1],"on":true,"n":null},"tags":{"t":"x","u":7}}`
	f.Add(known, known)
	f.Add(`{"device":"a","v":"1"}`, `{"device":"a","v":"nan"}`)
	f.Add(`{"device":"a","v":1,"v":1}`, `{"device":"a","v":1,"v":2}`)
	f.Add(`{"device":"a","v":"x","as_text":{"v":null}}`, `{"device":"a","v":"1","as_text":{"v":null}}`)
	f.Add(`{"device":"a","v":1,"w":"nan"}`, "{\"device\":\"a\",\"v\":1,\"w\":\"\xff\"}")
	for _, change := range [][2]string{
		{`"a"`, `"b"`}, {`"a"`, `""`}, {`"a"`, `"a\"b"`}, {`"x"`, "\"\n\""}, {"1.5e9", "1.5e"}, {"1.5e9", "1e99"}, {"[1", "[01"}, {"[1", "[-0.5E+3"},
		{"[1", "[1e999"}, {"[1", "[" + strings.Repeat("9", 400)}, {`"x"`, `"nan"`}, {`"x"`, "\"\xff\""},
		{"[1", "[1."}, {"[1", "[NaN"}, {"[1", "[false"}, {"true", "false"}, {"true", "truer"}, {"null", "2"}, {"7}}", "7}} x"}, {"7}}", "7}"},
	} {
		f.Add(known, strings.Replace(known, change[0], change[1], 1))
		f.Add(numeric, strings.Replace(numeric, change[0], change[1], 1))
	}
	f.Add(`{"time":1600000000,"device_id":"a","v":1}`, `{"time":1700000000,"device_id":"b","v":2}`)
	f.Fuzz(func(t *testing.T, known, input string) {
		var (
			warm, cold reading.Decoder
			got, want  reading.Reading
		)
		for range 40 {
			_ = warm.DecodeChecked([]byte(known), &got, now, now)
		}
		gotErr, wantErr := warm.DecodeChecked([]byte(input), &got, now, now), cold.Decode([]byte(input), &want)
		if wantErr == nil {
			wantErr = cold.Rules.Check(&want, now)
		}
		if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || wantErr == nil && fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got %v, %v; want %v, %v", got, gotErr, want, wantErr)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	record := []byte(`{"device":"sensor-012345","ts":1798851600123000000,"values":{"temperature":21.53,"humidity":48.1,"pressure":1013.2,"battery":87}}`)
	var (
		decoder reading.Decoder
		r       reading.Reading
	)
	b.ReportAllocs()
	for b.Loop() {
		if decoder.DecodeChecked(record, &r, now, now) != nil {
			b.Fatal("refused")
		}
	}
}

func BenchmarkAppendRecord(b *testing.B) {
	r := reading.Reading{Device: "pump-1042", Time: time.Unix(1798851600, 0), Values: []reading.Value{reading.Int("temperature", 21), reading.Int("humidity", 40), reading.Int("pressure", 3), reading.Int("rpm", 1450)}}
	var record []byte
	for b.Loop() {
		record, _ = r.AppendRecord(record[:0], 0)
	}
}
