package influx

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/influxdata/line-protocol/v2/lineprotocol"

	"github.com/saltline/saltline/reading"
)

// describe gives a point in a form that both parsers can be brought to.
func describe(r *reading.Reading) string {
	text := fmt.Sprintf("%q %d", r.Tags, r.Time.UnixNano())
	for _, v := range r.Values {
		if v.Kind == reading.KindNumber {
			number, _, _ := v.Stored()
			v.Text = fmt.Sprint(number)
		}
		text += fmt.Sprintf(" %q=%d:%q", v.Name, v.Kind, v.Text)
	}
	return text
}

func readOurs(body []byte) (points []string) {
	for r, err := range (&Reader{Device: "any", Precision: time.Nanosecond}).Read(body) {
		if err == nil {
			points = append(points, describe(r))
		}
	}
	return points
}

func readLibrary(body []byte) (points []string) {
	for decoder := lineprotocol.NewDecoderWithBytes(body); decoder.Next(); {
		if r, err := libraryPoint(decoder); err == nil {
			points = append(points, describe(&r))
		}
	}
	return points
}

func libraryPoint(d *lineprotocol.Decoder) (r reading.Reading, err error) {
	measurement, err := d.Measurement()
	if err != nil {
		return r, err
	}
	prefix := string(measurement) + "."
	for {
		key, value, err := d.NextTag()
		if err != nil {
			return r, err
		} else if key == nil {
			break
		}
		r.Tags = append(r.Tags, reading.Tag{Name: string(key), Value: string(value)})
	}
	for {
		key, value, err := d.NextField()
		if err != nil {
			return r, err
		} else if key == nil {
			break
		}
		v := reading.Value{Name: prefix + string(key), Text: fmt.Sprint(value.Interface())}
		if value.Kind() == lineprotocol.String {
			v.Kind = reading.KindText
		} else if value.Kind() == lineprotocol.Bool {
			v.Kind = reading.KindBool
		}
		r.Values = append(r.Values, v)
	}
	r.Time, err = d.Time(lineprotocol.Nanosecond, time.Time{})
	return r, err
}

// randomLine is valid, and has every kind of value and the escapes that all InfluxDB versions share.
func randomLine(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	text := func(specials ...string) (s string) {
		for range 1 + random.IntN(4) {
			s += pick(append(specials, "a", "Z", "7", "é", "温", "-", ".", "'", "/")...)
		}
		return s
	}
	name := func() string { return text(`\ `, `\,`, `\=`, `"`, "#", `\x`) }
	line := pick("", "  ") + "m" + text(`\ `, `\,`, "=", `"`, "#")
	for range random.IntN(3) {
		line += "," + name() + "=" + name()
	}
	for i := range 1 + random.IntN(4) {
		line += " ,"[min(i, 1):][:1] + name() + "=" + pick(
			strconv.FormatFloat(random.NormFloat64()*1e6, pick("f", "e", "E")[0], -1, 64), "1.", "007",
			fmt.Sprintf("%di", random.Int64()-1<<62), fmt.Sprintf("%du", random.Uint64()),
			pick("t", "T", "true", "True", "TRUE", "f", "F", "false", "False", "FALSE"),
			`""`, `"`+text(`\"`, `\\`, `\x`, `\n`, `\r`, `\t`, " ", ",", "=", "\n", "#")+`"`)
	}
	return line + pick("", fmt.Sprint(" ", random.Int64()), fmt.Sprint("  ", -random.Int64(), " ")) + pick("\n", "\r\n", "\n\n", "\n# note\n")
}

func TestAgreesWithInfluxDatasParser(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	bad := []string{"m", "m,a=b", "m,a v=1", "m,a= v=1", "m v", "m v=", "m v=x", "m v=1.5i", "m v=-1u", "m v=1,", "m v=1 x", "m v=1 1 1", ",a=b v=1"}
	for range 3000 {
		body := []byte(randomLine(random) + bad[random.IntN(len(bad))] + "\n" + randomLine(random))
		if ours, theirs := readOurs(body), readLibrary(body); len(ours) != 2 || !slices.Equal(ours, theirs) {
			t.Fatalf("%q\n  ours %s\ntheirs %s", body, ours, theirs)
		}
	}
}

// These are the reasons for a parser of our own. If the library comes to agree, use it.
func TestKeepsWhatInfluxDatasParserLoses(t *testing.T) {
	for body, want := range map[string]string{
		"m v=\"open\nm after=1\n": `"m.after"`,
		"m failed=NaN,good=1\n":   `"m.good"`,
		`m path="C:\new"`:         `C:\\new`,
	} {
		has := func(points []string) bool { return strings.Contains(strings.Join(points, " "), want) }
		if ours, theirs := readOurs([]byte(body)), readLibrary([]byte(body)); !has(ours) || has(theirs) {
			t.Errorf("%q\n  ours %s\ntheirs %s", body, ours, theirs)
		}
	}
}

// BenchmarkParsers gives the library the lighter task: it makes no names and converts no value.
func BenchmarkParsers(b *testing.B) {
	body := []byte(strings.Repeat("m,device=pump-7,site=north rpm=1450i,temp=71.25,bar=3.5,amps=12.125 1790000000123000000\n", 1000))
	b.Run("ours", func(b *testing.B) {
		for rd := newReader(); b.Loop(); {
			for _, err := range rd.Read(body) {
				if err != nil {
					b.Fatal(err)
				}
			}
		}
	})
	b.Run("library", func(b *testing.B) {
		for b.Loop() {
			for decoder := lineprotocol.NewDecoderWithBytes(body); decoder.Next(); {
				if _, err := decoder.TimeBytes(); err != nil { // It scans the sections before.
					b.Fatal(err)
				}
			}
		}
	})
}
