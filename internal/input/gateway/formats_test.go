package gateway

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/testenv"
)

// senMLAsCBOR has the four values of payloads for each device, with those units if any.
func senMLAsCBOR(devices int, units ...string) string {
	var pack []map[int]any
	for device := range devices {
		for i, v := range []float64{1450, 71.25, 3.5, 12.125} {
			record := map[int]any{0: []string{"m.rpm", "m.temp", "m.bar", "m.amps"}[i], 2: v}
			if i == 0 {
				record[-2], record[-3] = fmt.Sprintf("pump-%d/", device), 1790000000
			}
			if units != nil {
				record[1] = units[i]
			}
			pack = append(pack, record)
		}
	}
	encoded, _ := cbor.Marshal(pack)
	return string(encoded)
}

func repeated(devices int, open, format, separator, closing string) string {
	parts := make([]string, devices)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return open + strings.Join(parts, separator) + closing
}

type payload struct{ format, body string }

// payloads spells the same readings, of four values for each device, in every format.
func payloads(devices int) []payload {
	const values = `{"m.rpm":1450,"m.temp":71.25,"m.bar":3.5,"m.amps":12.125}`
	return []payload{
		{"json", repeated(devices, "", `{"device":"pump-%d","ts":1790000000000,"values":`+values+`}`, "\n", "")},
		{"line", repeated(devices, "", "m,device=pump-%d rpm=1450i,temp=71.25,bar=3.5,amps=12.125 1790000000000000000", "\n", "")},
		{"form", repeated(devices, "", "ID=pump-%d&dateutc=2026-09-21+14:13:20&m.rpm=1450&m.temp=71.25&m.bar=3.5&m.amps=12.125", "\n", "")},
		{"thingsboard-gateway", repeated(devices, "{", `"pump-%d":[{"ts":1790000000000,"values":`+values+`}]`, ",", "}")},
		{"senml", repeated(devices, "[", `{"bn":"pump-%d/","bt":1790000000,"n":"m.rpm","v":1450},{"n":"m.temp","v":71.25},{"n":"m.bar","v":3.5},{"n":"m.amps","v":12.125}`, ",", "]")},
		{"cbor", senMLAsCBOR(devices)},
	}
}

func TestEveryFormatGivesTheSameRecordOverHTTPAndMQTT(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Mappings = []mapping.Config{{Topic: []string{"fleet"}}} })
	d, _ := dial(t, g, 4, "formats", "")
	all := payloads(1)
	for i, p := range all {
		g.expect(g.post(readings, p.body), 200, `"accepted":1`)
		d.send(d.publish(qos1, uint16(i+1), "fleet", p.body))
		d.expect(0x40, 0, byte(i+1))
	}
	const want = `{"device":"pump-0","ts":1790000000000000000,"values":{"m.rpm":1450,"m.temp":71.25,"m.bar":3.5,"m.amps":12.125}}`
	records := g.records()
	if len(records) != 2*len(all) {
		t.Fatalf("%d records, want %d", len(records), 2*len(all))
	}
	for i, record := range records {
		if string(record.Value) != want {
			t.Errorf("%s gave %s", all[i/2].format, record.Value)
		}
	}
}

func TestEveryFormatIsHeldToTheTokenAndTheLimits(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Limits.MaxNameBytes = len("pump-0/") })
	secret := g.token(access.Token{Scope: access.Write, Device: "pump-0"})
	for _, p := range payloads(2) {
		g.expect(g.post(readings+"?p="+secret, p.body), 403, "pump-1")
		g.expect(g.post(readings, strings.ReplaceAll(p.body, "pump-", "pump\x7f")), 400, `"accepted":0`, "control character")
	}
	g.expect(g.post(readings, "ID=a&too_long=1"), 400, "limits.max_name_bytes")
	g.expect(g.post(readings, "ID=a"+strings.Repeat("&v=1", 10_001)), 400, "limits.max_values")
	g.expectStored()
}

func TestAWebhooksBadMessageIsKeptWithoutItsSecrets(t *testing.T) {
	g := start(t, func(cfg *config.Config) {
		cfg.Access.Mode = config.AccessToken
		cfg.Mappings = []mapping.Config{{Preset: "ttn"}, {Preset: "ecowitt"}, {Preset: "thingsboard"}}
	})
	secret := g.token(access.Token{Scope: access.Write, Device: "roof"})
	const undecoded = `{"end_device_ids":{"device_id":"roof"},"uplink_message":{"frm_payload":"AA=="}}`
	g.expect(g.post("/v1/ttn?p="+secret, undecoded), 202, "kept as a dead letter", "decoded_payload")
	g.expect(g.post("/data/report/"+secret, "PASSKEY=hush&tempf=40.5"), 200)
	g.expect(g.post("/data/report/"+secret, "PASSKEY=hush&dateutc=1971-01-01+00:00:00&tempf=1"), 202, "limits.earliest")
	g.expect(g.post("/data/report/", "PASSKEY=hush&tempf=2"), 401)
	g.expect(g.post("/api/v1/"+secret+"/telemetry", `{"rpm":9}`), 200)
	g.expect(g.post("/api/v1/guessed/telemetry", `{"rpm":8}`), 401)
	g.expectStored("dead: "+undecoded, "roof tempf=40.5", "dead: dateutc=1971-01-01+00:00:00&tempf=1", "roof rpm=9")
	if slices.ContainsFunc(g.records(), func(r *kgo.Record) bool { return strings.Contains(fmt.Sprintf("%s %s", r.Key, r.Headers), secret) }) {
		t.Error("a dead letter holds the token")
	}
}

// BenchmarkFormats sends the same readings in every format: 1,000 in each request, and one in each of 1,000 MQTT messages.
func BenchmarkFormats(b *testing.B) {
	const count, values = 1000, 4
	withUnits := func(devices int) []payload {
		// A unit is a tag, so in any format each value is then a reading, and a record, of its own.
		var tagged []string
		for _, v := range [][2]string{{`"m.rpm":1450`, "1/min"}, {`"m.temp":71.25`, "Cel"}, {`"m.bar":3.5`, "Pa"}, {`"m.amps":12.125`, "A"}} {
			tagged = append(tagged, `{"device":"pump-%[1]d","ts":1790000000000,"values":{`+v[0]+`},"tags":{"unit":"`+v[1]+`"}}`)
		}
		return append(payloads(devices),
			payload{"json-with-units", repeated(devices, "", strings.Join(tagged, "\n"), "\n", "")},
			payload{"cbor-with-units", senMLAsCBOR(devices, "1/min", "Cel", "Pa", "A")})
	}
	measure := func(name string, prepare func(*testing.B, *running) (send func())) {
		b.Run(name, func(b *testing.B) {
			cfg := settings(testenv.Kafka(b))
			cfg.Mappings = []mapping.Config{{Topic: []string{"fleet"}}, {Preset: "shelly"}}
			for send := prepare(b, startWith(b, cfg)); b.Loop(); {
				send()
			}
			b.ReportMetric(float64(b.N*count*values)/b.Elapsed().Seconds(), "values/s")
		})
	}
	for _, p := range withUnits(count) {
		measure("http/"+p.format, func(_ *testing.B, g *running) func() {
			return func() { g.expect(g.post(readings, p.body), 200) }
		})
	}
	shelly := payload{"shelly", `{"src":"pump-0","dst":"pump-0/events","method":"NotifyStatus","params":{"ts":1790000000.25,"m":{"id":0,"rpm":1450,"temp":71.25,"bar":3.5,"amps":12.125}}}`}
	for _, p := range append(withUnits(1), shelly) {
		measure("mqtt/"+p.format, func(b *testing.B, g *running) func() {
			d, _ := dial(b, g, 4, "bench", "")
			topic := "fleet"
			if p == shelly {
				topic = "pump-0/events/rpc"
			}
			var burst []byte
			for id := range uint16(count) {
				burst = append(burst, d.publish(qos1, id+1, topic, p.body)...)
			}
			return func() {
				d.send(burst)
				if _, err := d.in.Discard(count * len("\x40\x02id")); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
