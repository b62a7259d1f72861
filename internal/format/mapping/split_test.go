package mapping

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// routes gives a native and a mapped route, which must split alike.
func routes(t testing.TB) []Route {
	set := newSet(t, Config{Name: "mapped", Time: list("ts"), Each: "rows"})
	native, _ := set.Named("native")
	mapped, _ := set.Named("mapped")
	return []Route{native, mapped}
}

func TestSplitting(t *testing.T) {
	expand := strings.NewReplacer("A", `{"device":"a","v":1}`, "B", `{"device":"b","values":{"v":2}}`)
	for _, c := range []struct{ name, body, want string }{
		{"nothing", " \n", ""},
		{"empty array", "[]", ""},
		{"array", "[A,B]", "a b"},
		{"lines", "A\nB\n", "a b"},
		{"Windows", "\ufeffA\r\n\r\nB\r\n", "a b"},
		{"arrays on lines", "[A]\n[B,A]", "a b a"},
		{"indented", "{\n  \"device\": \"c\",\n  \"v\": [\n{\"w\":1},\n{\"w\":2}]\n}\nB", "c b"},
		{"braces in a string", `[{"device":"c","v":"},{\"}"},B]`, "c b"},
		{"failed sensor", "[{\"device\":\"c\",\n\"v\":NaN,\"w\":1},B]", "c b"},
		{"not objects", `[A,7,"x,]",[1],null,B]`, "a !1 !1 !1 !1 b"},
		{"bad element", `[A,{"v":},B]`, "a !1 b"},
		{"bad time", "A\n{\"ts\":\"2026-13-45\"}\nB", "a !2 b"},
		{"line cut in a string", "A\n{\"device\":\"c\nB", "a !2 b"},
		{"line cut before a value", "{\"device\":\"c\",\"values\":\nA\nB", "!1 a b"},
		{"faults that balance", "{\"v\":{\"w\":1}\nA\n{\"v\":1}}\nB", "!1 a !3 b"},
		{"two cut lines", "{\"v\":\n{\"v\":\n  A\nB", "!1 !2 a b"},
		{"log lines", "starting A\nA\nbye\n", "!1 a !3"},
		{"broken indented object", "{\n  \"device\": \"c,\n  \"values\": {\n    \"v\": 1\n  }\n}\nB", "!1 b"},
		{"broken indented element", "[\n  {\n    \"v\": \"\n  },\n  B\n]", "!2 b"},
		{"array cut in an element", "[A,{\"device\":\n[B]", "a !1 b"},
		{"array cut between elements", "[A,B,", "a b !1"},
	} {
		for _, route := range routes(t) {
			var got []string
			for _, item := range show(route, expand.Replace(c.body)) {
				var line int
				if _, err := fmt.Sscanf(item, "line %d:", &line); err == nil {
					item = fmt.Sprint("!", line)
				}
				got = append(got, strings.Fields(item)[0])
			}
			if !slices.Equal(got, strings.Fields(c.want)) {
				t.Errorf("%s, %s: got %v, want %s", c.name, route.mapping.name, got, c.want)
			}
		}
	}
}

// A search that started over for each of these lines would not finish.
func TestManyBrokenLinesTakeLinearWork(t *testing.T) {
	const lines = 100_000
	for _, line := range []string{`{"a":`, `[[`, `{"a":"`} {
		if got := show(routes(t)[0], strings.Repeat(line+"\n", lines)); len(got) != lines {
			t.Errorf("%s: %d faults, want %d", line, len(got), lines)
		}
	}
}

const nativeReading = `{"device":"pump-7","ts":1798851600123,"values":{"rpm":1450,"temp":71.25,"bar":3.5,"amps":12.125},"tags":{"site":"north"}}`

func TestNativeReadingsDoNotAllocate(t *testing.T) {
	set := newSet(t)
	var rd Reader
	for _, body := range [][]byte{
		[]byte(strings.Repeat(nativeReading+"\n", 100)),
		[]byte("[" + strings.Repeat(nativeReading+",", 99) + nativeReading + "]"),
	} {
		allocations := testing.AllocsPerRun(10, func() {
			route, _ := set.Topic("devices/a/readings")
			for _, err := range rd.Read(route, body) {
				if err != nil {
					t.Fatal(err)
				}
			}
		})
		if allocations > 0 {
			t.Errorf("%v allocations for %.20s", allocations, body)
		}
	}
}

func BenchmarkNativeArray(b *testing.B) {
	body := []byte("[" + strings.Repeat(nativeReading+",", 999) + nativeReading + "]")
	route := routes(b)[0]
	var rd Reader
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		for _, err := range rd.Read(route, body) {
			if err != nil {
				b.Fatal(err)
			}
		}
	}
}

// FuzzRead checks that no line, whatever it holds, costs the lines around it.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{nativeReading, `{"a":[`, `[{"rows":[{},1]},`, `"`, `}`, "nan"} {
		f.Add(seed)
	}
	both := routes(f)
	bare, _ := newSet(f).Topic("devices/a/readings/m")
	f.Fuzz(func(t *testing.T, text string) {
		show(bare, text)
		line := strings.ReplaceAll(text, "\n", " ")
		for _, route := range both {
			show(route, text)
			got := show(route, `{"device":"before","v":1}`+"\n"+line+"\n"+`{"device":"after","v":1}`)
			if got[0] != "before v=1" || !slices.Contains(got, "after v=1") {
				t.Errorf("%s lost a neighbour of %q: %q", route.mapping.name, line, got)
			}
		}
	})
}
