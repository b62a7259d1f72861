package notation

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"
)

var numberCases = []struct{ text, point, comma string }{
	{"12", "12", "12"},
	{"-007", "-7", "-7"},
	{"+21.50", "21.50", ""},
	{"12,5", "", "12.5"},
	{".5", "0.5", ""},
	{"5.", "5", ""},
	{"−0,125", "", "-0.125"},
	{"1.234", "1.234", "1234"},
	{"1,234", "1234", "1.234"},
	{"1234.567", "1234.567", ""},
	{"1,234,567.5", "1234567.5", ""},
	{"1.234,5", "", "1234.5"},
	{"1\u00a0234,5", "", "1234.5"},
	{"1'234.5", "1234.5", ""},
	{"2,15E+01", "", "2.15e01"},
	{"9007199254740993", "9007199254740993", "9007199254740993"},
	{"1,23,4", "", ""},
	{"1 234,567 890", "", ""},
	{"10.0.0.1", "", ""},
	{"21.5 °C", "", ""},
	{"1e", "", ""},
	{"-", "", ""},
	{"", "", ""},
}

func TestNumbers(t *testing.T) {
	for _, c := range numberCases {
		point, _ := AppendNumber(nil, c.text, Point)
		comma, _ := AppendNumber(nil, c.text, Comma)
		if string(point) != c.point || string(comma) != c.comma {
			t.Errorf("%q reads as %q and %q, want %q and %q", c.text, point, comma, c.point, c.comma)
		}
		if _, open := MarksOf(c.text); open != (c.point != "" && c.comma != "" && c.point != c.comma) {
			t.Errorf("%q: open = %v", c.text, open)
		}
	}
}

// stampCases give every reading that a spelling allows, in the order DMY, MDY, YMD.
var stampCases = map[string]string{
	"31/01/2024 18.00.00":                    "2024-01-31T18:00:00",
	"1/31/2024 6:05 PM":                      "2024-01-31T18:05:00",
	"1/31/2024, 12:05:09\u202fam":            "2024-01-31T00:05:09",
	"06/21/16 12:50:13 PM":                   "2016-06-21T12:50:13",
	"01/02/2024":                             "2024-02-01T00:00:00 2024-01-02T00:00:00",
	"21.06.16 08:00":                         "2016-06-21T08:00:00 2021-06-16T08:00:00",
	"2024/1/2 3:04:05,25":                    "2024-01-02T03:04:05.25",
	"2 Jan 2024 10h30":                       "2024-01-02T10:30:00",
	"January 2, 2024 at 01:30PM":             "2024-01-02T13:30:00",
	"Wed, 31 Jan 2024 18:00:00 GMT":          "2024-01-31T18:00:00",
	"Wed Jan 31 2024 18:00:00 GMT+0100 (CE)": "2024-01-31T17:00:00",
	"2024-01-31 18:00:00 -0430 VET":          "2024-01-31T22:30:00",
	"2024-01-31T18:00-05:00":                 "2024-01-31T23:00:00",
	"2024-01-31_18-30-15":                    "2024-01-31T18:30:15",
	"20240131T183000Z":                       "2024-01-31T18:30:00",
	"202401311830":                           "2024-01-31T18:30:00",
	"2024 1 31 18 5":                         "2024-01-31T18:05:00",
	"2024-12-31 24:00":                       "2025-01-01T00:00:00",
	"2024-01-31 10.5":                        "",
	"30/02/2024":                             "",
	"2026-13-45":                             "",
	"1706724000":                             "",
	"2024-01-31 25:00":                       "",
	"1/31/2024 12:30a":                       "2024-01-31T00:30:00",
	"14-Mar-24":                              "2024-03-14T00:00:00",
	"2024-01-31T18:00:00.123456789+05:30":    "2024-01-31T12:30:00.123456789",
	"total":                                  "",
}

const isoLayout = "2006-01-02T15:04:05.999999999"

func meanings(text string) []string {
	stamp, ok := ParseStamp(text)
	var all []string
	for order := DMY; ok && order <= YMD; order <<= 1 {
		if stamp.Orders&order != 0 {
			all = append(all, stamp.Time(order, time.UTC).Format(isoLayout))
		}
	}
	return all
}

func TestStamps(t *testing.T) {
	for text, want := range stampCases {
		if got := strings.Join(meanings(text), " "); got != want {
			t.Errorf("%q means %q, want %q", text, got, want)
		}
	}
	if stamp, ok := ParseStamp("18.00.00"); !ok || stamp.HasDate || !stamp.HasClock {
		t.Errorf("a time of day reads as %+v, %v", stamp, ok)
	}
	if stamp, _ := ParseStamp("2024-07-01 10:00:00 CEST"); stamp.Zone != "CEST" || stamp.HasOffset {
		t.Errorf("an abbreviation reads as %+v", stamp)
	}
}

func TestSerial(t *testing.T) {
	if got, _ := Serial(45365.416667, time.UTC); got.Format(isoLayout) != "2024-03-14T10:00:00" {
		t.Errorf("got %s", got)
	}
	if _, ok := Serial(1706724000, time.UTC); ok {
		t.Error("an epoch was taken for a serial date")
	}
}

func FuzzNumber(f *testing.F) {
	for _, c := range numberCases {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, mark := range []Marks{Point, Comma} {
			if number, ok := AppendNumber(nil, text, mark); ok && !json.Valid(number) {
				t.Fatalf("%q became %q, which is not JSON", text, number)
			}
		}
		if number, ok := AppendNumber(nil, text, Point); ok {
			got, _ := strconv.ParseFloat(string(number), 64)
			if want, err := strconv.ParseFloat(text, 64); err == nil && got != want {
				t.Fatalf("%q became %q", text, number)
			}
		}
	})
}

func FuzzStamp(f *testing.F) {
	for text := range stampCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := meanings(text)
		if want, err := time.Parse(time.RFC3339, text); err == nil && len(got) > 0 && want.Year() > 1900 && got[0] != want.UTC().Format(isoLayout) {
			t.Fatalf("%q became %q", text, got)
		}
	})
}
