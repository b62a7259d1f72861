// Package queryapi serves the query package over HTTP, as openapi.yaml describes.
//
// Readers who ask the same question share one query and, for a second, its
// encoded answer. However popular a device is, it costs ClickHouse about one
// query a second.
package queryapi

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/query"
	"github.com/saltline/saltline/internal/support/memo"
)

const (
	answerLifetime = time.Second
	// queueTime is how long a query waits for its turn before it is refused.
	queueTime = 5 * time.Second
	// sendTime is how long a reader may hold on to a page by not reading it.
	sendTime = 30 * time.Second
)

var errBusy = errors.New("too many different queries at once: try again, or raise query.concurrency")

//go:embed openapi.yaml
var specification []byte

// API is the routes under /v1/ and their description.
type API struct {
	reader  *query.Reader
	guard   *access.Guard
	log     *slog.Logger
	metrics *metrics
	answers *memo.Cache[answer]
	// running holds one element for each query in ClickHouse.
	running  chan struct{}
	patience time.Duration
}

// answer is an encoded page. It keeps its rows only for Parquet, which cannot be encoded a page at a time.
type answer struct {
	query.Page
	body []byte
}

// New returns an API that answers those whom guard lets read.
func New(reader *query.Reader, limits config.Query, guard *access.Guard, registerer prometheus.Registerer, log *slog.Logger) *API {
	return &API{
		reader: reader, guard: guard, log: log, metrics: newMetrics(registerer),
		answers: memo.New(answerLifetime, int64(limits.CacheMemory), func(a answer) int { return cap(a.body) + a.Memory() }),
		running: make(chan struct{}, limits.Concurrency), patience: queueTime,
	}
}

// Register adds the API's routes to mux.
func (a *API) Register(mux *http.ServeMux) {
	for _, route := range routes() {
		mux.HandleFunc("GET "+route.path(), func(w http.ResponseWriter, r *http.Request) {
			status := a.serve(w, r, route)
			a.metrics.requests.WithLabelValues(string(route.kind), strconv.Itoa(status)).Inc()
		})
	}
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(specification)
	})
}

func (a *API) serve(w http.ResponseWriter, r *http.Request, route route) (status int) {
	grant, err := a.guard.AuthorizeRequest(r, access.ReadDevices)
	if err != nil {
		return Refuse(w, access.Status(err), err)
	}
	q, err := route.parse(r.URL.RawQuery)
	if err != nil {
		return Refuse(w, http.StatusBadRequest, err)
	}
	for _, device := range q.Named() {
		if err := grant.CheckDevice(device); err != nil {
			return Refuse(w, access.Status(err), err)
		}
	}
	// As part of the question, the token's limits are part of the cache's key too.
	q.Within = query.Scope{Device: grant.Device, Prefix: grant.Prefix}
	first, err := a.answer(r.Context(), q)
	if err != nil {
		return Refuse(w, statusOf(err), err)
	}
	w.Header().Set("Content-Type", contentTypes[q.format])
	if first.Notice != "" {
		w.Header().Set("Saltline-Notice", first.Notice)
	}
	if first.Next != "" && !q.whole {
		parameters := r.URL.Query()
		parameters.Set("cursor", first.Next)
		w.Header().Set("Link", fmt.Sprintf(`<%s>; rel="next"`, &url.URL{RawQuery: parameters.Encode()}))
	}
	answers, out := a.following(r.Context(), q, first), deadlineWriter{w}
	if q.format == query.Parquet {
		// The export fails only if the reader has left.
		_ = query.Export(out, q.format, func(yield func(query.Page, error) bool) {
			answers(func(next answer) bool { return yield(next.Page, nil) })
		})
	} else {
		answers(func(next answer) bool {
			_, err := out.Write(next.body)
			return err == nil
		})
	}
	return http.StatusOK
}

// following yields an answer and, if the question is for the whole result, those after it.
func (a *API) following(ctx context.Context, q question, next answer) iter.Seq[answer] {
	return func(yield func(answer) bool) {
		for yield(next) && q.whole && next.Next != "" {
			q.Cursor, q.continued = next.Next, true
			var err error
			if next, err = a.answer(ctx, q); err != nil {
				// The status has gone out. Only a broken connection can say that the file is not whole.
				panic(http.ErrAbortHandler)
			}
		}
	}
}

// deadlineWriter gives each write sendTime.
type deadlineWriter struct{ http.ResponseWriter }

func (w deadlineWriter) Write(body []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(sendTime)) // A server's own writers all support it.
	return w.ResponseWriter.Write(body)
}

func (a *API) answer(ctx context.Context, q question) (answer, error) {
	return a.answers.Get(ctx, fmt.Sprintf("%#v", q), func(ctx context.Context) (answer, error) {
		select {
		case a.running <- struct{}{}:
			defer func() { <-a.running }()
		case <-time.After(a.patience):
			return answer{}, errBusy
		}
		defer prometheus.NewTimer(a.metrics.seconds).ObserveDuration()
		page, err := a.reader.Page(ctx, q.Request)
		if err != nil {
			a.log.Warn("a query failed", "kind", q.Kind, "error", err)
			return answer{}, err
		}
		return encode(q, page)
	})
}

func encode(q question, page query.Page) (answer, error) {
	encoded := answer{Page: query.Page{Notice: page.Notice, Next: page.Next}}
	switch q.format {
	case query.Parquet:
		encoded.Page = page
	case query.CSV:
		encoded.body = page.CSV(!q.continued)
	default:
		body, err := json.Marshal(page)
		if err != nil {
			return answer{}, err
		}
		body = append(body, '\n')
		encoded.body = body
	}
	return encoded, nil
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, query.ErrTooCostly):
		return http.StatusUnprocessableEntity
	case errors.Is(err, errBusy):
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}

// Refusal is the body of every answer that is not a success.
type Refusal struct {
	Error string `json:"error"`
}

// Refuse answers with an error as JSON, and returns the status that it was given.
func Refuse(w http.ResponseWriter, status int, err error) int {
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(Refusal{err.Error()}) // It fails only if the caller has left.
	return status
}
