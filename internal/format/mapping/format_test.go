package mapping

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/saltline/saltline/reading"
)

const (
	unnamed = "/v1/readings"
	named   = "devices/hub/readings"
	at      = "2026-05-06T07:08:09Z"
)

// asCBOR encodes a pack with another library, in the shortest floats that hold its numbers.
func asCBOR(t testing.TB, pack string) string {
	t.Helper()
	labels := map[string]int{"bver": -1, "bn": -2, "bt": -3, "bu": -4, "bv": -5, "bs": -6, "n": 0, "u": 1, "v": 2, "vs": 3, "vb": 4, "s": 5, "t": 6, "ut": 7, "vd": 8}
	var records []map[string]any
	if err := json.Unmarshal([]byte(pack), &records); err != nil {
		t.Fatal(err)
	}
	numbered := make([]map[any]any, len(records))
	for i, record := range records {
		numbered[i] = map[any]any{}
		for label, value := range record {
			if number, known := labels[label]; known {
				numbered[i][number] = value
			} else {
				numbered[i][label] = value
			}
		}
	}
	return encodeCBOR(t, cbor.CoreDetEncOptions(), numbered)
}

func encodeCBOR(t testing.TB, options cbor.EncOptions, pack []map[any]any) string {
	t.Helper()
	mode, _ := options.EncMode()
	encoded, err := mode.Marshal(pack)
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func TestSenMLInJSONAndCBOR(t *testing.T) {
	cases := []messageCase{
		{unnamed, `[{"bn":"urn:dev:ow:77:","bt":1778051289,"n":"c","u":"Cel","v":20.5},{"n":"rh","u":"%RH","v":41},{"n":"c","u":"Cel","t":1.5,"v":-3}]`,
			"urn:dev:ow:77 " + at + " c=20.5 #unit=Cel; urn:dev:ow:77 " + at + " rh=41 #unit=%RH; urn:dev:ow:77 2026-05-06T07:08:10.5Z c=-3 #unit=Cel"},
		{unnamed, `[{"bn":"a/","n":"fw","vs":"1.10"},{"n":"on","vb":true},{"n":"key","vd":"AQI"},{"n":"on","vb":false},{"bn":"b/","n":"w","v":1,"s":2}]`,
			"a fw='1.10' on=true key='AQI'; a on=false; b w=1 w.sum=2"},
		{unnamed, `[{"bn":"a","bu":"W","bv":100,"bs":1000},{"n":"p","v":1,"s":2,"ext":7},{"u":"lat","v":-40}]`, "a p=101 p.sum=1002 #unit=W; a value=60 #unit=lat"},
		{unnamed, `[{"n":"urn:dev:ow:77:c","v":1},{"n":"urn:dev:ow:78","v":2}]`, "urn:dev:ow:77 c=1; urn:dev:ow:78 value=2"},
		{named, `[{"n":"c","t":-60,"v":1},{"n":"c","v":2}]`, "hub 2026-05-06T11:59:00Z c=1; hub c=2"},
		{named, `[{"bn":"a:","n":"c","v":1},{"bn":"b:","n":"c","v":2}]`, "hub c=1 #bn=a; hub c=2 #bn=b"},
		{named, `[{"bn":"/3303/0/","n":"5700","v":1}]`, "hub /3303/0/5700=1"},
		{unnamed, `[{"bn":"a","n":"x"},{"n":"y","v":1,"vs":"1"},{"n":"z","v":1,"must_":1},{"n":"ok","v":1}]`,
			`line 1: SenML: record "x" has no value; line 1: SenML: a record must have one value, which is a number, a string or a boolean; ` +
				`line 1: SenML: field "must_" must be understood, and is not; a ok=1`},
		{unnamed, `[{"bn":"a","bt":1778051289000000,"n":"c","v":1}]`, "line 1: SenML: time 1.778051289e+15 is not in seconds"},
	}
	set := newSet(t)
	checkMessages(t, set, cases)
	for i := range cases {
		cases[i].body = asCBOR(t, cases[i].body)
	}
	checkMessages(t, set, cases)

	whole := asCBOR(t, `[{"bn":"a","n":"c","v":1},{"n":"c","v":2.5}]`)
	checkMessages(t, set, []messageCase{
		{unnamed, encodeCBOR(t, cbor.EncOptions{}, []map[any]any{
			{-2: "a", 0: "single", 2: float32(20.1)}, {0: "big", 2: uint64(math.MaxUint64)}, {0: "low", 2: -7}, {0: "data", 8: []byte{1, 2}},
			{0: "exact", 2: cbor.Tag{Number: 4, Content: []int{-2, 27315}}}, {0: "failed", 2: math.NaN()},
		}), "a single=20.1 big=18446744073709551615 low=-7 data='AQI' exact=27315e-2 failed=NaN"},
		{unnamed, "\xd9\xd9\xf7\x9f\xbf\x21\x61a\x00\x61c\x02\x01\xff\xff", "a c=1"}, // Tagged, and of indefinite lengths.
		{unnamed, whole[:len(whole)-1], "a c=1; line 1: SenML: " + errCBORShort.Error()},
		{unnamed, whole + "x", "a c=1; a c=2.5; line 1: SenML: " + errCBORShape.Error()},
		{unnamed, `[{"bn":"a","n":"c","v":1},`, "a c=1; line 1: SenML: " + errOpenArray.Error()},
		{unnamed, `[{"bn":"a","n":"c","v":NaN},{"n":"d","v":1}]`, "a c=NaN d=1"},
		{unnamed, "[{\"bn\":\"a\",\"n\":\"c\",\"v\":1},\n{\"bn\":7,\"n\":\"c\",\"v\":2},\n{\"n\":\"c\",\"v\":3}]\n[{\"bn\":\"b\",\"n\":\"c\",\"v\":4}]",
			"a c=1; line 2: SenML: bn must be a string of at most 1024 bytes (limits.max_name_bytes); line 3: SenML: " + errAfterBroken.Error() + "; b c=4"},
	})
}

func TestFormatsAreRecognised(t *testing.T) {
	checkMessages(t, newSet(t, Config{Topic: list("lines"), Format: "line", TimeFormat: "s", Exclude: list("m.noise")}), []messageCase{
		{unnamed, "# note\nboiler\\ 2,host=h,loop=1 c=71.5 1778051289", "h " + at + " boiler 2.c=71.5 #loop=1"},
		{named, "disk,device=vda,host=h used=1", "hub disk.used=1 #device=vda #host=h"},
		{"lines", "m,host=h v=1,noise=2 1778051289", "h " + at + " m.v=1"},

		{unnamed, "PASSKEY=0A1B&model=WS+2900&dateutc=2026-05-06+07%3A08%3A09&tempf=040.5&uv=&serial=007\r\n",
			"station-444cd4e530 " + at + " model='WS 2900' tempf=40.5 serial='007' skipped:1"},
		{unnamed, "ID=KROOF1&PASSWORD=hush&dateutc=now&tempf=-4", "KROOF1 tempf=-4"},
		{named, "passkey=0A1B&dateutc=2026-05-06 07:08:09&humidity=88", "hub " + at + " humidity=88"},
		{unnamed, "device=a&v=1\ndevice=a&rh=88%\ndevice=a&v", `a v=1; line 2: field "rh" has a % that two hex digits do not follow: write it as %25; line 3: ` + errNoValue.Error()},

		{unnamed, `{"Fan 1": [{"ts":1778051289000,"values":{"c":1}}],"Fan 2":[{"values":{"c":2},"ts":1778051289000}]}`, "Fan 1 " + at + " c=1; Fan 2 " + at + " c=2"},
		{named, `{"Fan 1":[{"ts":1778051289000,"values":{"c":1}}]}`, "hub " + at + " c=1 #device=Fan 1"},

		{unnamed, `{"Fan 1":[{"ts":1778051289000,"values":{"c":1}}]` + strings.Repeat(`,"idle":[{"ts":1778051289000,"values":{}}]`, 2000) + `}`,
			"Fan 1 " + at + " c=1" + strings.Repeat("; idle "+at, 2000)},

		// These only look a little like another format.
		{unnamed, `{"log":[{"ts":1,"values":2}],"device":"a"}`, "a log.0.ts=1 log.0.values=2"},
		{named, `[{"n":3,"v":1}]`, "hub n=3 v=1"},
		{unnamed, `[{"n":"x","v":1,"device":"a"}]`, "a n='x' v=1"},
	})
}

// split reads a body, and takes every reading with a value named bad for one that was refused.
func split(route Route, body string) (stored int, letter string) {
	rd, left := Reader{DeviceTags: list("host")}, Leftover{}
	for r, err := range rd.Read(route, []byte(body)) {
		if err != nil || slices.ContainsFunc(r.Values, func(v reading.Value) bool { return strings.HasSuffix(v.Name, "bad") }) {
			left.Add(&rd)
			_, _ = rd.Line(), rd.DeviceOfError()
		} else {
			stored++
		}
	}
	return stored, string(left.Payload([]byte(body), stored > 0))
}

func TestALetterGivesExactlyTheReadingsThatWereNotStored(t *testing.T) {
	const pack = `[{"bn":"a","bt":1778051289,"bu":"W","bv":10,"n":"ok","v":1},{"n":"bad","t":1,"v":2},{"bn":"b","n":"ok","v":3},{"n":"bad","t":2,"u":"V","v":4}]`
	route, _ := newSet(t).Path(unnamed)
	for _, body := range []string{
		pack, asCBOR(t, pack),
		"m,host=a ok=1\nm,host=a bad=\"two\nlines\"\nm,host=b bad=1",
		`{"a":[{"ts":1778051289,"values":{"ok":1}},{"bad":1},{"bad":2}],"b \"2\"":[{"ts":1778051289,"values":{"bad":1}}]}`,
		"ID=a&ok=1\nPASSKEY=hush&bad=1\nID=b&PASSWORD=hush&bad=2",
	} {
		want := slices.DeleteFunc(show(route, body), func(line string) bool { return !strings.Contains(line, "bad=") })
		_, letter := split(route, body)
		if got := show(route, letter); !slices.Equal(got, want) || len(want) < 2 || strings.Contains(letter, "hush") {
			t.Errorf("%q\nleft %s\n got %q\nwant %q", body, letter, got, want)
		}
	}
	if _, letter := split(route, "PASSKEY=hush&bad=1"); strings.Contains(letter, "hush") {
		t.Errorf("the letter holds the pass key: %s", letter)
	}
}

// FuzzFormats checks that every parser ends, and that a dead letter stays in proportion to its message.
func FuzzFormats(f *testing.F) {
	const pack = `[{"bn":"a","bt":1778051289,"n":"ok","v":1.5},{"n":"bad","t":1,"vs":"x"}]`
	for _, seed := range []string{pack, asCBOR(f, pack), `{"a":[{"ts":1,"values":{"bad":1}},7],"":1}`, "ID=a&bad=%41&PASSKEY=1", "m,host=a bad=1"} {
		f.Add(seed)
	}
	all := routes(f)[:1]
	for _, format := range formats {
		route, _ := newSet(f, Config{Name: "forced", Format: format.name}).Named("forced")
		all = append(all, route)
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, route := range all {
			if _, letter := split(route, body); len(letter) > 64*len(body)+64 {
				t.Errorf("%d bytes left a letter of %d", len(body), len(letter))
			}
		}
	})
}
