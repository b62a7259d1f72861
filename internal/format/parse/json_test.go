package parse

import (
	"testing"

	"github.com/saltline/saltline/internal/format/mapping"
)

func jsonCases() []fileCase {
	const (
		a = `{"device":"a","time":"2024-03-14T10:00:00Z","temp":21.5}`
		b = `{"device":"b","ts":1710507600,"temp":22}`
		n = `{"node":"a","when":"2024-03-14 10:00","temp":21.5}`
	)
	const first = "a 2024-03-14T10:00:00 temp=21.5"
	set, err := mapping.NewSet([]mapping.Config{{Name: "hub", Device: "{hub}", Each: "samples"}})
	if err != nil {
		panic(err)
	}
	hub, err := set.Named("hub")
	if err != nil {
		panic(err)
	}
	return []fileCase{
		{name: "lines", text: "// export\n" + a + ",\r\n\n" + b, want: twoRows},
		{name: "array", text: "[" + a + "," + b + "]", want: twoRows},
		{name: "arrays of arrays", text: "[[" + a + "],\n[" + b + "]]", want: twoRows},
		{name: "indented", text: "[\n {\n  \"device\": \"a\",\n  \"ts\": 1710410400,\n  \"values\": {\n   \"temp\": 21.5\n  }\n }\n]", want: first},
		{name: "broken lines", text: a + "\n{\"device\":\"c\",\"te\n{\"device\":\"c\",\noops\n" + b, want: first + "\n!2 …\n!3 …\n!4 …\nb 2024-03-15T13:00:00 temp=22"},
		{name: "stray element", text: "[" + n + ",null," + n + "]", want: first + "\n!1 not a JSON object\n" + first},
		{name: "cut off", text: "[" + a + ",", want: first + "\n!1 …cut off"},
		{name: "row with no time", text: a + "\n" + `{"device":"a","temp":1}`, want: first + "\n!2 the row has no time"},
		{name: "no time", text: `{"device":"a","temp":1}`, want: "stop …--arrival-time…"},
		{name: "empty", text: "[]\n", want: "stop the file has no rows"},
		{name: "no objects", text: "[[1710410400,1]]", options: Options{Format: JSON}, want: "stop the file has no records…"},
		{name: "other names", text: n, want: first},
		{name: "failed sensor", text: `{"node":"a","ts":1710410400,"temp":21.5,"a":NaN,"b":null}`, want: first},
		{name: "order open", text: `{"device":"a","time":"01/02/2024","n":1}`, want: "stop line 1…--time-format dmy or mdy"},
		{name: "device given", text: a, options: Options{Device: "x"}, want: "x 2024-03-14T10:00:00 temp=21.5 #device=a"},
		{name: "typed text", text: `{"device":"a","ts":1710410400,"values":{"fw":"1.10","v":"2.50"},"as_text":{"fw":null}}`, want: `a 2024-03-14T10:00:00 fw="1.10" v=2.50`},
		{name: "long", text: `{"device":"a","ts":1710410400,"metric":"temp","value":21.5}`, want: first},
		{
			name: "rtl_433", text: `{"time":"2024-03-14 10:00:00","model":"TH","id":7,"channel":2,"t":1}` + "\n" + `{"time":"2024-03-14 10:00:00","model":"Rain","id":7,"mm":2}`,
			want: "TH-2-7 2024-03-14T10:00:00 t=1\nRain-7 2024-03-14T10:00:00 mm=2",
		},
		{
			name: "Telegraf", text: `{"metrics":[{"fields":{"t":1},"name":"board","tags":{"host":"a","slot":"1"},"timestamp":1710410400}]}`,
			want: `a 2024-03-14T10:00:00 board.t=1 #slot=1`,
		},
		{
			name: "ThingSpeak", options: Options{Device: "a"}, want: first,
			text: `{"channel":{"id":9,"created_at":"2020-01-01T00:00:00Z"},"feeds":[{"created_at":"2024-03-14T10:00:00Z","temp":"21.5"}]}`,
		},
		{
			name: "a list within a record", want: "a 2024-03-14T10:00:00 up.radio.rx.0.timestamp=1200345000",
			text: `{"up":{"device_id":"a","received_at":"2024-03-14T10:00:00Z","radio":{"rx":[{"timestamp":1200345000}]}}}`,
		},
		{name: "a second list", text: `{"north":[` + a + `],"south":[` + b + `]}`, want: first + "\n!1 the list \"south\" was not read…"},
		{name: "mapping", text: `{"hub":"a","samples":[{"ts":1710410400,"temp":21.5},{"temp":1}]}`, options: Options{Mapping: &hub}, want: first + "\n!1 the row has no time"},
	}
}

func lineCases() []fileCase {
	const line = "m,host=a,slot=1 t=1.5 1710410400000000\n"
	const want = "a 2024-03-14T10:00:00 m.t=1.5 #slot=1"
	return []fileCase{
		{name: "lines", text: "# export\n" + line + "m,host=a t=\n" + line + "m,host=a t=1", want: want + "\n!3 …\n" + want + "\n!5 the row has no time"},
		{name: "another tag", text: line, options: Options{DeviceFields: []string{"slot"}}, want: "1 2024-03-14T10:00:00 m.t=1.5 #host=a"},
		{name: "no device", text: "m,probe=a t=1 1710410400\n", want: `stop no tag names the device…"probe"…`},
		{name: "no times", text: "m,host=a t=1\n", want: "stop …--arrival-time…"},
	}
}

func TestJSON(t *testing.T)         { check(t, jsonCases()) }
func TestLineProtocol(t *testing.T) { check(t, lineCases()) }

func TestFormatsOfTheGateway(t *testing.T) {
	const pack = `[{"bn":"a/","bt":1710410400,"n":"t","v":1},` + "\n" + `{"n":"t","t":60,"v":2}]` + "\n"
	check(t, expand([]fileCase{
		{name: "SenML", text: pack + pack, want: "a @1 t=1\na @2 t=2\na @1 t=1\na @2 t=2"},
		{name: "SenML in CBOR", text: "\x81\xa4\x21\x62a/\x22\x1a\x65\xf2\xca\xa0\x00\x61t\x02\x01", want: "a @1 t=1"},
		{name: "SenML and a field flag", text: pack, options: Options{TimeFields: []string{"t"}}, want: "stop this is senml…--format"},
		{
			name: "ThingsBoard", want: "a @1 t=1\nb @1 t=2",
			text: `{"a":[{"ts":1710410400000,"values":{"t":1}}],"b":[{"ts":1710410400000,"values":{"t":2}}]}`,
		},
		{name: "forms", text: "PASSKEY=k&dateutc=2024-03-14+10:00:00&t=1\nPASSKEY=k&t=2", options: Options{Device: "x"}, want: "x @1 t=1\n!2 the row has no time"},
		{name: "Shift JIS is not CBOR", text: "\x93\xfa\x8e\x9e,t\n@1,1\n", want: "stop …--encoding…"},
	}))
}
