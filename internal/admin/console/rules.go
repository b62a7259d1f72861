package console

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/query/queryapi"
)

const maxRuleBytes = 16 << 10

// readChange reads the form of the page's rule dialog.
func readChange(w http.ResponseWriter, r *http.Request) (control.Change, error) {
	var form struct {
		Action           control.Action
		Device, Why, For string
		Buckets          int
		// Expires keeps the end of the rule that is being edited.
		Expires time.Time
	}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRuleBytes)).Decode(&form); err != nil {
		return control.Change{}, fmt.Errorf("the rule is not valid JSON: %w", err)
	}
	if form.Action != control.ActionPin && form.Action != control.ActionNever && form.Action != control.ActionAuto {
		return control.Change{}, errors.New("the action must be pin, never or auto")
	}
	change := control.Change{Action: form.Action, Device: form.Device, Buckets: form.Buckets, Why: form.Why, Expires: form.Expires}
	if form.For != "" {
		lifetime, err := config.ParseDuration(form.For)
		if err != nil {
			return control.Change{}, err
		}
		change.Expires = time.Now().Add(lifetime).Round(time.Second).UTC()
	}
	return change, change.Validate()
}

func (c *Console) predict(w http.ResponseWriter, r *http.Request, _ *access.Grant) {
	change, err := readChange(w, r)
	if err != nil {
		queryapi.Refuse(w, http.StatusBadRequest, err)
		return
	}
	view, err := c.sources.view(r.Context())
	if err != nil {
		queryapi.Refuse(w, http.StatusServiceUnavailable, err)
		return
	}
	reply(w, struct {
		balance.Prediction
		Partitions []balance.Partition `json:"partitions"`
	}{view.Predict(change), view.Partitions})
}

func (c *Console) setRule(w http.ResponseWriter, r *http.Request, grant *access.Grant) {
	change, err := readChange(w, r)
	if err != nil {
		queryapi.Refuse(w, http.StatusBadRequest, err)
		return
	}
	by := operator(r, grant)
	switch err := c.sources.monitor.Salting.Apply(r.Context(), by, change); {
	case errors.Is(err, balance.ErrInvalid):
		queryapi.Refuse(w, http.StatusBadRequest, err)
	case err != nil:
		queryapi.Refuse(w, http.StatusServiceUnavailable, err)
	default:
		c.log.Info("rule changed", "change", change.String(), "by", by)
		reply(w, struct{}{})
	}
}

// operator is who the history says made a change.
func operator(r *http.Request, grant *access.Grant) string {
	if grant.ID != "" {
		return "console, with token " + cmp.Or(grant.Name, grant.ID)
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return "console, from " + host
}
