package console

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/admin/watch"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/support/pause"
	"github.com/saltline/saltline/internal/support/snapshot"
)

// mostAffected is how many devices of a watch the page lists.
const mostAffected = 200

// watcher checks the watches at an interval, so that their cost does not depend on how often anyone looks.
type watcher struct {
	checker watch.Checker
	watches []config.Watch
	latest  atomic.Pointer[watchPanel]
}

// watchPanel has no results until the first check has ended.
type watchPanel struct {
	Configured int            `json:"configured"`
	At         time.Time      `json:"at,omitzero"`
	Results    []watch.Result `json:"results"`
}

func newWatcher(checker watch.Checker, watches []config.Watch) *watcher {
	w := &watcher{checker: checker, watches: watches}
	w.latest.Store(&watchPanel{Configured: len(watches)})
	return w
}

func (w *watcher) run(ctx context.Context, interval time.Duration, log *slog.Logger) {
	for again := len(w.watches) > 0; again; again = pause.For(ctx, interval) == nil {
		now := time.Now()
		results := w.checker.Check(ctx, w.watches, now)
		for i, r := range results {
			if r.Error != "" && ctx.Err() == nil {
				log.Warn("a watch could not be checked", "watch", r.Name, "error", r.Error)
			}
			results[i].Affected = r.Affected[:min(len(r.Affected), mostAffected)]
		}
		w.latest.Store(&watchPanel{len(w.watches), now, results})
	}
}

func (w *watcher) panel(context.Context) (*watchPanel, error) { return w.latest.Load(), nil }

// The metrics count devices and name none, so there are two series for each watch however large the fleet is.
func (w *watcher) gauges() []snapshot.Family {
	silent, pastLimit, checked := map[string]float64{}, map[string]float64{}, map[string]float64{}
	for _, r := range w.latest.Load().Results {
		switch {
		case r.Error != "":
			checked[r.Name] = 0
		case r.Silence:
			checked[r.Name], silent[r.Name] = 1, float64(r.Devices)
		default:
			checked[r.Name], pastLimit[r.Name] = 1, float64(r.Devices)
		}
	}
	return []snapshot.Family{
		{Name: "watch_silent_devices", Label: "watch", Values: silent, Help: "Devices that have been silent for longer than the watch allows."},
		{Name: "watch_past_limit_devices", Label: "watch", Values: pastLimit, Help: "Devices whose metric is past the watch's limit."},
		{Name: "watch_checked", Label: "watch", Values: checked, Help: "1 if the last check of the watch succeeded. At 0 its count of devices is absent."},
	}
}

// Describe implements [prometheus.Collector].
func (w *watcher) Describe(descs chan<- *prometheus.Desc) { snapshot.Describe(descs, w.gauges()) }

// Collect implements [prometheus.Collector].
func (w *watcher) Collect(samples chan<- prometheus.Metric) { snapshot.Collect(samples, w.gauges()) }
