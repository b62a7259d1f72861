package parse

import "testing"

func TestExportsOfOtherPrograms(t *testing.T) {
	const ten = "a 2024-03-14T10:00:00 v=1"
	hourly, err := ParseTimeFormat("%Y%m%d%H")
	if err != nil {
		t.Fatal(err)
	}
	check(t, []fileCase{
		{name: "ctime", text: "device,time,v\na,Thu Mar 14 10:00:00 2024,1\n", want: ten},
		{name: "date(1)", text: "device,time,v\na,Mon Mar  4 10:00:00 PM UTC 2024,1\n", want: "a 2024-03-04T22:00:00 v=1"},
		{name: "Java", text: "device,time,v\na,2024-03-14T11:00+01:00[Europe/Berlin],1\n", want: ten},
		{name: "a time of day with a spreadsheet's first day", text: "device,date,time,v\na,2024-03-14,1899-12-30 10:00:00,1\n", want: ten},
		{name: "date and hour as one number", text: "STATIONS_ID;MESS_DATUM;v\na;2024031410;1\n", want: "stop …--time-format %Y%m%d%H"},
		{name: "the same with the flag", text: "STATIONS_ID;MESS_DATUM;v\na;2024031410;1\n", want: ten, options: Options{TimeFormat: hourly}},
		{name: "an epoch that spells a date", text: "device,time,v\na,1710031410,1\n", want: "a 2024-03-10T00:43:30 v=1"},
		{name: "an id for each row beside the feed's", text: "id,v,feed_id,created_at\n0F1A,1,a,2024-03-14 10:00:00 UTC\n", want: `a 2024-03-14T10:00:00 id="0F1A" v=1`},
		{
			name: "InfluxDB 1 export", want: "a 2024-03-14T10:00:00 m.v=1",
			text: "# DDL\nCREATE DATABASE plant WITH NAME autogen\n# DML\nm,host=a v=1 1710410400000000000\n",
		},
		{
			name: "a log after a power cut", want: ten + "\n" + ten,
			text: `{"device":"a","ts":1710410400,"v":1}` + "\n\x00\x00\x00" + `{"device":"a","ts":1710410400,"v":1}`,
		},
	})
}
