package queryapi

import (
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"go.yaml.in/yaml/v3"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/query"
	"github.com/saltline/saltline/internal/testenv"
)

const storedRows = 2*query.MaxRows + 500

type fixture struct {
	*API
	*httptest.Server
	t       *testing.T
	cluster *cluster.Cluster
	tokens  *access.Store
}

// newFixture serves a device "d" whose values, 0 and up, all have the same time.
func newFixture(t *testing.T) fixture {
	t.Helper()
	cfg, log, mux := testenv.Config(t), slog.New(slog.DiscardHandler), http.NewServeMux()
	c, err := connect.Cluster(cfg.ClickHouse)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	_, err = schema.Migrate(t.Context(), c, schema.ByDay)
	testenv.Must(t, err)
	testenv.Must(t, c.Conn().Exec(t.Context(), "INSERT INTO "+testenv.ValueTable(t, c.Conn(), c.Database)+" (device, metric, ts, value) SELECT 'd', 'm', now64(9), number FROM numbers(?)", storedRows))
	tokens, err := access.Follow(t.Context(), cfg, log)
	testenv.Must(t, err)
	t.Cleanup(tokens.Close)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	api := New(query.NewReader(c, cfg.Query), cfg.Query, tokens.Guard(server.Listener.Addr()), prometheus.NewRegistry(), log)
	api.Register(mux)
	return fixture{api, server, t, c, tokens}
}

func (f fixture) get(target string) (*http.Response, string) {
	f.t.Helper()
	response, err := f.Client().Get(f.URL + target)
	testenv.Must(f.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.Must(f.t, err)
	return response, string(body)
}

func TestLinksLeadThroughEveryRowOnce(t *testing.T) {
	f := newFixture(t)
	seen := make(map[float64]int)
	for parameters := "?device=d&from=-1h&limit=7000"; parameters != ""; {
		response, body := f.get("/v1/series" + parameters)
		var page struct {
			Rows []query.Value
			Next string
		}
		testenv.Must(t, json.Unmarshal([]byte(body), &page))
		for _, row := range page.Rows {
			seen[*row.Value]++
		}
		parameters = strings.TrimSuffix(strings.TrimPrefix(response.Header.Get("Link"), "<"), `>; rel="next"`)
		if (page.Next == "") != (parameters == "") || !strings.Contains(parameters, page.Next) {
			t.Fatalf("next is %q, and the link %q", page.Next, parameters)
		}
	}
	if most := slices.Max(slices.Collect(maps.Values(seen))); len(seen) != storedRows || most != 1 {
		t.Errorf("%d of %d rows came, up to %d times", len(seen), storedRows, most)
	}
}

func TestCSVIsWholeOrVisiblyBroken(t *testing.T) {
	f := newFixture(t)
	response, body := f.get("/v1/series?device=d&format=csv")
	records, err := csv.NewReader(strings.NewReader(body)).ReadAll()
	if err != nil || len(records) != 1+storedRows || strings.Count(body, "device") != 1 || response.Header.Get("Link") != "" {
		t.Errorf("%d records, %v, with the headers %v", len(records), err, response.Header)
	}

	// ClickHouse goes away as the first page is sent.
	defer func() {
		if recovered := recover(); recovered != http.ErrAbortHandler { //nolint:errorlint // a panic's value
			t.Errorf("the download ended with %v, and not with a broken connection", recovered)
		}
	}()
	request := httptest.NewRequest(http.MethodGet, f.URL+"/v1/series?device=d&format=csv&from=-2h", nil)
	f.Config.Handler.ServeHTTP(onWrite{httptest.NewRecorder(), func() { _ = f.cluster.Close() }}, request)
}

type onWrite struct {
	http.ResponseWriter
	call func()
}

func (w onWrite) Write(body []byte) (int, error) {
	w.call()
	return w.ResponseWriter.Write(body)
}

func TestThousandsOfReadersOfARelativeTimeShareQueries(t *testing.T) {
	f := newFixture(t)
	start := time.Now()
	var readers sync.WaitGroup
	for i := range 5000 {
		readers.Go(func() {
			// The order of the parameters does not matter either.
			target := []string{"/v1/series?device=d&from=-1h&step=1m", "/v1/series?step=1m&from=-1h&device=d"}[i%2]
			for range 3 {
				response := httptest.NewRecorder()
				f.Config.Handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, f.URL+target, nil))
				if !strings.Contains(response.Body.String(), fmt.Sprintf(`"count":%d`, storedRows)) {
					t.Errorf("got %d: %s", response.Code, response.Body)
				}
				time.Sleep(400 * time.Millisecond)
			}
		})
	}
	readers.Wait()
	var sample dto.Metric
	testenv.Must(t, f.metrics.seconds.Write(&sample))
	if queries, seconds := sample.GetHistogram().GetSampleCount(), time.Since(start).Seconds(); float64(queries) > seconds+1 {
		t.Errorf("%d queries in %.1f s", queries, seconds)
	}
}

func TestRefusals(t *testing.T) {
	f := newFixture(t)
	expect := func(target string, status int, want string) {
		t.Helper()
		response, body := f.get(target)
		var refusal struct{ Error string }
		if json.Unmarshal([]byte(body), &refusal) != nil || response.StatusCode != status || !strings.Contains(refusal.Error, want) {
			t.Errorf("%s: %d %s, want %d with %q", target, response.StatusCode, body, status, want)
		}
	}
	for target, want := range map[string]string{
		"/v1/series":                     "name a device",
		"/v1/series?device=d&metrik=m":   `no parameter "metrik"`,
		"/v1/latest?device=d&from=-1h":   `no parameter "from"`,
		"/v1/series?device=d&wide=maybe": "true or false",
		"/v1/series?device=d&to=1&to=2":  "only once",
		"/v1/series?device=100%":         "percent-encode",
		"/v1/devices?limit=0":            "from 1 to 10000",
		"/v1/devices?limit=-1":           "from 1 to 10000",
		"/v1/devices?format=table":       "json or csv",
		"/v1/series?device=d&from=today": "such as -1h",
	} {
		expect(target, http.StatusBadRequest, want)
	}
	f.patience = time.Millisecond
	for range cap(f.running) {
		f.running <- struct{}{}
	}
	expect("/v1/metrics", http.StatusTooManyRequests, "query.concurrency")
	<-f.running
	f.patience = queueTime
	testenv.Must(t, f.cluster.Conn().Exec(t.Context(), "DROP DATABASE "+f.cluster.Database))
	expect("/v1/devices", http.StatusServiceUnavailable, "ingest migrate")
}

func TestSpecificationIsInStep(t *testing.T) {
	type parameter struct {
		Ref  string `yaml:"$ref"`
		Name string
	}
	var spec struct {
		Paths      map[string]map[string]struct{ Parameters []parameter }
		Components struct {
			Parameters map[string]parameter
			Schemas    map[string]struct {
				Required   []string
				Properties map[string]yaml.Node
			}
		}
	}
	testenv.Must(t, yaml.Unmarshal(specification, &spec))
	if len(spec.Paths) != len(routes()) {
		t.Errorf("%d paths are described, and %d served", len(spec.Paths), len(routes()))
	}
	for _, route := range routes() {
		var described []string
		for _, p := range spec.Paths[route.path()]["get"].Parameters {
			if name, shared := strings.CutPrefix(p.Ref, "#/components/parameters/"); shared {
				p = spec.Components.Parameters[name]
			}
			described = append(described, p.Name)
		}
		if !slices.Equal(described, route.parameters) || len(spec.Paths[route.path()]) != 1 {
			t.Errorf("%s takes %q, and is described with %q", route.path(), route.parameters, described)
		}
	}
	figures := slices.Sorted(slices.Values(strings.Split("device,metric,ts,tags,"+query.Aggregates, ",")))
	if described := slices.Sorted(maps.Keys(spec.Components.Schemas["Step"].Properties)); !slices.Equal(described, figures) {
		t.Errorf("a Step can have %q, and is described with %q", figures, described)
	}
	for name, row := range map[string]query.Row{"Value": &query.Value{}, "Metric": &query.Metric{}, "Device": &query.Device{}} {
		encoded, err := json.Marshal(row)
		testenv.Must(t, err)
		var members map[string]json.RawMessage
		testenv.Must(t, json.Unmarshal(encoded, &members))
		sent, described := slices.Sorted(maps.Keys(members)), spec.Components.Schemas[name]
		if !slices.Equal(sent, slices.Sorted(maps.Keys(described.Properties))) || !slices.Equal(sent, slices.Sorted(slices.Values(described.Required))) {
			t.Errorf("a %s has %q, and is described with %q", name, sent, described.Required)
		}
	}
}

func TestALimitedTokenSeesOnlyItsDevices(t *testing.T) {
	f := newFixture(t)
	conn, database := f.cluster.Conn(), f.cluster.Database
	testenv.Must(t, conn.Exec(t.Context(), "INSERT INTO "+testenv.ValueTable(t, conn, database)+
		" (device, metric, ts, value) VALUES ('a/1', 'own', now(), 1), ('a/1', 'own', now(), 2), ('z/1', 'secret', now(), 3), ('z/1', 'secret', now(), 4)"))
	testenv.Must(t, conn.Exec(t.Context(), "INSERT INTO "+database+".devices_local (device, site) VALUES ('a/1', 'north'), ('z/1', 'north'), ('z/2', 'north')"))
	issued, err := f.tokens.Create(t.Context(), access.Token{Scope: access.Read, Prefix: "a/"}, access.Token{Scope: access.Read, Device: "a/1"})
	testenv.Must(t, err)
	for _, token := range issued {
		ask := func(target string) (status int, body string) {
			request, response := httptest.NewRequest(http.MethodGet, f.URL+target, nil), httptest.NewRecorder()
			request.Header.Set("Authorization", "Bearer "+token.Secret.Reveal())
			f.Config.Handler.ServeHTTP(response, request)
			return response.Code, response.Body.String()
		}
		testenv.Eventually(t, func() error {
			if status, body := ask("/v1/latest?device=a/1"); status != http.StatusOK {
				return fmt.Errorf("%d: %s", status, body)
			}
			return nil
		})
		for _, target := range []string{
			"/v1/devices", "/v1/devices?search=north", "/v1/devices?site=north", "/v1/metrics", "/v1/latest?site=north",
			"/v1/series?site=north", "/v1/series?site=north&wide", "/v1/series?site=north&step=1h&agg=twa&wide&format=csv",
		} {
			// The first answer, which is for a reader without limits, is still in the cache when the second is asked for.
			_, all := f.get(target)
			status, limited := ask(target)
			leaks := func(body string) bool { return strings.Contains(body, "z/") || strings.Contains(body, "secret") }
			if !leaks(all) || status != http.StatusOK || leaks(limited) || !strings.Contains(limited, "a/1") && !strings.Contains(limited, "own") {
				t.Errorf("%s gives\n%s\nand with %+v, %d\n%s", target, all, token.Token, status, limited)
			}
		}
		for _, target := range []string{"/v1/series?device=z/1", "/v1/latest?device=a/1&device=z/1", "/v1/metrics?device=z/1", "/v1/devices?device=z/1"} {
			if status, body := ask(target); status != http.StatusForbidden {
				t.Errorf("%s: %d %s", target, status, body)
			}
		}

		var first struct{ Next string }
		_, body := ask("/v1/series?site=north&limit=1")
		testenv.Must(t, json.Unmarshal([]byte(body), &first))
		cursor, err := base64.RawURLEncoding.DecodeString(first.Next)
		testenv.Must(t, err)
		edited := base64.RawURLEncoding.EncodeToString([]byte(strings.NewReplacer("a/1", "z/1", "own", "secret").Replace(string(cursor))))
		if status, body := ask("/v1/series?site=north&limit=1&cursor=" + edited); status != http.StatusOK || !strings.Contains(body, `"rows":[]`) {
			t.Errorf("a cursor that names another device: %d %s", status, body)
		}
	}
}

func TestParquetIsWhole(t *testing.T) {
	_, body := newFixture(t).get("/v1/series?device=d&format=parquet")
	file, err := parquet.OpenFile(strings.NewReader(body), int64(len(body)))
	if testenv.Must(t, err); file.NumRows() != storedRows {
		t.Errorf("%d rows, want %d", file.NumRows(), storedRows)
	}
}
