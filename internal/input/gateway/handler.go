package gateway

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/input/intake"
	"github.com/saltline/saltline/internal/input/refusals"
)

type handler struct {
	guard          *access.Guard
	bodies         *bodies
	mapped, influx *intake.Input
	converters     sync.Pool
	requests       *prometheus.CounterVec
	succeeded      map[int]prometheus.Counter // resolved once, for the fast path
}

func newHandler(cfg config.Config, in *intake.Intake, guard *access.Guard, registry *prometheus.Registry, ready func(context.Context) error) http.Handler {
	h := &handler{guard: guard, bodies: newBodies(cfg.Gateway, registry), mapped: in.Input("http"), influx: in.Input("influx")}
	h.converters.New = func() any { return in.NewConverter() }
	h.requests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "saltline_gateway_requests_total", Help: "HTTP requests that sent readings, by the status of the answer.",
	}, []string{"code"})
	registry.MustRegister(h.requests)
	h.succeeded = map[int]prometheus.Counter{http.StatusOK: h.requests.WithLabelValues("200"), http.StatusNoContent: h.requests.WithLabelValues("204")}

	others := http.NewServeMux()
	listen.Probes(others, registry, ready)
	registerInfluxProbes(others, ready)
	others.HandleFunc("/", h.notFound)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/metrics" && guard.Required() && !cfg.Gateway.PublicMetrics:
			// The metrics name the hottest devices.
			if _, err := guard.AuthorizeRequest(r, access.Read); err != nil {
				writeFailure(w, unauthorized(err))
				return
			}
			others.ServeHTTP(w, r)
		case r.Method != http.MethodPost && r.Method != http.MethodPut, path == "/query":
			others.ServeHTTP(w, r)
		case isInfluxWrite(path):
			h.serveWrite(w, r, h.writeInflux)
		default:
			h.serveWrite(w, r, h.writeMapped)
		}
	})
}

// serveWrite runs a handler that either answers, with the status that it returns, or fails.
func (h *handler) serveWrite(w http.ResponseWriter, r *http.Request, write func(http.ResponseWriter, *http.Request) (int, error)) {
	status, err := write(w, r)
	if err != nil {
		h.mapped.Refusals.Record(refusals.Sender{Token: access.PresentedID(access.Secret(r)), From: r.RemoteAddr}, err)
		status = h.refuse(w, r, err)
	}
	if counter, ok := h.succeeded[status]; ok {
		counter.Inc()
	} else {
		h.requests.WithLabelValues(strconv.Itoa(status)).Inc()
	}
}

// refuse answers at once, and then reads what is left of a large body. Many clients
// look for an answer only when they have sent it all, and would see a reset instead.
func (h *handler) refuse(w http.ResponseWriter, r *http.Request, err error) int {
	const (
		drainedByServer = 256 << 10 // net/http reads this much by itself.
		// drainedBodies lets a sender who is a few times over the limit see the 413, and bounds the work.
		drainedBodies = 4
	)
	control := http.NewResponseController(w)
	if 0 <= r.ContentLength && r.ContentLength < drainedByServer || control.EnableFullDuplex() != nil {
		return writeFailure(w, err)
	}
	w.Header().Set("Connection", "close")
	status := writeFailure(w, err)
	if control.Flush() == nil {
		_, _ = io.CopyN(io.Discard, r.Body, drainedBodies*int64(h.bodies.cfg.MaxBody))
	}
	return status
}

var errNotFound = failure{http.StatusNotFound, errors.New("no mapping has this path: POST readings to /v1/readings")}

func (h *handler) notFound(w http.ResponseWriter, r *http.Request) {
	if _, err := h.mapped.Mappings.URL(r.URL); err != nil && !isInfluxWrite(r.URL.Path) {
		writeFailure(w, errNotFound)
		return
	}
	w.Header().Set("Allow", "POST, PUT")
	writeFailure(w, failure{http.StatusMethodNotAllowed, errors.New("send readings with POST")})
}

// writeMapped serves /v1/readings and the paths of the mappings.
func (h *handler) writeMapped(w http.ResponseWriter, r *http.Request) (int, error) {
	route, err := h.mapped.Mappings.URL(r.URL)
	token := route.Token()
	if token != "" && access.Secret(r) == "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	grant, authErr := h.guard.AuthorizeRequest(r, access.Write)
	if authErr != nil {
		return 0, unauthorized(authErr)
	}
	if errors.Is(err, mapping.ErrIgnored) {
		return writeCounts(w, intake.Counts{}), nil
	} else if err != nil {
		return 0, errNotFound
	}
	m := intake.Message{Route: route, Sender: grant}
	if route.Webhook() {
		m.Source = intake.Source{Kind: intake.FromHTTP, Name: pathWithout(r.URL, token)}
	}
	out, err := h.store(r, h.mapped, &m, false)
	switch {
	case err != nil:
		return 0, err
	case out.Rejected > 0 && route.Webhook():
		return writeKept(w, out), nil
	case out.Rejected > 0:
		return writeRejections(w, out, ""), nil
	}
	return writeCounts(w, out.Counts), nil
}

// pathWithout keeps a token that came in the path out of a dead letter.
func pathWithout(u *url.URL, token string) string {
	if token != "" {
		path := strings.ReplaceAll(u.Path+"/", "/"+token+"/", "/-/")
		u = &url.URL{Path: path[:len(path)-1]}
	}
	return u.EscapedPath()
}

// switchOf reads a parameter that is true or false.
func switchOf(u *url.URL, name string, otherwise bool) (bool, error) {
	if !strings.Contains(u.RawQuery, name) || u.Query().Get(name) == "" {
		return otherwise, nil
	}
	on, err := strconv.ParseBool(u.Query().Get(name))
	if err != nil {
		return false, failure{http.StatusBadRequest, errors.New(name + " must be true or false")}
	}
	return on, nil
}

var errEmptyBody = failure{http.StatusBadRequest, errors.New(`the body is empty: a reading looks like {"device":"a","values":{"temp":21.5}}`)}

// store reads the request's body into m and produces its good readings, all or none.
// With whole set, one bad reading keeps the good ones out too.
func (h *handler) store(r *http.Request, input *intake.Input, m *intake.Message, whole bool) (intake.Outcome, error) {
	if err := input.Publisher.Ready(); err != nil {
		return intake.Outcome{}, err
	}
	var err error
	if m.Replace, err = switchOf(r.URL, "replace", false); err != nil {
		return intake.Outcome{}, err
	}
	body, err := h.bodies.read(r)
	if err != nil {
		return intake.Outcome{}, err
	}
	m.Body, m.Arrived, m.From = body.data, time.Now(), r.RemoteAddr
	converter, _ := h.converters.Get().(*intake.Converter)
	batch := input.NewBatch()
	out, err := converter.Add(&batch, m)
	h.converters.Put(converter)
	h.bodies.release(body)                     // The batch has its own copy, and may wait long for Kafka.
	if len(m.Body) == 0 && input == h.mapped { // InfluxDB takes an empty write.
		err = errEmptyBody
	}
	if err != nil {
		batch.Discard()
		return out, err
	}
	if whole && out.Rejected > 0 {
		batch.Drop()
		out.Accepted = 0
	}
	return out, batch.Send()
}
