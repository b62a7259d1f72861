package gateway

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/format/influx"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/input/intake"
)

// influxVersion is the API that is spoken. Some clients choose their calls by it.
const influxVersion = "2.0.0"

func isInfluxWrite(path string) bool {
	return path == "/api/v2/write" || path == "/write" || path == "/api/v3/write_lp"
}

// writeInflux serves InfluxDB's write endpoints.
// The organisation, bucket and database are ignored.
func (h *handler) writeInflux(w http.ResponseWriter, r *http.Request) (int, error) {
	grant, err := h.guard.AuthorizeRequest(r, access.Write)
	if err != nil {
		return 0, unauthorized(err)
	}
	precision, err := influx.ParsePrecision(r.URL.Query().Get("precision"))
	if err != nil {
		return 0, failure{http.StatusBadRequest, err}
	}
	partial, err := switchOf(r.URL, "accept_partial", true)
	if err != nil {
		return 0, err
	}
	out, err := h.store(r, h.influx, &intake.Message{Route: mapping.LineProtocol(precision), Sender: grant}, !partial)
	switch {
	case err != nil:
		return 0, err
	case out.Rejected > 0 && partial:
		// By these words clients know not to send the good lines again.
		return writeRejections(w, out, "partial write: "), nil
	case out.Rejected > 0:
		return writeRejections(w, out, ""), nil
	}
	w.WriteHeader(http.StatusNoContent) // Some clients take even 200 for a failure.
	return http.StatusNoContent, nil
}

// registerInfluxProbes adds what Influx clients call before they write.
func registerInfluxProbes(mux *http.ServeMux, ready func(context.Context) error) {
	mux.HandleFunc("GET /ping", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Influxdb-Version", influxVersion)
		w.Header().Set("X-Influxdb-Build", "saltline")
		w.WriteHeader(http.StatusNoContent)
	})
	for pattern, status := range map[string]string{"GET /health": "pass", "GET /ready": "ready"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := ready(r.Context()); err != nil {
				writeFailure(w, err)
				return
			}
			writeJSON(w, http.StatusOK, map[string]string{"name": "saltline", "status": status, "version": influxVersion})
		})
	}
	// Telegraf's InfluxDB 1 output creates its database when it connects.
	mux.HandleFunc("/query", func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxHeaderBytes)
		if !strings.HasPrefix(strings.ToUpper(r.FormValue("q")), "CREATE DATABASE") {
			writeFailure(w, failure{http.StatusBadRequest, errors.New("saltline takes InfluxDB's writes but not its queries: use saltline sql")})
			return
		}
		writeJSON(w, http.StatusOK, map[string][]map[string]int{"results": {{"statement_id": 0}}})
	})
}
