package gateway

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/testenv"
)

const (
	readings = "/v1/readings"
	one      = `{"device":"a","v":1}`
)

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestEveryShapeIsInKafkaWhenAnswered(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Mappings = []mapping.Config{{Preset: "chirpstack"}} })
	g.expect(g.post(readings, `{"device":"pump","values":{"rpm":1450,"mode":"eco"}}`), 200, `{"accepted":1,"rejected":0,"skipped_values":0}`)
	g.expect(g.post(readings, `[{"device":"b","v":1},{"device":"b","n":{"m":2}}]`), 200, `"accepted":2`)
	g.expect(g.post(readings, zipped("\ufeff"+one+"\r\n"+one+"\r\n"), "Content-Encoding", "gzip"), 200, `"accepted":2`)
	g.expect(g.post(readings, "[]"), 200, `"accepted":0`)
	g.expect(g.post("/v1/devices/c/readings/temp", "21.5"), 200)
	g.expect(g.post("/v1/chirpstack?event=up", `{"deviceInfo":{"devEui":"0001"},"object":{"depth":2}}`), 200, `"accepted":1`)
	g.expect(g.post("/v1/chirpstack?event=join", `{"deviceInfo":{"devEui":"0001"}}`), 200, `"accepted":0`)
	g.expectStored("pump rpm=1450 mode=eco", "b v=1", "b n.m=2", "a v=1", "a v=1", "c temp=21.5", "0001 depth=2")

	g.expect(g.post(readings, ""), 400, "empty")
	g.expect(g.post(readings, one, "Content-Encoding", "gzip"), 400, "gzip")
	g.expect(g.post(readings, one, "Content-Encoding", "br"), 415)
	g.expect(g.post("/v2/readings", one), 404, readings)
	g.expect(g.request("GET", readings, nil), 405, "POST")
	g.expect(g.request("GET", "/readyz", nil), 200)
	g.expect(g.request("GET", "/metrics", nil), 200, `saltline_gateway_readings_total{input="http",outcome="accepted"} 7`)
}

func TestBadReadingsAreListedAndTheRestStored(t *testing.T) {
	g := start(t, nil)
	huge := `{"device":"a","v":"` + strings.Repeat("x", 2<<20) + `"}`
	a := g.post(readings, strings.Join([]string{one, "", `{"device":"a","ts":"2026-13-45","v":1}`, `{"device":`, huge, `{"v":1}`, one}, "\n"))
	g.expect(a, 400, `"accepted":2,"rejected":4`, `"outcome":"partial"`, "2026-13-45", "invalid JSON", "publisher.max_record_bytes", "no device")
	var got struct {
		Errors []struct{ Position, Line int }
	}
	testenv.Must(t, json.Unmarshal([]byte(a.body), &got))
	if diff := cmp.Diff([]struct{ Position, Line int }{{2, 3}, {3, 4}, {4, 5}, {5, 6}}, got.Errors); diff != "" {
		t.Error(diff)
	}
	g.expectStored("a v=1", "a v=1")
}

func TestRefusedWhileKafkaIsAbsentAndServedOnceItIsThere(t *testing.T) {
	t.Parallel()
	cfg := settings(absentKafka(t))
	cfg.Access.Mode = config.AccessToken
	g := startWith(t, cfg)
	// Not 401: Telegraf would drop its batch for a token that is merely not loaded yet.
	a := g.post("/write", "m,id=a v=1", "Authorization", "Token slt_UNKNOWN")
	g.expect(a, 503, `"outcome":"none"`)
	if a.header.Get("Retry-After") != "1" {
		t.Errorf("Retry-After: %q", a.header.Get("Retry-After"))
	}
	g.expect(g.request("GET", "/readyz", nil), 503)

	broker := startKafka(t, cfg.Kafka)
	testenv.Eventually(t, func() error { return g.request("GET", "/readyz", nil).is(200) })
	secret := g.token(access.Token{Scope: access.Write})
	g.expect(g.post(readings, one, "Authorization", "Bearer "+secret), 200)
	g.expectStored("a v=1")

	broker.Close()
	g.awaitMetric("saltline_publisher_up", 0)
	g.expect(g.post(readings, one, "Authorization", "Bearer "+secret), 503, "unavailable")
}

// silentKafka starts a gateway whose broker takes produce requests and does not
// answer them until release is called.
func silentKafka(t *testing.T, change func(*config.Config)) (g *running, release func()) {
	t.Parallel()
	broker, kafka := testenv.PrivateKafka(t)
	cfg := settings(kafka)
	change(&cfg)
	g = startWith(t, cfg)
	released := make(chan struct{})
	broker.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.SleepControl(func() {
			select {
			case <-released:
			case <-t.Context().Done():
			}
		})
		return nil, nil, false
	})
	return g, func() { close(released) }
}

func TestSilentKafkaGivesUnknownThenOverload(t *testing.T) {
	g, release := silentKafka(t, func(cfg *config.Config) {
		cfg.Publisher.Timeout, cfg.Publisher.MaxBufferedBytes = 200*time.Millisecond, 1000
	})
	defer release()
	g.expect(g.post(readings, strings.Repeat(one, 3)), 504, `"outcome":"unknown"`)
	g.expect(g.post(readings, strings.Repeat(one, 3)), 503, `"outcome":"none"`)
}

func TestLimitsNameTheirSetting(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Gateway.MaxBody, cfg.Gateway.ReadingMemory = 100_000, 1<<20 })
	atLimit := one + strings.Repeat(" ", 100_000-len(one))
	g.expect(g.post(readings, atLimit), 200)
	g.expect(g.post(readings, zipped(atLimit), "Content-Encoding", "gzip"), 200)
	g.expect(g.post(readings, atLimit+" "), 413, "gateway.max_body")
	g.expect(g.request("POST", readings, io.MultiReader(strings.NewReader(atLimit+" "))), 413, "gateway.max_body")
	g.expect(g.post(readings, zipped(strings.Repeat(atLimit, 100)), "Content-Encoding", "gzip"), 413, "gateway.max_body")
	g.expect(g.post(readings, strings.Repeat(one, 4900)), 413, "gateway.reading_memory")
	g.expect(g.post(readings, `{"device":"a","v":`+strings.Repeat("[", 40)+strings.Repeat("]", 40)+"}"), 400, "limits.max_depth")
	g.expect(g.post(readings, `{"device":"a","v":[`+strings.Repeat("1,", 10_000)+"1]}"), 400, "limits.max_values")
	g.expect(g.post(readings, `{"device":"`+strings.Repeat("a", 2000)+`","v":1}`), 400, "limits.max_name_bytes")
	g.expectStored("a v=1", "a v=1")
	g.awaitMetric("saltline_gateway_body_bytes", 0)
	g.awaitMetric("saltline_gateway_reading_bytes", 0)
}

// stall sends the start of a request, and then nothing.
func stall(t *testing.T, g *running, length, sent int) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", g.listener.Addr().String())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", readings, length, strings.Repeat(" ", sent))
	testenv.Must(t, err)
	return conn
}

func TestStalledUploadsHoldOnlyTheirShare(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Gateway.MaxBody, cfg.Gateway.BodyMemory = 100_000, 100_000 })
	large := one + strings.Repeat(" ", 50_000)
	stall(t, g, 100_000, 10)
	g.expect(g.post(readings, large), 200)
	hog := stall(t, g, 100_000, 90_000)
	g.awaitMetric("saltline_gateway_body_bytes", 100_000)
	g.expect(g.post(readings, large), 503, "gateway.body_memory")
	g.expect(g.post(readings, one), 200)
	testenv.Must(t, hog.Close())
	g.awaitMetric("saltline_gateway_body_bytes", 0)
}

func TestSlowSenderIsCutOff(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Gateway.BodyTimeout = 100 * time.Millisecond })
	text, _ := io.ReadAll(stall(t, g, 100, 10))
	if !bytes.HasPrefix(text, []byte("HTTP/1.1 408")) || !bytes.Contains(text, []byte("gateway.body_timeout")) {
		t.Errorf("got %s", text)
	}
}

func TestARefusalReachesASenderThatReadsOnlyAfterWriting(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Gateway.MaxBody = 8 << 20 })
	if text, _ := io.ReadAll(stall(t, g, 24<<20, 24<<20)); !bytes.Contains(text, []byte("gateway.max_body")) {
		t.Errorf("got %s", text)
	}
}

func TestConnectionLimit(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Gateway.MaxConnections = 1 })
	first := stall(t, g, 100, 0)
	g.awaitMetric("saltline_gateway_connections", 1)
	g.expect(g.post(readings, one), 503, "gateway.max_connections")
	testenv.Must(t, first.Close())
	g.awaitMetric("saltline_gateway_connections", 0)
	g.expect(g.post(readings, one), 200)
}

func TestWebPagesCannotWrite(t *testing.T) {
	g := start(t, nil)
	for path, body := range map[string]string{readings: one, "/write": "m,id=a v=1"} {
		g.expect(g.post(path, body, "Origin", "https://other.example", "Content-Type", "text/plain"), 403)
		g.expect(g.post(path, body, "Sec-Fetch-Site", "cross-site"), 403)
	}
	g.expectStored()
}

func TestTokensOverTLS(t *testing.T) {
	files, trust := certificate(t)
	clientTLS, err := trust.Client()
	testenv.Must(t, err)
	g := start(t, func(cfg *config.Config) { cfg.Access.Mode, cfg.Gateway.TLS = config.AccessToken, files })
	g.client.Transport = &http.Transport{TLSClientConfig: clientTLS}
	device, reader := g.token(access.Token{Scope: access.Write, Device: "a"}), g.token(access.Token{Scope: access.Read})
	as := func(secret string) []string { return []string{"Authorization", "Bearer " + secret} }

	g.expect(g.post(readings, one), 401, "saltline token create")
	g.expect(g.post(readings, one, as("slt_WRONG")...), 401)
	g.expect(g.post(readings, one, as(reader)...), 403, "scope write")
	g.expect(g.post(readings, one+`{"device":"b","v":2}`, as(device)...), 403, `"outcome":"none"`, "reading 2")
	g.expect(g.post("/v1/devices/b/readings", one, as(device)...), 403)
	g.expect(g.post("/write?u=x&p="+device, "m,id=b v=3"), 403)
	g.expect(g.post("/write?u=x&p="+device, "m v=4"), 204)
	g.expect(g.post(readings, `{"v":5}`, as(device)...), 200)
	g.expect(g.request("GET", "/metrics", nil, as(device)...), 403)
	g.expect(g.request("GET", "/metrics", nil, as(reader)...), 200)
	g.expect(g.request("GET", "/healthz", nil), 200)
	testenv.Must(t, g.tokens.Revoke(t.Context(), access.IDOf(device)))
	g.expect(g.post(readings, one, as(device)...), 401, "revoked")
	g.expectStored("a m.v=4", "a v=5")
}

func TestPublicMetricsOpenNothingElse(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Access.Mode, cfg.Gateway.PublicMetrics = config.AccessToken, true })
	g.expect(g.request("GET", "/metrics", nil), 200)
	g.expect(g.post(readings, one), 401)
}

func BenchmarkPost(b *testing.B) {
	const json = `{"device":"pump-%d","ts":1790000000123,"values":{"rpm":1450,"temp":71.25,"bar":3.5,"amps":12.125}}` + "\n"
	const line = "m,device=pump-%d rpm=1450,temp=71.25,bar=3.5,amps=12.125 1790000000123000000\n"
	for _, c := range []struct {
		name, path, format string
		size               int
	}{{"single", readings, json, 1}, {"json", readings, json, 1000}, {"influx", "/write", line, 1000}} {
		b.Run(c.name, func(b *testing.B) {
			g, body := startWith(b, settings(testenv.Kafka(b))), ""
			for i := range c.size {
				body += fmt.Sprintf(c.format, i)
			}
			b.ReportAllocs()
			for b.Loop() {
				if a := g.post(c.path, body); a.status >= 300 {
					b.Fatal(a.body)
				}
			}
		})
	}
}

// The readings fill several parts of a batch, by their number and by their size.
func TestAHugeRequestIsStoredWholeAndInOrder(t *testing.T) {
	const small, large = 40_000, 20
	g := start(t, func(cfg *config.Config) { cfg.Kafka.Partitions, cfg.Gateway.ReadingMemory = 1, 20<<20 })
	var body strings.Builder
	for n := range small + large {
		fmt.Fprintf(&body, `{"device":"a","n":%d,"text":"%s"}`+"\n", n, strings.Repeat("x", n/small*300_000))
	}
	g.expect(g.post(readings, body.String()), 200, `"accepted":40020`)
	records := g.records()
	for n, record := range records {
		if !bytes.Contains(record.Value, fmt.Appendf(nil, `"n":%d,`, n)) {
			t.Fatalf("record %d is %.100s", n, record.Value)
		}
	}
	if len(records) != small+large {
		t.Errorf("%d records", len(records))
	}
	g.awaitMetric("saltline_gateway_reading_bytes", 0)
}

func TestAnEscapedSlashBelongsToTheDevice(t *testing.T) {
	g := start(t, nil)
	g.expect(g.post("/v1/devices/hall%2Flamp/readings", `{"v":1}`), 200)
	g.expect(g.post("/v1/devices/a%2Freadings/readings", `{"v":2}`), 200)
	g.expect(g.post("/v1/devices/a%2F50%25%20b/readings/%C2%B0C", "3"), 200)
	g.expect(g.post("/v1/devices/50%252F/readings", `{"v":4}`), 200)
	g.expectStored("hall/lamp v=1", "a/readings v=2", "a/50% b °C=3", "50%2F v=4")
}
