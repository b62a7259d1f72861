package mapping

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/saltline/saltline/reading"
)

// show gives one line for each reading, and "line N: error" for each fault.
func show(route Route, body string) []string {
	rd := Reader{DeviceTags: list("device", "host"), Arrived: time.Date(2026, 5, 6, 12, 0, 0, 0, time.UTC)}
	var out []string
	for r, err := range rd.Read(route, []byte(body)) {
		if err != nil {
			rd.DeviceOfError() // A gateway asks after every error, which must not disturb the readings that follow.
			out = append(out, fmt.Sprintf("line %d: %v", rd.Line(), err))
			continue
		}
		text := r.Device
		if !r.Time.IsZero() {
			text += " " + r.Time.UTC().Format(time.RFC3339Nano)
		}
		for _, v := range r.Values {
			if v.Kind == reading.KindText {
				v.Text = "'" + v.Text + "'"
			}
			text += " " + v.Name + "=" + v.Text
		}
		for _, tag := range r.Tags {
			text += " #" + tag.Name + "=" + tag.Value
		}
		if r.Skipped > 0 {
			text += fmt.Sprint(" skipped:", r.Skipped)
		}
		out = append(out, text)
	}
	return out
}

func newSet(t testing.TB, configs ...Config) *Set {
	t.Helper()
	set, err := NewSet(configs)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func list(items ...string) []string { return items }

type messageCase struct{ name, body, want string }

func checkMessages(t *testing.T, set *Set, cases []messageCase) {
	t.Helper()
	for _, c := range cases {
		route, err := set.Topic(c.name)
		if strings.HasPrefix(c.name, "/") {
			route, err = set.Path(c.name)
		}
		got := fmt.Sprint(err)
		if err == nil {
			got = strings.Join(show(route, c.body), "; ")
		}
		if got != c.want {
			t.Errorf("%s %s\n got %s\nwant %s", c.name, c.body, got, c.want)
		}
	}
}

func TestPresetsTogether(t *testing.T) {
	set := newSet(t, Config{Preset: "tasmota", Timezone: "Europe/Berlin"}, Config{Preset: "zigbee2mqtt"},
		Config{Preset: "esphome"}, Config{Preset: "ttn"}, Config{Preset: "chirpstack"}, Config{Preset: "shelly"}, Config{Preset: "thingsboard"})
	ignored := ErrIgnored.Error()
	const uplink = `{"end_device_ids":{"device_id":"silo-2"},"received_at":"2026-05-06T07:08:09.000000011Z","uplink_message":
		{"frm_payload":"AA==","decoded_payload":{"fill":{"pct":63}},"rx_metadata":[{"timestamp":88,"snr":null}],"received_at":"2026-05-06T07:08:08Z"}}`
	const event = `{"time":"2026-05-06T09:08:09.5+02:00","deviceInfo":{"devEui":"0012000000003400"},"data":"AA==","object":{"depth":1.25}}`
	checkMessages(t, set, []messageCase{
		{"tele/plug/SENSOR", `{"Time":"2026-07-01T12:00:00","SHT3X":{"Id":"0042","Humidity":48.0},"ENERGY":{"TotalStartTime":"2025-01-01T00:00:00","Voltage":[229,231]}}`,
			"plug 2026-07-01T10:00:00Z SHT3X.Id='0042' SHT3X.Humidity=48.0 ENERGY.Voltage.0=229 ENERGY.Voltage.1=231"},
		{"tele/plug/SENSOR", `{"Time":"2026-01-01T12:00:00","Epoch":1767265201,"A":1}`, "plug 2026-01-01T11:00:01Z A=1"},
		{"tele/plug/SENSOR", `{"AM2301":{"Temperature":null,"Humidity":nan,"Dew":3}}`, "plug AM2301.Dew=3 skipped:2"},
		{"tele/plug/LWT", "Online", ignored},
		{"stat/plug/POWER", "ON", "plug POWER='ON'"},
		{"stat/plug/RESULT", `{"POWER":"ON"}`, ignored},
		{"stat/plug/STATUS10", `{"StatusSNS":{"Time":"2026-07-01T12:00:00","A":{"B":1}}}`, "plug 2026-07-01T10:00:00Z A.B=1"},
		{"tele/plug/STATE", `{"Time":"2026-07-01T12:00:00","Uptime":"0T01:00:00","POWER2":"OFF"}`, "plug 2026-07-01T10:00:00Z POWER2='OFF'"},
		{"tele/hub/9F01/SENSOR", `{"ZbReceived":{"0x9F01":{"Humidity":52}}}`, "hub/9F01 ZbReceived.0x9F01.Humidity=52"},
		{"tele/plug/MARGINS", `{"MARGINS":{"PowerHigh":"ON"}}`, errUnmapped.Error()},

		{"zigbee2mqtt/attic/east", `{"battery":90,"contact":true,"device":{"ieeeAddr":"0x1"},"last_seen":1778051289500}`,
			"attic/east 2026-05-06T07:08:09.5Z battery=90 contact=true"},
		{"zigbee2mqtt/settee", `{"state":"OFF"}`, "settee state='OFF'"},
		{"zigbee2mqtt/bridge/devices", "[]", ignored},
		{"zigbee2mqtt/attic/east/availability", "{}", ignored},
		{"zigbee2mqtt/attic/east/set", "{}", ignored},
		{"zigbee2mqtt/remote/action", "single", ignored},
		{"zigbee2mqtt/lamp/set/state", "ON", ignored},

		{"porch/sensor/lux/state", "310.5\n", "porch lux=310.5"},
		{"porch/binary_sensor/door/state", "ON", "porch door='ON'"},
		{"porch/sensor/lux/state", "None", "porch skipped:1"},
		{"porch/sensor/lux/state", "", ""},
		{"porch/status", "online", ignored},
		{"porch/light/lamp/state", `{"brightness":80}`, "porch lamp.brightness=80"},
		{"porch/number/target/state", "21", "porch target=21"},
		{"porch/unheard_of/x/state", "1", errUnmapped.Error()},
		{"homeassistant/sensor/porch/lux/config", "{}", ignored},
		{"homeassistant/sensor/lux/value", "1", errUnmapped.Error()},

		{"v3/farm@ttn/devices/silo-2/up", uplink, "silo-2 2026-05-06T07:08:09.000000011Z fill.pct=63"},
		{"/v1/ttn", uplink, "silo-2 2026-05-06T07:08:09.000000011Z fill.pct=63"},
		{"/v1/ttn/join", `{"end_device_ids":{"device_id":"silo-2"},"join_accept":{}}`, ""},
		{"/v1/ttn", `{"end_device_ids":{"device_id":"silo-2"},"uplink_message":{"frm_payload":"AA=="}}`,
			`line 1: the message has nothing in "uplink_message.decoded_payload", where the mapping expects its values`},
		{"v3/farm@ttn/devices/silo-2/down/sent", "{}", ignored},

		{"application/7/device/0012000000003400/event/up", event, "0012000000003400 2026-05-06T07:08:09.5Z depth=1.25"},
		{"/v1/chirpstack", event, "0012000000003400 2026-05-06T07:08:09.5Z depth=1.25"},
		{"/v1/chirpstack", `{"deviceInfo":{"devEui":"00"},"margin":7}`, "00 margin=7"},
		{"/v1/chirpstack", `{"deviceInfo":{"devEui":"00"},"devAddr":"01"}`, ""},
		{"/v1/chirpstack", `{"deviceInfo":{"devEui":"00"},"object":{"rssi":-1},"rxInfo":[{"rssi":-110,"snr":-3},{"rssi":-84,"snr":7.5}]}`,
			"00 rssi=-1 radio.rssi=-84 radio.snr=7.5"},
		{"/v1/chirpstack", `{"temp":1}`, `line 1: the message has nothing in "object", where the mapping expects its values`},
		{"/v1/ttn", `{"end_device_ids":{"device_id":"a"},"uplink_message":{"decoded_payload":{"c":1},"rx_metadata":[{"rssi":-97}]}}`, "a c=1 radio.rssi=-97"},
		{"application/7/device/00/command/down", `{"object":{"on":true}}`, ignored},

		{"plug-1/events/rpc", `{"src":"plug-1","method":"NotifyStatus","params":{"ts":1778051289.25,"switch:0":{"id":0,"apower":8.5}}}`,
			"plug-1 2026-05-06T07:08:09.25Z switch:0.apower=8.5"},
		{"plug-1/events/rpc", `{"method":"NotifyEvent","params":{"ts":1778051290,"events":[{"component":"input:1","id":1,"event":"long_push","ts":1778051289}]}}`,
			"plug-1 2026-05-06T07:08:09Z input:1.event='long_push'"},
		{"plug-1/status/switch:0", `{"id":0,"output":true,"apower":8.5,"aenergy":{"total":3,"by_minute":[1,2],"minute_ts":5}}`,
			"plug-1 switch:0.output=true switch:0.apower=8.5 switch:0.aenergy.total=3"},
		{"plug-1/online", "false", "plug-1 online=false"},
		{"shellies/old-plug/relay/0/power", "8.5", "old-plug relay/0/power=8.5"},
		{"shellies/old-plug/relay/0/command", "on", ignored},

		{"v1/devices/me/telemetry", `[{"ts":1778051289000,"values":{"rpm":9}},{"rpm":8}]`, " 2026-05-06T07:08:09Z rpm=9;  rpm=8"},
		{"v1/gateway/telemetry", `{"Fan 1":[{"rpm":9,"device":"x"},{"rpm":8}],"Fan 2":[],"Fan 3":[{"values":{"rpm":7}}]}`, "Fan 1 rpm=9 device='x'; Fan 1 rpm=8; Fan 3 rpm=7"},
		{"v1/gateway/connect", `{"device":"Fan 1"}`, ignored},

		{"devices/a/readings", `{"device":"b","temp":21.5}`, "a temp=21.5"},
		{"devices/a/readings/temp", `-4`, "a temp=-4"},
		{"/v1/devices/a/readings/pos", `{"x":1,"y":NaN}`, "a pos.x=1 skipped:1"},
		{"/status", "1", errUnmapped.Error()},
		{"elsewhere", "1", errUnmapped.Error()},
	})
}

func TestCustomMappings(t *testing.T) {
	set := newSet(t,
		Config{Topic: list("radio/{receiver}/events"), Device: "{model}-{channel?}-{id}", Timezone: "America/New_York",
			Tags: map[string]string{"via": "{receiver}", "band": "{freq}"}, Exclude: list("mic")},
		Config{Path: list("/telegraf"), Each: "metrics", Device: "{tags.host}", Metric: "{name}", Values: list("fields")},
		Config{Topic: list("log"), Each: "rows", Time: list("at"), TimeFormat: "02.01.2006 15:04"},
		Config{Topic: list("{site...}/meter/{n}"), Device: "{site}:{n}", Values: list("data", "radio.0.rssi"), Time: list("data.t"), TimeFormat: "ms"},
	)
	checkMessages(t, set, []messageCase{
		{"radio/roof/events", `{"time":"2026-01-02 03:04:05","model":"TH","id":8121069193333309404,"channel":"A","mic":"CRC","c":6}`,
			"TH-A-8121069193333309404 2026-01-02T08:04:05Z c=6 #via=roof"},
		{"radio/roof/events", `{"model":"T\u0048","id":"007","freq":433.9,"c":6}`, "TH-007 c=6 #band=433.9 #via=roof"},
		{"radio/roof/events", `{"model":"TH","c":6}`, `line 1: the message has no "id", which the mapping's device needs`},
		{"/telegraf", `{"metrics":[{"name":"fan","fields":{"rpm":9},"tags":{"host":"h","slot":"2"},"timestamp":1778051289},7]}`,
			"h 2026-05-06T07:08:09Z fan.rpm=9 #slot=2; line 1: not a JSON object: for bare values, give the mapping a metric"},
		{"/telegraf", `{"name":"fan","fields":{"rpm":9},"tags":{"host":"h"}}`, "h fan.rpm=9"},
		{"log", `{"rows":[{"at":"06.05.2026 07:08","v":1},{"at":"soon","v":2},{"device":"e","values":{"v":3}}],"device":"d"}`,
			`d 2026-05-06T07:08:00Z v=1; line 1: time "soon" does not fit the mapping's time_format "02.01.2006 15:04"; e v=3`},
		{"eu/plant/meter/4", `{"data":{"t":1778051289000,"kwh":2},"radio":[{"rssi":-80}],"other":1}`, "eu/plant:4 2026-05-06T07:08:09Z kwh=2 rssi=-80"},
	})
}

func TestListedValuesStayApart(t *testing.T) {
	checkMessages(t, newSet(t,
		Config{Topic: list("leaves"), Values: list("in.c", "out.c", "out.rh")},
		Config{Topic: list("objects"), Values: list("in", "out")},
		Config{Topic: list("named"), Metric: "{name}", Values: list("min", "max")},
	), []messageCase{
		{"leaves", `{"device":"a","in":{"c":20},"out":{"c":5,"rh":90}}`, "a in.c=20 out.c=5 rh=90"},
		{"leaves", `{"device":"a","out":{"c":5}}`, "a out.c=5"},
		{"objects", `{"device":"a","in":{"c":20},"out":{"c":5}}`, "a c=20 out.c=5"},
		{"named", `{"device":"a","name":"c","min":1,"max":2}`, "a c.min=1 c.max=2"},
		{"leaves", `{` + strings.Repeat(`"x":0,`, 2*maxIndexed) + `"device":"a","in":{"c":20}}`, "a in.c=20"},
	})
}

func TestQuotedNumbersCountInMappings(t *testing.T) {
	route, _ := newSet(t, Config{Name: "dust", Device: "{chip}", Each: "list", Metric: "{kind}", Values: list("value")}).Named("dust")
	var got []string
	for r, err := range new(Reader).Read(route, []byte(`{"chip":"0070","list":[{"kind":"pm","value":"12.50"},{"kind":"c","value":"-2.5"}]}`)) {
		if err != nil {
			t.Fatal(err)
		}
		number, _, text := r.Values[0].Stored()
		got = append(got, fmt.Sprintf("%s %s %g %s", r.Device, r.Values[0].Name, number, text))
	}
	if want := list("0070 pm 12.5 12.50", "0070 c -2.5 -2.5"); !slices.Equal(got, want) {
		t.Error(cmp.Diff(want, got))
	}
}

func TestConfigFaultsNameTheirKey(t *testing.T) {
	for want, c := range map[string]Config{
		"preset:":       {Preset: "unheard-of"},
		"format: \"":    {Name: "a", Format: "xml"},
		"format: senml": {Name: "a", Format: "senml", Each: "rows"},
		"timezone: ta":  {Preset: "tasmota"},
		"timezone: \"":  {Name: "a", Timezone: "Local"},
		"topic: a map":  {Device: "{id}"},
		"topic: in":     {Topic: list("a/#/b")},
		"topic: \"":     {Topic: list("{a...}/{b...}")},
		"path:":         {Path: list("hook")},
		"ignore:":       {Name: "a", Ignore: list("a+")},
		"device:":       {Name: "a", Device: "{id"},
		"time_format:":  {Name: "a", TimeFormat: "%Y-%m-%d"},
	} {
		if err := c.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%+v: got %v, want %s…", c, err, want)
		}
	}
}

func TestFiltersDoNotCoverEachOther(t *testing.T) {
	got := newSet(t, Config{Topic: list("a/b/c", "a/{x}/c", "z/{device...}/up", "z/b")}).Filters()
	if want := list("a/+/c", "z/#", "devices/+/readings/#"); !slices.Equal(got, want) {
		t.Error(cmp.Diff(want, got))
	}
}
