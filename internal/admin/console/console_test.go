package console_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/admin/console"
	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

const pin = `{"action":"pin","device":"pump","buckets":2}`

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

// background runs a service until the test ends or stop is called.
func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

// prepared returns settings whose topic and tables exist, and a member that is not running yet.
func prepared(t *testing.T) (config.Config, *ingest.Service) {
	t.Parallel()
	return prepare(t, testenv.Config(t))
}

func prepare(t *testing.T, cfg config.Config) (config.Config, *ingest.Service) {
	cfg.Console.Listen, cfg.Kafka.Partitions = "127.0.0.1:0", 8
	member, err := ingest.New(cfg, prometheus.NewRegistry(), quiet())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = member.Close() })
	testenv.Must(t, member.Prepare(t.Context()))
	return cfg, member
}

// serve returns the address of a running console, on loopback whatever it listens on.
func serve(t *testing.T, cfg config.Config) (url string, stop func()) {
	c, err := console.Open(t.Context(), cfg, prometheus.NewRegistry(), quiet())
	testenv.Must(t, err)
	return "http://127.0.0.1" + c.URL()[strings.LastIndex(c.URL(), ":"):], background(t, c.Run)
}

// call makes a GET, or a POST if there is a body. The headers are names and values in turn.
func call(t *testing.T, url, body string, headers ...string) (*http.Response, string) {
	t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	testenv.Must(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.Must(t, err)
	return response, string(text)
}

func produce(t *testing.T, cfg config.Config, values ...string) {
	t.Helper()
	client := testenv.KafkaClient(t, cfg.Kafka, kgo.DefaultProduceTopic(cfg.Kafka.Topic))
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, kgo.StringRecord(value))
	}
	testenv.Must(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

// heat sends readings until it is stopped: from each hot device, in two series, as many as from all the rest.
func heat(t *testing.T, cfg config.Config, hot ...string) (stop func()) {
	p, err := wiring.Publisher(t.Context(), cfg, prometheus.NewRegistry(), quiet())
	testenv.Must(t, err)
	return background(t, func(ctx context.Context) error {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			var readings []reading.Reading
			for i := range 100 {
				values := []reading.Value{reading.Int("<b>rpm", int64(i))}
				readings = append(readings, reading.Reading{Device: fmt.Sprint("meter-", i), Values: values})
				for _, device := range hot {
					readings = append(readings, reading.Reading{Device: device, Values: values, Tags: []reading.Tag{{Name: "side", Value: fmt.Sprint(i % 2)}}})
				}
			}
			if err := p.Publish(ctx, readings...); err != nil && ctx.Err() == nil {
				t.Log(err)
			}
		}
		return p.Close(context.WithoutCancel(ctx))
	})
}

// guardedRoutes gives the body for each route that reads or changes anything.
func guardedRoutes() map[string]string {
	return map[string]string{
		"/console/session": "", "/console/watches": "", "/console/refusals": "",
		"/console/traffic": "", "/console/status": "", "/console/shards": "", "/console/letters": "",
		"/v1/devices": "", "/v1/metrics": "", "/v1/latest?device=a": "", "/v1/series?device=a": "",
		"/console/predictions": pin, "/console/rules": pin,
	}
}

func issue(t *testing.T, cfg config.Config, token access.Token) (secret string) {
	t.Helper()
	tokens, err := access.Open(t.Context(), cfg, quiet())
	testenv.Must(t, err)
	defer tokens.Close()
	token.Name = "night " + string(token.Scope)
	issued, err := tokens.Create(t.Context(), token)
	testenv.Must(t, err)
	return issued[0].Secret.Reveal()
}

func rules(t *testing.T, cfg config.Config) []control.Change {
	t.Helper()
	cluster, err := balance.Connect(t.Context(), cfg)
	testenv.Must(t, err)
	defer cluster.Close()
	rules, err := cluster.Rules(t.Context())
	testenv.Must(t, err)
	return rules
}

func ruleOf(t *testing.T, cfg config.Config, device string) control.Change {
	t.Helper()
	return control.State{}.With(rules(t, cfg)...).Devices[device]
}

func TestOffLoopbackEachRouteNeedsItsToken(t *testing.T) {
	cfg, _ := prepared(t)
	cfg.Console.Listen = "0.0.0.0:0"
	write, read, admin := issue(t, cfg, access.Token{Scope: access.Write}), issue(t, cfg, access.Token{Scope: access.Read}), issue(t, cfg, access.Token{Scope: access.Admin})
	url, _ := serve(t, cfg)
	for path, body := range guardedRoutes() {
		statuses := map[string]int{"": 401, "slt_unknown": 401, write: 403, read: 200, admin: 200}
		if path == "/console/rules" {
			statuses[read] = 403
		}
		for secret, want := range statuses {
			if response, text := call(t, url+path, body, "Authorization", "Bearer "+secret); response.StatusCode != want {
				t.Errorf("%s: %d %s, want %d", path, response.StatusCode, text, want)
			}
		}
	}
	if got := rules(t, cfg); len(got) != 1 || got[0].By != "console, with token night admin" {
		t.Errorf("the rules are %+v", got)
	}
}

func TestOtherSitesCanNeitherReadNorDriveItOnLoopback(t *testing.T) {
	cfg, _ := prepared(t)
	url, _ := serve(t, cfg)
	for path, body := range guardedRoutes() {
		for _, headers := range [][]string{
			{"Origin", "https://other.example"},
			{"Origin", "null"},
			{"Sec-Fetch-Site", "cross-site"},
			{"Sec-Fetch-Site", "same-site", "Origin", "http://127.0.0.1:1"},
			// A page whose own name resolves to 127.0.0.1.
			{"Sec-Fetch-Site", "same-origin", "Origin", "http://other.example", "Host", "other.example"},
		} {
			if response, text := call(t, url+path, body, headers...); response.StatusCode != http.StatusForbidden {
				t.Errorf("%s with %q: %d %s", path, headers, response.StatusCode, text)
			}
		}
	}
	if got := rules(t, cfg); len(got) > 0 {
		t.Errorf("the rules are %+v", got)
	}
	page, _ := call(t, url, "")
	if policy := page.Header.Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the page's policy is %q", policy)
	}
}

func TestBadRulesAreRefusedWithTheReason(t *testing.T) {
	cfg, _ := prepared(t)
	url, _ := serve(t, cfg)
	for body, want := range map[string]string{
		`{"action":"pin","device":"a","buckets":9}`:  "has 8 partitions",
		`{"action":"never","device":""}`:             "needs a device",
		`{"action":"never","device":"a","for":"ye"}`: "not a duration",
		`{"action":"mode"}`:                          "pin, never or auto",
		`{"why":"` + strings.Repeat("x", 1<<15):      "too large",
	} {
		if response, text := call(t, url+"/console/rules", body); response.StatusCode != http.StatusBadRequest || !strings.Contains(text, want) {
			t.Errorf("%.60s: %d %s, want %q", body, response.StatusCode, text, want)
		}
	}
}

func TestMetricsShowTheLagWhileNoMemberRuns(t *testing.T) {
	cfg, member := prepared(t)
	url, _ := serve(t, cfg)
	expect := func(lines ...string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			_, text := call(t, url+"/metrics", "")
			for _, line := range lines {
				if !strings.Contains(text, "\nsaltline_pipeline_"+line+"\n") {
					return fmt.Errorf("no %s in\n%s", line, text)
				}
			}
			return nil
		})
	}
	produce(t, cfg, `{"device":"a","values":{"v":1}}`, "not JSON")
	expect("members 0", "lag_records 2", `readable{server="kafka"} 1`, `readable{server="clickhouse"} 1`)
	background(t, member.Run)
	expect("members 1", "lag_records 0", "dead_letters 1", "expired_offsets 0")
}

func TestASkewUnderRecommendComesWithItsRemedy(t *testing.T) {
	cfg, _ := prepared(t)
	cfg.Salting.Mode, cfg.Salting.MinRate = "recommend", 10
	url, _ := serve(t, cfg)
	heat(t, cfg, "pump")
	testenv.Eventually(t, func() error {
		if _, text := call(t, url+"/console/status", ""); !strings.Contains(text, "'saltline salt mode auto' makes it 1.") {
			return fmt.Errorf("no remedy in %s", text)
		}
		return nil
	})
}

func TestAStoppedConsoleLeavesNoGoroutine(t *testing.T) {
	cfg, _ := prepare(t, testenv.Config(t))
	cfg.Watches = []config.Watch{{Name: "silent", Silent: time.Minute}}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	url, stop := serve(t, cfg)
	for path, body := range guardedRoutes() {
		call(t, url+path, body)
	}
	stop()
	http.DefaultClient.CloseIdleConnections()
}
