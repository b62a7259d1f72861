package balance_test

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/testenv"
)

//go:embed testdata/list.v1.yaml
var fixture string

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func pin(device string, buckets int) control.Change {
	return control.Change{Action: control.ActionPin, Device: device, Buckets: buckets}
}

func never(device string) control.Change {
	return control.Change{Action: control.ActionNever, Device: device}
}

func TestListFixture(t *testing.T) {
	want := []control.Change{never("007"), pin("pump-7", 8)}
	want[0].Why, want[1].Expires = "billing needs its order", noon.Add(2*time.Hour)
	for _, text := range []string{fixture, strings.ReplaceAll(fixture, `"`, "")} {
		got, err := balance.ReadList(strings.NewReader(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Error(err, diff)
		}
	}
	var written strings.Builder
	if err := balance.WriteList(&written, want); err != nil || written.String() != fixture {
		t.Error(err, written.String())
	}
}

func TestAnEmptyListCanBeReadBack(t *testing.T) {
	var written strings.Builder
	testenv.Must(t, balance.WriteList(&written, nil))
	if rules, err := balance.ReadList(strings.NewReader(written.String())); err != nil || len(rules) > 0 {
		t.Error(err, rules)
	}
}

func TestBadLists(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "needs",
		"version: 1\n":                    "needs",
		"version: 2\nother: 1":            "newer saltline",
		"version: 1\nrules: []\n---\n{}":  "one YAML document",
		"version: 1\nrules: [{devic: a}]": "devic",
		"version: 1\nrules: [{device: a, action: auto}]":                              "pin or never",
		"version: 1\nrules: [{device: a, action: pin}]":                               "buckets",
		"version: 1\nrules: [{device: a, action: never}, {device: a, action: never}]": "rule 2",
	} {
		if _, err := balance.ReadList(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestDiff(t *testing.T) {
	expired := pin("expired", 2)
	expired.Expires = noon
	current := []control.Change{pin("same", 2), pin("changed", 2), never("dropped"), pin("expired", 2)}
	wanted := []control.Change{pin("same", 2), pin("changed", 4), never("new"), expired}
	if got := fmt.Sprint(balance.Diff(current, wanted, noon)); got != "[pin changed to 4 buckets never new auto dropped auto expired]" {
		t.Error(got)
	}
}
