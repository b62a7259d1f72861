package parse

import (
	"testing"

	"github.com/saltline/saltline/internal/support/notation"
)

const twoRows = "a 2024-03-14T10:00:00 temp=21.5\nb 2024-03-15T13:00:00 temp=22"

func csvCases() []fileCase {
	const body = "a,2024-03-14 10:00,21.5\nb,2024-03-15 13:00,22\n"
	named := Options{Device: "x"}
	return []fileCase{
		{name: "clean", text: "device,time,temp\n" + body, want: twoRows},
		{name: "header case", text: "Device ID ,TIMESTAMP,temp\n" + body, want: twoRows},
		{name: "sep line", text: "sep=;\ndevice;time;temp\na;2024-03-14 10:00;21,5\nb;2024-03-15 13:00;22\n", want: twoRows},
		{name: "export details", text: "Boiler room\nExported,2024-04-01 09:00\nTime zone,UTC\n\ndevice,time,temp\n" + body, want: twoRows},
		{name: "group and unit rows", text: "Source,,Climate\ndevice,time,temp\n,UTC,°C\n" + body + ",,\n,,\n", want: twoRows},
		{name: "commented header", text: "# logger 7\n# device,time,temp\n" + body + "# end\n", want: twoRows},
		{name: "row numbers", text: ",device,time,temp\n0,a,2024-03-14 10:00,21.5\n1,b,2024-03-15 13:00,22\n", want: twoRows},
		{name: "unknown name for time", text: "Rapport\nnode;mesuré le;temp\na;14/03/2024 10:00;21,5\nb;15/03/2024 13:00;22\n", want: twoRows},
		{name: "joined files", text: "device,time,temp\na,2024-03-14 10:00,21.5\ndevice,time,temp\ntemp,device,time\n22,b,2024-03-15 13:00\n", want: twoRows},
		{name: "named columns", text: body, options: Options{Columns: []string{"device", "time", "temp"}}, want: twoRows},
		{name: "no header", text: body, want: "stop line 1 holds data…--columns…"},
		{name: "only a header", text: "device,time,temp\n", want: "stop the file has no rows"},
		{name: "not UTF-8", text: "device,time,\xb0C\n" + body, want: "stop …--encoding…"},
		{name: "workbook", text: "PK\x03\x04...", want: "stop …save the sheet as CSV"},
		{name: "no device", text: "time,temp\n2024-03-14,1\n", want: "stop …--device NAME…"},
		{name: "id is a row number", text: "id,time,temp\n1,2024-03-14,1\n2,2024-03-15,1\n", want: "stop …--device NAME…"},
		{name: "unknown field", text: "device,time,temp\n" + body, options: Options{DeviceFields: []string{"probe"}}, want: `stop --device-field: there is no column "probe"…`},
		{name: "ids keep their spelling", text: "id,time,n\n007,2024-03-14,1\n007,2024-03-15,1\n", want: "007 2024-03-14T00:00:00 n=1\n007 2024-03-15T00:00:00 n=1"},
		{name: "series stay apart", text: "device,time,room,temp\na,2024-03-14,hall,1\n", options: named, want: "x 2024-03-14T00:00:00 temp=1 #device=a #room=hall"},
		{name: "same name twice", text: "time,temp,temp\n2024-03-14,1,2\n", options: named, want: "x 2024-03-14T00:00:00 temp=1 temp_2=2"},
		{
			name: "bad rows", text: "device,time,temp\na,2026-13-45,1\n,2024-03-14,1\na,\"2024-03-14,1\n" + body + "Total,,43.5\nb,2024-03-15 1",
			want: "!2 …is not a time\n!3 …no device…\n!4 …quote…\n" + twoRows + "\n!7 the row has no time\n!8 …cut off",
		},
		{name: "wide row", text: "device,time,temp\na,2024-03-14 10:00,21,5\n", want: "stop line 2: the row is wider than the header…--extra-cells…"},
		{name: "wide row rejected", text: "device,time,temp\nc,2024-03-14,1,5\n" + body, options: Options{ExtraCells: ExtraReject}, want: "!2 …wider…\n" + twoRows},
		{name: "wide row cut", text: "time,n,\n2024-03-14,1,ok\n", options: Options{Device: "x", ExtraCells: ExtraDrop}, want: "x 2024-03-14T00:00:00 n=1"},
		{name: "surplus separators", text: "Date;Time;T;;,,,\n14/03/2004;18.00.00;13,6;;,\n", options: named, want: "x 2004-03-14T18:00:00 T=13.6"},
		{
			name: "long", text: "time,device,metric,value,unit\n2024-03-14,a,temp,21.5,C\n2024-03-14,a,door,open,\n2024-03-14,a,,1,\n",
			want: "a 2024-03-14T00:00:00 temp=21.5 #unit=C\na 2024-03-14T00:00:00 door=\"open\"\n!4 …no metric…",
		},
		{
			name: "Home Assistant", text: "entity_id,state,last_changed\nswitch.fan,on,2025-01-05T10:00:00.250Z\nswitch.fan,unavailable,2025-01-05T11:00:00.000Z\n",
			want: "switch.fan 2025-01-05T10:00:00.25 state=\"on\"\nswitch.fan 2025-01-05T11:00:00",
		},
		{
			name: "ThingSpeak", text: "created_at,entry_id,field1,field2\n2024-03-14 10:00:00 UTC,8,1.5,\n2024-03-14 10:01:00 UTC,9,,2\n", options: named,
			want: "x 2024-03-14T10:00:00 field1=1.5\nx 2024-03-14T10:01:00 field2=2",
		},
		{
			name: "TOA5", options: named, want: "x 2024-03-14T10:00:00 BattV=12.61\nx 2024-03-15T00:00:00 BattV=12.6 AirT=3",
			text: `"TOA5","Mast","CR1000","4411","Std.32","CPU:met.CR1","7310","Hourly"` + "\n" + `"TIMESTAMP","RECORD","BattV","AirT"` + "\n" +
				`"TS","RN","Volts","Deg C"` + "\n" + `"","","Min","Avg"` + "\n" + `"2024-03-14 10:00:00",0,12.61,"NAN"` + "\n" + `"2024-03-14 24:00:00",1,12.6,3` + "\n",
		},
		{
			name: "HOBO", options: named, want: "x 2024-03-14T18:00:00 Temp, °F=61.034\nx 2024-03-15T05:30:00 Stopped=\"Logged\"",
			text: "\"Plot Title: shed\"\n\"#\",\"Date Time, GMT-05:00\",\"Temp, °F\",\"Stopped\"\n1,03/14/24 01:00:00 PM,61.034\n2,03/15/24 12:30:00 AM,,Logged\n",
		},
		{
			name: "InfluxDB annotated", want: "a 2024-03-14T10:00:00 cpu.idle=97.5 #core=0\nb 2024-03-14T10:00:00 disk.mode=\"rw\"",
			text: "#group,false,false,true,true,false,false,true,true,true,true\n" +
				"#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string,string\n#default,_result,,,,,,,,,\n" +
				",result,table,_start,_stop,_time,_value,_field,_measurement,core,host\n" +
				",,0,2024-03-01T00:00:00Z,2024-04-01T00:00:00Z,2024-03-14T10:00:00Z,97.5,idle,cpu,0,a\n\n" +
				"#datatype,string,long,dateTime:RFC3339,string,string,string,string\n,result,table,_time,_value,_field,_measurement,host\n" +
				",,1,2024-03-14T10:00:00Z,rw,mode,disk,b\n",
		},
		{
			name: "InfluxDB pivoted", want: "a 2024-03-14T10:00:00 cpu.idle=97.5 #core=0",
			text: "#group,false,false,false,true,true,true,false\n,result,table,_time,_measurement,host,core,idle\n,_result,0,2024-03-14T10:00:00Z,cpu,a,0,97.5\n",
		},
		{
			name: "InfluxDB for import", want: "a 2024-03-14T10:00:00 cpu.idle=97.5 #core=0",
			text: "#datatype measurement,tag,tag,double,dateTime:RFC3339\nm,host,core,idle,time\ncpu,a,0,97.5,2024-03-14T10:00:00Z\n",
		},
		{name: "spaces", text: "device  date time temp\na 2024-03-14 10:00   21.5\nb 2024-03-15 13:00   22\n", want: twoRows},
		{
			name: "serial number once", text: "Time,n,Serial Number\n2024-03-14,1,0042\n2024-03-14,2\n2024-03-14,3\n",
			want: "0042 2024-03-14T00:00:00 n=1\n0042 2024-03-14T00:00:00 n=2\n0042 2024-03-14T00:00:00 n=3",
		},
	}
}

func timeCases() []fileCase {
	x := Options{Device: "x"}
	in := func(format string) Options { return Options{Device: "x", TimeFormat: timeFormat(format)} }
	local := Options{Device: "x", Zone: berlin()}
	const ten = "x 2024-03-14T10:00:00 n=1"
	return []fileCase{
		{name: "no time", text: "temp,n\n1,2\n", options: x, want: "stop no column holds the time…--time-field…--arrival-time…"},
		{name: "time of arrival", text: "temp\n1\n", options: Options{Device: "x", ArrivalTime: true}, want: "x 0001-01-01T00:00:00 temp=1"},
		{name: "arrival only if need be", text: "time,n\n2024-03-14 10:00,1\n,1\n", options: Options{Device: "x", ArrivalTime: true}, want: ten + "\nx 0001-01-01T00:00:00 n=1"},
		{name: "only a time of day", text: "time,n\n10:00:00,1\n", options: x, want: "stop …has no date…"},
		{name: "uptime", text: "time,n\n1500,1\n", options: x, want: "stop …has no date…"},
		{name: "two candidates", text: "start_time,end_time,n\n2024-03-14 10:00,2024-03-14 11:00,1\n", options: x, want: "stop …choose with --time-field"},
		{name: "epochs", text: "ts,n\n1710410400,1\n1710410400000,1\n1.7104104E9,1\n", options: x, want: ten + "\n" + ten + "\n" + ten},
		{name: "split", text: "Time,n,Date\n10:00 AM,1,14 Mar 2024\n,1,14 Mar 2024\n", options: x, want: ten + "\n!3 the row has no time"},
		{name: "split with a midnight", text: "Date,Time,n\n2024-03-14 00:00:00,10:00,1\n", options: x, want: ten},
		{name: "in parts", text: "year,month,day,hour,n\n2024,3,14,10,1\n", options: x, want: ten},
		{name: "compact", text: "datetime,n\n20240314100000,1\n", options: x, want: ten},
		{name: "order open", text: "time,n\n01/02/2024,1\n02/02/2024,1\n", options: x, want: `stop line 2: the date "01/02/2024"…--time-format dmy or mdy`},
		{name: "order given", text: "time,n\n01/02/2024,1\n13/02/2024,1\n", options: in("MM/DD/YYYY"), want: "x 2024-01-02T00:00:00 n=1\n!3 …order mdy"},
		{name: "order immaterial", text: "time,n\n02/02/2024,1\n", options: x, want: "x 2024-02-02T00:00:00 n=1"},
		{name: "orders conflict", text: "time,n\n13/02/2024,1\n01/02/2024,1\n02/13/2024,1\n", options: x, want: "stop line 2…lines 2 and 4…--time-format…"},
		{name: "short year open", text: "time,n\n14/03/24 10:00,1\n", options: x, want: "stop …dmy or ymd"},
		{name: "short year last", text: "time,n\n14/03/24 10:00,1\n15/03/24,1\n", options: x, want: ten + "\nx 2024-03-15T00:00:00 n=1"},
		{name: "short year first", text: "time,n\n24/03/14 10:00,1\n24/03/15,1\n", options: x, want: ten + "\nx 2024-03-15T00:00:00 n=1"},
		{name: "serial", text: "time,n\n45365.416667,1\n", options: x, want: "stop …--time-format excel"},
		{name: "serial given", text: "time;n\n45365,416667;1\n", options: in("excel"), want: ten},
		{name: "pattern", text: "when,n\n074/2024 10,1\n", options: in("%j/%Y %H"), want: ten},
		{name: "zone", text: "time,n\n2024-03-14 11:00,1\n2024-03-14T10:00Z,1\n", options: local, want: ten + "\n" + ten},
		{name: "zone in the name", text: "time (UTC),n\n2024-03-14 10:00,1\n", options: local, want: ten},
		{name: "offset with no sign", text: "Date Time Gmt 04 00,n\n2024-03-14 10:00,1\n", options: x, want: "stop …--timezone…"},
		{name: "zone above the header", text: "timezone,Europe/Berlin\n\ntime,n\n2024-03-14 11:00,1\n", options: x, want: "stop …--timezone Europe/Berlin…"},
		{name: "abbreviation", text: "time,n\n2024-03-14 11:00 CET,1\n", options: x, want: "stop …CET…--timezone…"},
		{name: "abbreviation in the name", text: "Date-Time (EDT),n\n2024-03-14 11:00,1\n", options: x, want: "stop …EDT…--timezone…"},
		{
			name: "abbreviation in a repeated hour", text: "time,n\n2024-10-27 02:30 CET,1\n2024-10-27 02:30 CEST,1\n", options: local,
			want: "x 2024-10-27T01:30:00 n=1\nx 2024-10-27T00:30:00 n=1",
		},
		{
			name: "repeated hour", text: "time,n\n2024-10-27 02:10,1\n2024-10-27 02:40,1\n2024-10-27 02:10,1\n2024-10-27 02:40,1\n", options: local,
			want: "x 2024-10-27T00:10:00 n=1\nx 2024-10-27T00:40:00 n=1\nx 2024-10-27T01:10:00 n=1\nx 2024-10-27T01:40:00 n=1",
		},
		{
			name: "repeated hour, newest first", text: "time,n\n2024-10-27 03:00,1\n2024-10-27 02:00,1\n2024-10-27 02:00,1\n", options: local,
			want: "x 2024-10-27T02:00:00 n=1\nx 2024-10-27T01:00:00 n=1\nx 2024-10-27T00:00:00 n=1",
		},
	}
}

func numberCases() []fileCase {
	x := Options{Device: "x"}
	const row = "x 2024-03-14T00:00:00"
	return []fileCase{
		{name: "mark open", text: "time;a\n2024-03-14;1.234\n", options: x, want: `stop line 2: "1.234"…--decimal…`},
		{name: "mark open in quotes", text: "time,a\n2024-03-14,\"1,234\"\n", options: x, want: `stop line 2: "1,234"…--decimal…`},
		{name: "mark given", text: "time;a\n2024-03-14;1.234\n", options: Options{Device: "x", Decimal: notation.Comma}, want: row + " a=1234"},
		{name: "mark from another column", text: "time;a;b\n2024-03-14;1.234;1.234,5\n", options: x, want: row + " a=1234 b=1234.5"},
		{name: "a mark for each column", text: "time;a;b\n2024-03-14;1.234;1,234\n2024-03-14;0.5;0,5\n", options: x, want: row + " a=1.234 b=1.234\n" + row + " a=0.5 b=0.5"},
		{name: "marks mixed", text: "time;a\n2024-03-14;1.234\n2024-03-14;0.5\n2024-03-14;0,5\n", options: x, want: "stop line 2…--decimal…"},
		{name: "thousands among decimal commas", text: "time;a;b\n2024-03-14;1,360;2,6\n2024-03-14;947;2\n", options: x, want: `stop line 2: "1,360"…--decimal…`},
		{name: "full width", text: "time,a\n2024-03-14,２１．５\n", options: x, want: row + " a=21.5"},
		{name: "thousands", text: "time,a,b\n2024-03-14,\"1,234\",2.5\n", options: x, want: row + " a=1234 b=2.5"},
		{name: "kinds", text: "time,a,b,c,d\n2024-03-14,TRUE,192.168.100.200,none,9007199254740993\n", options: x, want: row + ` a=true b="192.168.100.200" d=9007199254740993`},
		{name: "missing", text: "time,a,b,c\n2024-03-14,NaN,#DIV/0!,-200.0\n", options: Options{Device: "x", Missing: []string{"-200"}}, want: row},
		{name: "words among words", text: "time,mode\n2024-03-14,eco\n2024-03-14,none\n", options: x, want: row + " mode=\"eco\"\n" + row + ` mode="none"`},
		{name: "kept as text", text: "time,fw\n2024-03-14,1.10\n", options: Options{Device: "x", TextFields: []string{"fw"}}, want: row + ` fw="1.10"`},
	}
}

func TestCSV(t *testing.T)     { check(t, csvCases()) }
func TestTimes(t *testing.T)   { check(t, timeCases()) }
func TestNumbers(t *testing.T) { check(t, numberCases()) }
