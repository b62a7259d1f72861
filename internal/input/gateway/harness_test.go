package gateway

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

// running is a gateway under test.
type running struct {
	*Gateway
	t        testing.TB
	registry *prometheus.Registry
	client   *http.Client
	url      string
	stop     func()
}

func settings(kafka config.Kafka) config.Config {
	cfg := config.Default()
	cfg.Kafka, cfg.Gateway.Listen, cfg.MQTT.Listen = kafka, "127.0.0.1:0", "127.0.0.1:0"
	return cfg
}

// start runs a gateway on the shared broker, after change has had its say.
func start(t *testing.T, change func(*config.Config)) *running {
	t.Helper()
	t.Parallel()
	cfg := settings(testenv.Kafka(t))
	if change != nil {
		change(&cfg)
	}
	return startWith(t, cfg)
}

func startWith(t testing.TB, cfg config.Config) *running {
	t.Helper()
	g := &running{t: t, registry: prometheus.NewRegistry(), client: &http.Client{Transport: &http.Transport{}}}
	var err error
	g.Gateway, err = Open(t.Context(), cfg, g.registry, slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})))
	testenv.Must(t, err)
	g.url = g.URL()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- g.Run(ctx) }()
	g.stop = sync.OnceFunc(func() {
		g.client.CloseIdleConnections()
		cancel()
		if err := <-done; err != nil {
			t.Log("stopping:", err)
		}
	})
	t.Cleanup(g.stop)
	return g
}

type answer struct {
	status int
	header http.Header
	body   string
}

// post sends a body, with headers given as name and value in turn.
func (g *running) post(path, body string, headers ...string) answer {
	g.t.Helper()
	return g.request(http.MethodPost, path, strings.NewReader(body), headers...)
}

func (g *running) request(method, path string, body io.Reader, headers ...string) answer {
	g.t.Helper()
	request, err := http.NewRequestWithContext(g.t.Context(), method, g.url+path, body)
	testenv.Must(g.t, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := g.client.Do(request)
	testenv.Must(g.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	testenv.Must(g.t, err)
	return answer{response.StatusCode, response.Header, string(text)}
}

func (a answer) is(status int, parts ...string) error {
	if a.status != status || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(a.body, part) }) {
		return fmt.Errorf("got %d %.600s, want %d with %q", a.status, a.body, status, parts)
	}
	return nil
}

func (g *running) expect(a answer, status int, parts ...string) {
	g.t.Helper()
	if err := a.is(status, parts...); err != nil {
		g.t.Error(err)
	}
}

// records returns all that the topic holds now.
func (g *running) records() []*kgo.Record {
	g.t.Helper()
	client := testenv.KafkaClient(g.t, g.cfg.Kafka, kgo.ConsumeTopics(g.cfg.Kafka.Topic))
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(g.t.Context(), g.cfg.Kafka.Topic)
	testenv.Must(g.t, err)
	total := 0
	ends.Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	var records []*kgo.Record
	for len(records) < total {
		records = append(records, client.PollFetches(g.t.Context()).Records()...)
	}
	return records
}

// stored describes each record, sorted: "device name=value ..." or "dead: payload".
func (g *running) stored() []string {
	g.t.Helper()
	var lines []string
	for _, record := range g.records() {
		line := "dead: " + string(record.Value)
		if len(record.Headers) == 0 || record.Headers[0].Key != reading.HeaderError {
			var r reading.Reading
			testenv.Must(g.t, new(reading.Decoder).Decode(record.Value, &r))
			line = r.Device
			for _, v := range r.Values {
				line += " " + v.Name + "=" + v.Text
			}
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func (g *running) expectStored(want ...string) {
	g.t.Helper()
	slices.Sort(want)
	if diff := cmp.Diff(want, g.stored()); diff != "" {
		g.t.Errorf("records (-want +got):\n%.3000s", diff)
	}
}

func (g *running) awaitStored(want ...string) {
	g.t.Helper()
	slices.Sort(want)
	testenv.Eventually(g.t, func() error {
		if diff := cmp.Diff(want, g.stored()); diff != "" {
			return fmt.Errorf("records (-want +got):\n%.3000s", diff)
		}
		return nil
	})
}

// metric returns the value of a series that is written with its labels, or -1 if there is none.
func (g *running) metric(series string) int {
	page := httptest.NewRecorder()
	promhttp.HandlerFor(g.registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequestWithContext(g.t.Context(), "GET", "/", nil))
	_, line, _ := strings.Cut(page.Body.String(), "\n"+series+" ")
	value := -1.0
	_, _ = fmt.Sscan(line, &value)
	return int(value)
}

func (g *running) awaitMetric(series string, want int) {
	g.t.Helper()
	testenv.Eventually(g.t, func() error {
		if got := g.metric(series); got != want {
			return fmt.Errorf("%s is %d, want %d", series, got, want)
		}
		return nil
	})
}

func (g *running) token(token access.Token) string {
	g.t.Helper()
	issued, err := g.tokens.Create(g.t.Context(), token)
	testenv.Must(g.t, err)
	return issued[0].Secret.Reveal()
}

// certificate returns the settings of a server on 127.0.0.1, and of a client that trusts it.
func certificate(t *testing.T) (config.ServerTLS, config.TLS) {
	c := testenv.NewCertificate(t)
	return config.ServerTLS{CertFile: c.CertFile, KeyFile: c.KeyFile}, config.TLS{CAFile: c.CertFile}
}

// absentKafka returns settings for a broker that startKafka has yet to start.
func absentKafka(t *testing.T) config.Kafka {
	kafka := config.Default().Kafka
	kafka.Brokers = []string{testenv.FreeAddr(t)}
	return kafka
}

func startKafka(t *testing.T, kafka config.Kafka) *embedded.Broker {
	broker, err := embedded.StartBroker(t.Context(), embedded.BrokerOptions{Port: int(netip.MustParseAddrPort(kafka.Brokers[0]).Port())})
	testenv.Must(t, err)
	t.Cleanup(broker.Close)
	return broker
}
