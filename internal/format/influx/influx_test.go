package influx

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltline/saltline/reading"
)

func show(rd *Reader, body string) []string {
	var out []string
	rules := reading.DefaultRules()
	for r, err := range rd.Read([]byte(body)) {
		if err == nil {
			err = rules.Check(r, time.Unix(1_800_000_000, 0))
		}
		if err != nil {
			out = append(out, fmt.Sprintf("line %d: %v", rd.Line(), err))
		} else {
			out = append(out, string(r.AppendJSON(nil)))
		}
	}
	return out
}

func newReader() *Reader { return &Reader{DeviceTags: []string{"device", "host"}} }

func TestLines(t *testing.T) {
	const now = `"ts":1800000000000000000`
	for line, want := range map[string]string{
		`kiln,host=h,device=007,bay=2 c=901.5,n=-3i,big=18446744073709551615u,on=T,s="a b" 1790000000000000001`: `{"device":"007","ts":1790000000000000001,"values":{"kiln.c":901.5,"kiln.n":-3,"kiln.big":18446744073709551615,"kiln.on":true,"kiln.s":"a b"},"tags":{"bay":"2","host":"h"}}`,
		`my\ kiln,host=a\,b\=c t\ 1="say \"hi\" C:\new\\"`:                                                      `{"device":"a,b=c",` + now + `,"values":{"my kiln.t 1":"say \"hi\" C:\\new\\"}}`,
		"\ufeff# note\r\n\r\n  m,host=h  v=.5  \r\n":                                                            `{"device":"h",` + now + `,"values":{"m.v":0.5}}`,
		"m,host=h v=\"two\nlines\"":                                                                             `{"device":"h",` + now + `,"values":{"m.v":"two\nlines"}}`,
		`m,host=h a=NaN,b=1,c=null,d=-Inf`:                                                                      `{"device":"h",` + now + `,"values":{"m.b":1}}`,
		`m,site=x v=1`:                                                                                          "influx.device_tags",
		`m,host=h`:                                                                                              "no fields",
		`m,host= v=1`:                                                                                           `tag "host"`,
		`m,host=a b v=1`:                                                                                        `field "b"`,
		`m,host=h v=eco`:                                                                                        "double quotes",
		`m,host=h v=1.5i`:                                                                                       "not a number",
		`m,host=h v=-1u`:                                                                                        "not a number",
		`m,host=h v=1,5`:                                                                                        `field "5"`,
		`m,host=h v="a"1790000000`:                                                                              "follows the fields",
		`m,host=h v=1 yesterday`:                                                                                "follows the fields",
		`m,host=h v=1 0`:                                                                                        "limits.earliest",
		`{"device":"a"}`:                                                                                        "/v1/readings",
		"m,host=h " + strings.Repeat("v=1,", 20_000) + "v=1":                                                    "limits.max_values",
		strings.Repeat("m", 5000) + ",host=h v=1":                                                               "limits.max_name_bytes",
	} {
		if got := show(newReader(), line); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%.100s\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestPrecision(t *testing.T) {
	for precision, timestamp := range map[string]string{
		"": "1789999200000", "ns": "1789999200000000000", "u": "1789999200000000", "ms": "1789999200000",
		"second": "1789999200", "m": "29833320", "h": "497222",
	} {
		rd := newReader()
		rd.Precision, _ = ParsePrecision(precision)
		if got := show(rd, "m,host=h v=1 "+timestamp); !strings.Contains(got[0], `"ts":1789999200000000000,`) {
			t.Errorf("precision %q: %s", precision, got)
		}
	}
	if _, err := ParsePrecision("days"); err == nil {
		t.Error("days passed as a precision")
	}
}

func TestUnclosedQuoteCostsOneLine(t *testing.T) {
	got := show(newReader(), "m,host=a v=1\nm,host=b v=\"open\nm,host=c v=1\nm,host=d v=\"x\"\nm v=1")
	for i, want := range []string{`{"device":"a"`, "line 2:", `{"device":"c"`, `{"device":"d"`, "line 5:"} {
		if len(got) != 5 || !strings.HasPrefix(got[i], want) {
			t.Fatalf("got %q", got)
		}
	}
}

func TestLinesDoNotAllocate(t *testing.T) {
	body, rd := []byte(strings.Repeat("m,host=h,a=b\\ c x=1.5,y=2i,z=\"s\" 1790000000000000000\n", 100)), newReader()
	allocations := testing.AllocsPerRun(10, func() {
		for _, err := range rd.Read(body) {
			if err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// FuzzRead checks that no line, whatever it holds, costs the lines around it.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{`m,host=h v=1i,s="x\"" 1790000000`, `m\ ,a\==\, v="`, `\`, "#"} {
		f.Add(seed)
	}
	const good = "m,host=h v=1"
	want := show(newReader(), good)[0]
	f.Fuzz(func(t *testing.T, text string) {
		show(newReader(), text)
		got := show(newReader(), good+"\n"+text+"\n"+good)
		if len(got) < 2 || !slices.Equal([]string{got[0], got[len(got)-1]}, []string{want, want}) {
			t.Errorf("lost a neighbour of %q: %q", text, got)
		}
	})
}
