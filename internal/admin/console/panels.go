package console

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/query/queryapi"
)

// register adds the routes under /console/. They are for the page alone, and change with it.
func (c *Console) register(mux *http.ServeMux) {
	mux.HandleFunc("GET /console/session", c.session)
	mux.Handle("GET /console/traffic", c.guarded(access.Read, panel(c.sources.view)))
	mux.Handle("GET /console/status", c.guarded(access.Read, panel(c.sources.status)))
	mux.Handle("GET /console/shards", c.guarded(access.Read, panel(c.sources.shards)))
	mux.Handle("GET /console/letters", c.guarded(access.Read, panel(c.sources.letters)))
	mux.Handle("GET /console/watches", c.guarded(access.Read, panel(c.watcher.panel)))
	mux.Handle("GET /console/refusals", c.guarded(access.Read, panel(c.sources.refusals)))
	mux.Handle("POST /console/predictions", c.guarded(access.Read, c.predict))
	mux.Handle("POST /console/rules", c.guarded(access.Admin, c.setRule))
}

// session needs neither Kafka nor ClickHouse, so the page also tries out a token on it.
func (c *Console) session(w http.ResponseWriter, r *http.Request) {
	grant, err := c.guard.AuthorizeRequest(r, access.ReadDevices)
	if err != nil {
		queryapi.Refuse(w, access.Status(err), err)
		return
	}
	reply(w, struct {
		Gateway string `json:"gateway"`
		Limited bool   `json:"limited"`
	}{webAddress(c.cfg.Gateway.Listen, c.cfg.Gateway.TLS), grant.Limited()})
}

type guardedHandler func(http.ResponseWriter, *http.Request, *access.Grant)

func (c *Console) guarded(scope access.Scope, handle guardedHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		grant, err := c.guard.AuthorizeRequest(r, scope)
		if err != nil {
			queryapi.Refuse(w, access.Status(err), err)
			return
		}
		handle(w, r, grant)
	}
}

// panel answers with what look finds.
func panel[V any](look func(context.Context) (V, error)) guardedHandler {
	return func(w http.ResponseWriter, r *http.Request, _ *access.Grant) {
		value, err := look(r.Context())
		if err != nil {
			queryapi.Refuse(w, http.StatusServiceUnavailable, err)
			return
		}
		reply(w, value)
	}
}

func reply[V any](w http.ResponseWriter, value V) {
	body, err := json.Marshal(value)
	if err != nil {
		queryapi.Refuse(w, http.StatusInternalServerError, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // It fails only if the caller has left.
}
