// Package refusals tells operators whom the gateways have turned away, and why.
//
// Each gateway sums up its refusals in a bounded [Table], and a [Recorder] repeats that
// table on a Kafka topic. So [Read] needs only the topic's last seconds to see all gateways.
package refusals

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/kafka/control"
)

const (
	// mostListed and mostBytes bound a list to about 200 kB, which a gateway sends every few seconds.
	mostListed = 250
	mostBytes  = 256
)

// Sender is who was refused, as far as that is known. Its strings may borrow from a request.
type Sender struct {
	Device string
	// Token is an id, and never a secret.
	Token string
	// From is an MQTT topic or a network address, whose port is dropped.
	From string
}

// Table sums up refusals by sender and kind of reason. When it is full, those
// that were refused longest ago make room. The zero value is empty.
type Table struct {
	entries  map[key]*control.Refusal
	unlisted int64
}

type key struct {
	device, token, from string
	kind                uint64
}

// keyOf tells senders apart by address only if there is no device to go by.
func keyOf(r *control.Refusal) key {
	k := key{device: r.Device, token: r.Token, kind: kindOf(r.Reason)}
	if r.Device == "" {
		k.from = r.From
	}
	return k
}

// kindOf hashes a reason without its quotations and digits, which is where it names the value at fault.
func kindOf(reason string) uint64 {
	kind, quoted := make([]byte, 0, mostBytes), false
	for i := 0; i < len(reason); i++ {
		switch c := reason[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case !quoted && (c < '0' || c > '9'):
			kind = append(kind, c)
		}
	}
	return xxhash.Sum64(kind)
}

// Add counts one refusal.
func (t *Table) Add(sender Sender, reason error, at time.Time) {
	if forbidden, ok := errors.AsType[*access.DeviceError](reason); ok {
		sender.Device = forbidden.Device
	}
	if host, _, err := net.SplitHostPort(sender.From); err == nil && net.ParseIP(host) != nil {
		sender.From = host
	}
	t.add(control.Refusal{
		Device: presentable(sender.Device), Token: sender.Token, From: presentable(sender.From), Reason: presentable(reason.Error()),
		Count: 1, First: at, Last: at,
	})
}

// presentable removes any secret that a sender put in the wrong place, and marks where a long text is cut.
func presentable(text string) string {
	if len(text) > mostBytes {
		text = text[:mostBytes] + "…"
	}
	return strings.ToValidUTF8(access.Redact(text), "\uFFFD")
}

func (t *Table) add(r control.Refusal) {
	if entry, found := t.entries[keyOf(&r)]; found {
		entry.Count += r.Count
		if r.First.Before(entry.First) {
			entry.First = r.First
		}
		if r.Last.After(entry.Last) {
			entry.Last, entry.Reason = r.Last, strings.Clone(r.Reason)
		}
		return
	}
	if t.entries == nil {
		t.entries = map[key]*control.Refusal{}
	}
	// Trimming sorts, so it waits until it can make much room at once.
	if len(t.entries) == 2*mostListed {
		t.trim()
	}
	entry := r
	entry.Device, entry.From, entry.Reason = strings.Clone(r.Device), strings.Clone(r.From), strings.Clone(r.Reason)
	t.entries[keyOf(&entry)] = &entry
}

// trim keeps the latest entries, and returns them latest first.
func (t *Table) trim() []*control.Refusal {
	sorted := slices.SortedFunc(maps.Values(t.entries), func(a, b *control.Refusal) int {
		return cmp.Or(b.Last.Compare(a.Last), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Device, b.Device))
	})
	kept := min(len(sorted), mostListed)
	for _, entry := range sorted[kept:] {
		t.unlisted += entry.Count
		delete(t.entries, keyOf(entry))
	}
	return sorted[:kept]
}

// forget drops the entries that have had no refusal since a time.
func (t *Table) forget(before time.Time) {
	maps.DeleteFunc(t.entries, func(_ key, entry *control.Refusal) bool { return entry.Last.Before(before) })
	if len(t.entries) == 0 {
		t.unlisted = 0
	}
}

// List is a table's refusals, latest first.
type List struct {
	Refusals []control.Refusal `json:"refusals"`
	// Unlisted counts the refusals that there was no room to list.
	Unlisted int64 `json:"unlisted"`
}

func (t *Table) list() List {
	refusals := []control.Refusal{}
	for _, entry := range t.trim() {
		refusals = append(refusals, *entry)
	}
	return List{refusals, t.unlisted}
}

func (t *Table) merge(list List) {
	t.unlisted += list.Unlisted
	for _, r := range list.Refusals {
		t.add(r)
	}
}
