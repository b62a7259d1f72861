package sparkplug

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/saltline/saltline/reading"
)

const noon = 1790000000000

var rules = new(reading.DefaultRules())

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	payload, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func mustBirth(t testing.TB, payload []byte) *Birth {
	t.Helper()
	birth, err := ParseBirth(payload, rules, math.MaxInt)
	if err != nil {
		t.Fatal(err)
	}
	return birth
}

func payloadOf(metrics ...[]byte) []byte {
	payload := appendNumber(nil, payloadTimestamp, noon)
	for _, m := range metrics {
		payload = appendBytes(payload, payloadMetric, m)
	}
	return payload
}

func named(name string, t dataType) []byte {
	return appendNumber(appendBytes(nil, metricName, []byte(name)), metricType, uint64(t))
}

func aliased(m []byte, alias uint64) []byte { return appendNumber(m, metricAlias, alias) }
func at(m []byte, millis uint64) []byte     { return appendNumber(m, metricTimestamp, millis) }
func withInt(m []byte, v uint64) []byte     { return appendNumber(m, metricValue, v) }
func withBytes(m, v []byte) []byte          { return appendBytes(m, 16, v) }

// read describes each reading as "+MILLISECONDS name=value ...", and returns what a dead letter would keep.
func read(kind Kind, payload []byte, birth *Birth) (lines []string, leftover []byte) {
	rd := Reader{Rules: rules}
	rd.Start(Topic{Kind: kind, Node: Node{"plant", "edge"}}, payload, birth)
	for {
		r, err := rd.Next()
		if errors.Is(err, io.EOF) {
			return lines, leftover
		} else if err != nil {
			lines, leftover = append(lines, err.Error()), rd.AppendLast(leftover)
			continue
		}
		var line strings.Builder
		if r.Time.IsZero() {
			line.WriteString("now")
		} else {
			fmt.Fprintf(&line, "%+d", r.Time.UnixMilli()-noon)
		}
		for _, v := range r.Values {
			if v.IsString() {
				v.Text = `"` + v.Text + `"`
			}
			line.WriteString(" " + v.Name + "=" + v.Text)
		}
		lines = append(lines, line.String())
	}
}

func TestEveryDataType(t *testing.T) {
	values := strings.Fields(`+0 int8=-128 int16=-300 int32=-70000 int64=-9223372036854775808
		uint8=255 uint16=65535 uint32=4294967295 uint64=18446744073709551615
		float=21.3 double=0.30000000000000004 boolean=false string="007" datetime=1700000000250
		text="héllo" uuid="a-b" bytes="AP8=" file="ZmlsZQ=="
		int8_array.0=-23 int8_array.1=123 int16_array.0=-30000 int32_array.0=-1 int32_array.1=315338746 int64_array.0=-4611686018427387904
		uint8_array.0=250 uint16_array.0=52360 uint32_array.0=3293969225 uint64_array.0=9223372036854775809
		float_array.0=1.23 float_array.1=89.341 double_array.0=12.354213 boolean_array.0=false boolean_array.1=true boolean_array.2=true
		string_array.0="ABC" string_array.1="" string_array.2="z" datetime_array.0=1700000000250
		table.0.step=-5 table.0.note="cool" table.1.step=7 table.1.note="heat" motor.torque=-3 motor.fan.on=true motor.poles=4
		stale=1 stale.quality=500 online.reported=false null=NaN transient=NaN`)
	born, data := fixture(t, "birth.bin"), fixture(t, "data.bin")
	birth := mustBirth(t, born)
	got, _ := read(KindBirth, born, birth)
	if diff := cmp.Diff(append(values, "now", "online=true"), strings.Fields(strings.Join(got, " "))); diff != "" {
		t.Errorf("the birth (-want +got):\n%s", diff)
	}
	for _, birth := range []*Birth{birth, mustBirth(t, birth.Encode())} {
		got, _ = read(KindData, data, birth)
		if diff := cmp.Diff(values, strings.Fields(strings.Join(got, " "))); diff != "" || !birth.Explains(data, rules) {
			t.Errorf("the data (-want +got):\n%s", diff)
		}
	}
}

func TestHistoricalValuesKeepTheirTimes(t *testing.T) {
	v := func(value, millis uint64) []byte { return at(withInt(named("v", typeInt32), value), millis) }
	got, _ := read(KindData, payloadOf(v(1, noon-2000), v(2, noon-1000), v(3, noon-1000), withInt(named("w", typeInt32), 4), v(5, noon)), nil)
	if want := []string{"-2000 v=1", "-1000 v=2", "-1000 v=3", "+0 w=4 v=5"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestABadMetricCostsOnlyItself(t *testing.T) {
	good := withInt(named("good", typeInt32), 1)
	birth := mustBirth(t, payloadOf(aliased(named("a", typeInt8), 1), aliased(named("b", typeInt8), 1)))
	nested := good
	for range rules.MaxDepth {
		nested = appendBytes(named("t", 19), 18, appendBytes(nil, templateMetric, nested))
	}
	for reason, bad := range map[string][]byte{
		"alias 9":               withInt(aliased(nil, 9), 1),
		"alias 1":               withInt(aliased(nil, 1), 1),
		"the type of metric":    withInt(named("untyped", typeUnknown), 200),
		"neither a name":        withInt(nil, 1),
		"cut short":             withBytes(named("a", typeDoubleArray), []byte{1}),
		"its array is":          withBytes(named("a", typeBooleanArray), []byte{9, 0, 0, 0, 1}),
		"type 99":               withBytes(named("a", 99), nil),
		"UTF-8":                 appendBytes(named("a", 12), 15, []byte{0xff}),
		"Protocol Buffers":      {0xff},
		"limits.max_values":     withBytes(named("a", typeInt8Array), make([]byte, rules.MaxValues+1)),
		"limits.max_name_bytes": withInt(named(strings.Repeat("n", 2000), typeInt8), 1),
		"limits.max_depth":      nested,
	} {
		got, leftover := read(KindData, payloadOf(good, bad, good), birth)
		if len(got) != 3 || got[0] != "+0 good=1" || got[2] != got[0] || !strings.Contains(got[1], reason) || !bytes.Equal(leftover, payloadOf(bad)) {
			t.Errorf("%s: got %.200q, and the leftover %.40q", reason, got, leftover)
		}
	}
}

func TestOtherPayloadsAreNamed(t *testing.T) {
	for reason, payload := range map[string][]byte{
		"not valid Sparkplug B": []byte(`{"metrics":[]}`),
		"compressed":            appendBytes(appendBytes(nil, payloadUUID, []byte(compressedUUID)), payloadBody, []byte("x")),
		"has a body":            appendBytes(nil, payloadBody, []byte("x")),
	} {
		if got, _ := read(KindBirth, payload, nil); len(got) != 1 || !strings.Contains(got[0], reason) {
			t.Errorf("%s: got %q", reason, got)
		}
	}
}

func TestLargeMessagesAreSplitAndBounded(t *testing.T) {
	var metrics [][]byte
	for i := range 2 * rules.MaxValues {
		metrics = append(metrics, withInt(named(fmt.Sprint("tag", i), typeInt32), 1))
	}
	if got, _ := read(KindData, payloadOf(metrics...), nil); len(got) != len(metrics)/readingValues {
		t.Errorf("got %d readings", len(got))
	}
	if _, err := ParseBirth(payloadOf(metrics...), rules, 1<<20); !errors.Is(err, ErrBirthTooLarge) {
		t.Errorf("a birth past its limit gave %v", err)
	}
	bits := withBytes(named(strings.Repeat("n", 1000), typeBooleanArray), append([]byte{0, 32, 0, 0}, make([]byte, 1024)...))
	if got, _ := read(KindData, payloadOf(slices.Repeat([][]byte{bits}, 1000)...), nil); !strings.Contains(got[len(got)-1], "more than 64 MiB") {
		t.Errorf("it ends with %.100q", got[len(got)-1])
	}
}

func TestTopics(t *testing.T) {
	for topic, device := range map[string]string{
		"spBv1.0/g/NBIRTH/n": "g/n", "spBv1.0/g/DDATA/n/d": "g/n/d", "spBv1.0/g/DDEATH/n/d": "g/n/d", "spBv1.0/g/NCMD/n": "g/n",
		"spBv1.0/g/NDATA/n/d": "", "spBv1.0/g/DDATA/n": "", "spBv1.0/g/DDATA/n/d/e": "", "spBv1.0//NDATA/n": "", "spAv1.0/g/NDATA/n": "",
	} {
		got, ok := ParseTopic(topic)
		if ok != (device != "") || ok && (got.DeviceID() != device || got.String() != topic) {
			t.Errorf("%s: got %+v, %v", topic, got, ok)
		}
	}
	for filter, want := range map[string]bool{
		"#": true, "spBv1.0/g/NCMD/n": true, "spBv1.0/g/NCMD/n/#": true, "spBv1.0/+/+/#": true,
		"spBv1.0/g/DCMD/n/#": false, "spBv1.0/STATE/host": false, "zigbee2mqtt/#": false,
	} {
		if MatchesNodeCommands(filter) != want {
			t.Errorf("%s: want %v", filter, want)
		}
	}
}

// FuzzReader holds Explains to what the Reader finds, and the dead letter to what was not read.
func FuzzReader(f *testing.F) {
	f.Add(fixture(f, "birth.bin"), fixture(f, "data.bin"))
	_, request := RebirthRequest(Node{}, time.UnixMilli(noon))
	f.Add(request, payloadOf(withInt(aliased(nil, 1), 1)))
	f.Fuzz(func(t *testing.T, born, data []byte) {
		birth, err := ParseBirth(born, rules, 1<<20)
		if err == nil && len(mustBirth(t, birth.Encode()).byName) != len(birth.byName) {
			t.Error("the birth does not survive encoding")
		}
		read(KindBirth, born, birth)
		rd := Reader{Rules: rules}
		rd.Start(Topic{Kind: KindData}, data, birth)
		var leftover []byte
		for r, err := rd.Next(); !errors.Is(err, io.EOF); r, err = rd.Next() {
			if leftover = rd.AppendLast(leftover); err == nil && (len(r.Values) == 0 || len(r.Values) > readingValues) {
				t.Errorf("a reading has %d values", len(r.Values))
			} else if err != nil && strings.HasPrefix(err.Error(), "no Sparkplug birth") && birth.Explains(data, rules) {
				t.Errorf("the birth is said to explain a message that gives %v", err)
			}
		}
		if rd.failure == nil && leftover != nil {
			want, _ := read(KindData, data, birth)
			if got, _ := read(KindData, leftover, birth); !slices.Equal(got, want) {
				t.Errorf("kept whole, it reads as %q and not %q", got, want)
			}
		}
	})
}
