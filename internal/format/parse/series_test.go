package parse

import (
	"fmt"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/format/textstream"
)

// expand writes out the times of the cases below.
func expand(cases []fileCase) []fileCase {
	times := strings.NewReplacer("@1", "2024-03-14T10:00:00", "@2", "2024-03-14T10:01:00", "@3", "2024-03-14T10:02:00")
	for i := range cases {
		cases[i].text, cases[i].want = times.Replace(cases[i].text), times.Replace(cases[i].want)
	}
	return cases
}

func seriesCases() []fileCase {
	x := Options{Device: "x"}
	const phases = "time,phase,v\n@1,1,230.5\n@1,2,231.5\n@2,1,230.1\n@2,2,231.1\n"
	const annotated = "#group,false,false,false,false,true,true,true,true\n#datatype,string,long,dateTime:RFC3339,%s,string,string,string,string\n" +
		",result,table,_time,_value,_field,_measurement,host,%s\n"
	return expand([]fileCase{
		{name: "labels name the value", text: "Line,Time,Value\nin,@1,1\nout,@1,2\n", options: x, want: "x @1 in=1\nx @1 out=2"},
		{name: "labels beside several values", text: "time,probe,t,rh\n@1,top,1,5\n@1,low,2,5\n", options: x, want: "x @1 t=1 rh=5 #probe=top\nx @1 t=2 rh=5 #probe=low"},
		{
			name: "two columns of labels", text: "time,way,rate,kWh,status\n@1,in,day,1,ok\n@1,in,night,2,late\n@1,out,day,3,ok\n@1,out,night,4,ok\n", options: x,
			want: "x @1 kWh=1 status=\"ok\" #way=in #rate=day\n…#way=in #rate=night\n…#way=out #rate=day\n…#way=out #rate=night",
		},
		{name: "labels in JSON", text: `{"device":"a","ts":"@1","leg":"L1","v":1}{"device":"a","ts":"@1","leg":"L2","v":2}`, want: "a @1 v=1 #leg=L1\na @1 v=2 #leg=L2"},
		{name: "numbers as labels", text: phases, options: x, want: `stop rows repeat a time…--tag-fields "phase"…`},
		{name: "the flag for them", text: phases, options: Options{Device: "x", TagFields: []string{"phase"}}, want: "x @1 v=230.5 #phase=1\n…#phase=2\n…#phase=1\n…#phase=2"},
		{name: "the flag against them", text: phases, options: Options{Device: "x", TagFields: []string{}}, want: "x @1 phase=1 v=230.5\n…\n…\n…"},
		{name: "a rare repeat", text: "time,pump,v\n@1,east,1\n@2,west,2\n@3,east,3\n@3,west,4\n", options: x, want: `stop rows repeat a time…"pump"…`},
		{name: "a fast logger", text: "time,mode,v\n@1,eco,1.5\n@1,eco,2.5\n@1,off,3.5\n", options: x, want: "x @1 mode=\"eco\" v=1.5\n…\n…"},
		{
			name: "quality as a number", text: "TagName,time,Value,Quality\nflow,@1,1,192\nheat,@1,2,0\n", options: x,
			want: "x @1 flow=1 flow.Quality=192\nx @1 heat=2 heat.Quality=0",
		},
		{
			name: "quality in words", text: "Tag,time,Value,Q\nflow,@1,1,Good\nflow,@2,2,Bad\n", options: x,
			want: "x @1 flow=1 flow.Q=\"Good\"\nx @2 flow=2 flow.Q=\"Bad\"",
		},
		{name: "device as in line protocol", text: fmt.Sprintf(annotated, "double", "sensor") + ",,0,@1Z,55,t,chip,a,core0\n", want: "a @1 chip.t=55 #sensor=core0"},
		{name: "a host's disk", text: fmt.Sprintf(annotated, "double", "device") + ",,0,@1Z,55,used,disk,a,sda1\n", want: "a @1 disk.used=55 #device=sda1"},
		{
			name: "a type for each table", want: "a @1 m.v=1.10 #k=1\na @1 m.fw=\"1.10\" #k=1",
			text: fmt.Sprintf(annotated, "double", "k") + ",,0,@1Z,1.10,v,m,a,1\n" + fmt.Sprintf(annotated, "string", "k") + ",,1,@1Z,1.10,fw,m,a,1\n",
		},
		{name: "InfluxDB 1 grouped", text: "name,tags,time,value,n\nflow,\"host=a,line=b\\ 1,spare=\",@1Z,1,2\n", want: "a @1 flow.value=1 flow.n=2 #line=b 1"},
		{name: "tags that are words", text: "device,time,tags,v\na,@1,red,1\n", want: `a @1 tags="red" v=1`},
		{
			name: "databases and retention policies", want: "a @1 m.v=1\na @1 m.v=2 #retention_policy=year\na @1 m.v=3 #database=lab",
			text: "# DDL\nCREATE DATABASE plant\nCREATE RETENTION POLICY year ON plant DURATION 0s REPLICATION 1\n# DML\n" +
				"# CONTEXT-DATABASE:plant\n# CONTEXT-RETENTION-POLICY:autogen\nm,host=a v=1 1710410400\n" +
				"# CONTEXT-DATABASE:plant\r\n# CONTEXT-RETENTION-POLICY:year\r\nm,host=a v=2 1710410400\n" +
				"# CONTEXT-DATABASE:lab\n# CONTEXT-RETENTION-POLICY:autogen\nm,host=a v=3 1710410400",
		},
		{
			name: "a list of names and values", want: "a @1 t=1.50 t.unit=\"C\" rh=40\na @2 rh=41 t=2",
			text: `{"device":"a","ts":"@1","data":[{"name":"t","value":"1.50","unit":"C"},{"name":"rh","value":40}]}` +
				`{"device":"a","ts":"@2","data":[{"value":41,"name":"rh"},{"name":"t","value":2}]}`,
		},
		{
			name: "names in the rows above", options: x, want: "x @1 Yield=1 Grid=2",
			text: "Plant 7\n\n,inv,inv\n,Yield,Grid\n,Counter,Analog\nYYYY-MM-DD hh:mm,[Wh],[Wh]\n@1,1,2\n",
		},
		{name: "merged cells above", text: ",In,,Out,\ntime,t,rh,t,rh\n@1,1,2,3,4\n", options: x, want: "x @1 In.t=1 In.rh=2 Out.t=3 Out.rh=4"},
		{name: "row names", text: "time,lux\n7,@1,120\n8,@2,130\n", options: x, want: "x @1 lux=120\nx @2 lux=130"},
		{name: "row names as R writes them", text: `"time" "lux"` + "\n" + `"1" "2024-03-14 10:00" 120` + "\n", options: x, want: "x @1 lux=120"},
		{name: "a label by its name", text: "time,phase,v\n@1,1,230\n@1,2,231\n", options: x, want: `stop …--tag-fields "phase"…`},
		{name: "every row misquoted", text: "time,v\n@1,\"1\"x\n", options: x, want: "stop line 2: a quote…"},
		{name: "times as row names", text: "lux,ppm\n@1,120,410\n", options: x, want: "x @1 lux=120 ppm=410"},
		{name: "named columns at spaces", text: "@1 oven 1.5\n", options: Options{Device: "x", Columns: []string{"time", "metric", "value"}}, want: "x @1 oven=1.5"},
		{name: "too few names", text: "2024-03-14 10:00 oven 1\n", options: Options{Device: "x", Columns: []string{"time", "metric", "value"}}, want: "stop --columns names 3…has 4…"},
	})
}

func TestSeries(t *testing.T) { check(t, seriesCases()) }

func TestWhatLiesBeyondTheSample(t *testing.T) {
	const rows = 3000
	var text strings.Builder
	text.WriteString("circuit,ts,load\n")
	for n := range 2 * rows {
		fmt.Fprintf(&text, "%s,%d,%d %s\n", []string{"east", "west"}[n/rows], 1710410400+n%rows, n, []string{"W", "kW"}[n/(2*rows-1)])
	}
	got := readAll(textstream.FromBytes([]byte(text.String())), Options{Device: "x"})
	if want := `x 2024-03-14T10:00:00 load="0 W" #circuit=east`; len(got) != 2*rows || got[0] != want {
		t.Errorf("%d rows, and the first is %s, want %s", len(got), got[0], want)
	}
}

func ownExportCases() []fileCase {
	const want = `-a @1 fw="1.10" #k= #q=1,"2"` + "\n" + `-a @1 t=-2.50` + "\n" + `-a @1 t=1e+21` + "\n" + `-a @1 n=9007199254740993` + "\n" +
		`-a @1 s="=n/a \r\n"` + "\n" + `-a @1 s="n/a"` + "\n" + `-a @1 s=""`
	element := func(metric, value, text, tags string) string {
		return fmt.Sprintf(`{"device":"-a","metric":%q,"ts":"@1Z","value":%s,"text":%q,"tags":{%s}},`+"\n", metric, value, text, tags)
	}
	return expand([]fileCase{
		{
			name: "CSV", want: want,
			text: "device,metric,ts,value,text,tags\n" + `'-a,fw,@1Z,,1.10,"{""k"":"""",""q"":""1,\""2\""""}"` + "\n'-a,t,@1Z,-2.5,'-2.50,\n'-a,t,@1Z,1e+21,,\n" +
				"'-a,n,@1Z,9007199254740992,9007199254740993,\n'-a,s,@1Z,,\"'=n/a \r\n\",\n'-a,s,@1Z,,n/a,\n'-a,s,@1Z,,,\n",
		},
		{
			name: "JSON", want: strings.Replace(want, `#k= #q=1,"2"`, `#q=1,"2" #k=`, 1),
			text: "[\n" + element("fw", "null", "1.10", `"k":"","q":"1,\"2\""`) + element("t", "-2.5", "-2.50", "") + element("t", "1e+21", "", "") +
				element("n", "9007199254740992", "9007199254740993", "") + element("s", "null", "=n/a \r\n", "") + element("s", "null", "n/a", "") + element("s", "null", "", "") + "]",
		},
		{name: "only text", text: element("fw", "null", "7", ""), want: `-a @1 fw="7"`},
		{name: "edited by half", text: "device,metric,ts,value,text,tags\na,t,@1Z,3,2.50,\n", want: "!2 …disagree…"},
		{name: "a record with a flag", text: `{"device":"a","ts":"@1","values":{"fw":"1.10"},"as_text":{"fw":null}}`, options: Options{Device: "x"}, want: `x @1 fw="1.10" #device=a`},
	})
}

func TestOwnExports(t *testing.T) { check(t, ownExportCases()) }

func TestSeveralTimes(t *testing.T) {
	x, local := Options{Device: "x"}, Options{Device: "x", Zone: berlin()}
	const split = "From (date);From (time);To (date);To (time);v\n14/03/2024;09:45;14/03/2024;10:00;1\n"
	check(t, expand([]fileCase{
		{name: "two periods", text: split, options: x, want: `stop …"From (date)", "To (date)"…--time-field`},
		{name: "the flag for them", text: split, options: Options{Device: "x", TimeFields: []string{"To (date)"}}, want: "x @1 …v=1"},
		{name: "a date that was meant", text: "day,sunrise,v\n2024-03-14,06:30,1\n", options: Options{Device: "x", TimeFields: []string{"day"}}, want: "x 2024-03-14T00:00:00 …"},
		{name: "a date beside two clocks", text: "date,start time,end time,v\n2024-03-14,10:00,10:15,1\n", options: Options{Device: "x", TimeFields: []string{"date"}}, want: `stop …--time-field "date,start time"…`},
		{name: "local and UTC", text: "DateTime,DateTimeUTC,v\n2024-03-14 02:00,@1,1\n", options: local, want: "x @1 …"},
		{name: "local and epoch", text: "local_time,epoch,v\n2024-03-14 11:00,1710410400,1\n", options: x, want: "x @1 …"},
		{name: "both split", text: "Date,Time,Date UTC,Time UTC,v\n2024-03-13,23:00,2024-03-14,10:00,1\n", options: x, want: "x @1 …"},
		{name: "hours from its arrival", text: "time,received_at,v\n14/03/2024 11:00,2024-03-14T10:00:03Z,1\n", options: x, want: "stop …--time-field"},
		{name: "seconds from its arrival", text: "time,received_at,v\n@1,2024-03-14T10:00:03Z,1\n", options: x, want: "x @1 …"},
		{name: "a column of offsets", text: "time,UTC offset,v\n2024-03-14 00:00:00,-10:00,1\n2024-03-14 00:00:00,,1\n", options: x, want: "x @1 v=1\n!3 …no offset…"},
		{name: "a column of zones", text: "time,timezone,v\n@1,Europe/Berlin,1\n", options: x, want: "stop …--timezone…"},
		{name: "a period", text: "Usage period,v\n@1 to @2,1\n14.03.2024 10:01 - 10:02,2\n@3Z/@3Z,3\n", options: Options{Device: "x", TimeFormat: timeFormat("dmy")}, want: "x @1 v=1\nx @2 v=2\nx @3 v=3"},
		{name: "a period of the day", text: "Date,Period,v\n2024-03-14,10:00-10:15,1\n", options: x, want: "x @1 v=1"},
		{name: "times as columns", text: "entity_id,unit,@1Z,@2Z\na,kWh,1,2\n", want: "stop line 1: the times are columns…"},
		{name: "hours as columns", text: "Date,00:00,00:30\n2024-03-14,1,2\n", options: x, want: "stop line 1: the times are columns…"},
		{
			name: "repeated hour, sorted by local time", options: local, text: "time,v\n2024-10-27 02:00,1\n2024-10-27 02:00,1\n2024-10-27 02:15,1\n2024-10-27 02:15,1\n",
			want: "x 2024-10-27T00:00:00 v=1\nx 2024-10-27T01:00:00 v=1\nx 2024-10-27T00:15:00 v=1\nx 2024-10-27T01:15:00 v=1",
		},
		{
			name: "repeated hour, with copies", options: local, text: "time,v\n2024-10-27 01:50,1\n2024-10-27 01:50,1\n2024-10-27 02:00,1\n2024-10-27 02:00,1\n",
			want: "…\n…\nx 2024-10-27T00:00:00 v=1\nx 2024-10-27T00:00:00 v=1",
		},
	}))
}

func TestUnitsAndSigns(t *testing.T) {
	x := Options{Device: "x"}
	check(t, expand([]fileCase{
		{name: "units", text: "time;t;rh;p\n@1;61,5 °C;40%;950 W\n@2;-2 °C;41%;1,05 kW\n", options: x, want: "x @1 t=61.5 rh=40 p=\"950 W\"\nx @2 t=-2 rh=41 p=\"1,05 kW\""},
		{name: "no units", text: "time,gate,floor\n@1,12A,3rd\n", options: x, want: `x @1 gate="12A" floor="3rd"`},
		{name: "signs", text: "time,a,b\n@1,(3.5),(x)\n@2,3.5-,(1)\n@3,1,y\n", options: x, want: "x @1 a=-3.5 b=\"(x)\"\nx @2 a=-3.5 b=\"(1)\"\nx @3 a=1 b=\"y\""},
	}))
}

func TestOtherFormatsAreNamed(t *testing.T) {
	var cases []fileCase
	for start, name := range map[string]string{
		"PK\x03\x04\x14\x00\xff[Content_Types].xml": "xlsx", "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "xls)", "PAR1\x15\x04": "Parquet",
		"\x28\xb5\x2f\xfd\x04": "zstd", "\xfd7zXZ\x00": "xz", "7z\xbc\xaf\x27\x1c": "7z", "\x89HDF\r\n\x1a\n": "HDF5", "<?xml version": "XML",
		`1710410400,{"e":[{"n":"t","v":1}]}`: "mix two formats", `plant/a {"t":1}`: "mix two formats",
	} {
		cases = append(cases, fileCase{name: name, text: start, want: "stop …" + name + "…"})
	}
	check(t, cases)
}
