package console

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/saltline/saltline/internal/admin/status"
	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/query/queryapi"
)

// register adds the routes under /console/. They are for the page alone, and change with it.
func (c *Console) register(mux *http.ServeMux) {
	mux.Handle("GET /console/traffic", c.guarded(access.Read, panelOf(c.sources.view, judgeTraffic)))
	mux.Handle("GET /console/status", c.guarded(access.Read, panelOf(c.sources.status, func(r *status.Report) []status.Problem { return r.Problems })))
	mux.Handle("GET /console/shards", c.guarded(access.Read, panelOf(c.sources.shards, judgeShards)))
	mux.Handle("GET /console/letters", c.guarded(access.Read, panelOf(c.sources.letters, nil)))
	mux.Handle("POST /console/predictions", c.guarded(access.Read, c.predict))
	mux.Handle("POST /console/rules", c.guarded(access.Admin, c.setRule))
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

// panel is facts, and what an operator should do about them.
type panel[V any] struct {
	Value    V                `json:"value"`
	Problems []status.Problem `json:"problems,omitempty"`
}

func panelOf[V any](look func(context.Context) (V, error), judge func(V) []status.Problem) guardedHandler {
	return func(w http.ResponseWriter, r *http.Request, _ *access.Grant) {
		value, err := look(r.Context())
		if err != nil {
			queryapi.Refuse(w, http.StatusServiceUnavailable, err)
			return
		}
		p := panel[V]{Value: value}
		if judge != nil {
			p.Problems = judge(value)
		}
		reply(w, p)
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
