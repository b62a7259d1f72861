package control

import (
	"bytes"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/saltline/saltline/hotdetect"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/salting"
)

var (
	noon    = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	ownID   = [16]byte{1}
	created = Change{Action: ActionCreated, At: noon, By: "saltline", TopicID: formatTopicID(ownID)}
	changes = []Change{
		created,
		{Action: ActionPin, At: noon, By: "ops@hq", Why: "firmware test", Device: "pump-7", Buckets: 8, Expires: noon.Add(2 * time.Hour)},
		{Action: ActionNever, At: noon, By: "ops@hq", Device: "007"},
		{Action: ActionAuto, At: noon, By: "ops@hq", Device: "007"},
		{Action: ActionMode, At: noon, By: "ops@hq", Mode: salting.ModeRecommend},
	}
)

// checkFixture holds both directions to a file that later releases must still read.
func checkFixture[M Message](t *testing.T, path string, messages ...M) {
	t.Helper()
	fixture, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	lines := bytes.Split(bytes.TrimSpace(fixture), []byte("\n"))
	for i, want := range messages {
		got, err := decode[M](lines[i])
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("reading line %d: %v %s", i+1, err, diff)
		}
		if written, err := encode(want); err != nil || !bytes.Equal(written, lines[i]) {
			t.Errorf("writing line %d: %v %s", i+1, err, written)
		}
	}
}

func TestFixtures(t *testing.T) {
	checkFixture(t, "testdata/changes.v1.ndjson", changes...)
	checkFixture(t, "testdata/reports.v1.ndjson", Report{
		Gateway: "edge-1", At: noon, Mode: salting.ModeDefault,
		Strategy: partitioner.Strategy{Kind: partitioner.Ring, VirtualNodes: 16, Weights: []float64{2}},
		Settings: salting.Settings{Trigger: 1.2, Target: 1.02, MinRate: 1000, Hold: 30 * time.Second, MaxDevices: 512},
		Window: hotdetect.Window{
			Duration: ReportInterval, Readings: 250, Unsalted: []uint64{900, 100}, Actual: []uint64{660, 340},
			Devices: []hotdetect.Count{{Device: "pump-7", Weight: 800}}, Census: hotdetect.Census{1, 0, 2},
		},
		Plan: salting.Plan{Partitions: 2, Revision: 3, Devices: []salting.Assignment{
			{Device: "pump-7", Cooling: true, Shares: []salting.Share{{Salt: 1, Fraction: 0.3}, {Salt: 2, Fraction: 0.7}}},
		}},
	})
}

func TestUnreadableMessages(t *testing.T) {
	for value, newer := range map[string]bool{
		`{"version":2,"body":{"action":"never","device":"a"}}`: true,
		`{"body":["another","shape"],"version":2}`:             true,
		`{"body":{"action":"never","device":"a"}}`:             false,
		`{"version":1,"body":{"action":"pin","device":"a"}}`:   false,
		`{"version":1,"body":{"action":"mode","mode":"on"}}`:   false,
		`hello`: false,
	} {
		if _, err := decode[Change]([]byte(value)); err == nil || errors.Is(err, ErrNewerVersion) != newer {
			t.Errorf("%s: got %v", value, err)
		}
	}
}

func TestStateOfRules(t *testing.T) {
	before := State{}.With(changes[:3]...)
	after := before.With(changes[3:]...)
	pin := salting.Rule{Buckets: 8, Expires: noon.Add(2 * time.Hour)}
	want := []map[string]salting.Rule{{"pump-7": pin, "007": {}}, {"pump-7": pin}, {}}
	if diff := cmp.Diff(want, []map[string]salting.Rule{before.Rules(noon), after.Rules(noon), after.Rules(pin.Expires)}); diff != "" {
		t.Error(diff)
	}
}

func TestMode(t *testing.T) {
	const auto, recommend, unset = salting.ModeAuto, salting.ModeRecommend, salting.ModeDefault
	set := func(mode salting.Mode) Change { return Change{Action: ActionMode, Mode: mode} }
	for name, c := range map[string]struct {
		changes          []Change
		topicID          [16]byte
		configured, want salting.Mode
	}{
		"own topic":                      {[]Change{created}, ownID, unset, auto},
		"another's topic":                {nil, ownID, unset, recommend},
		"a broker without ids":           {nil, [16]byte{}, unset, recommend},
		"made again by another":          {[]Change{created}, [16]byte{2}, unset, recommend},
		"created before brokers had ids": {[]Change{{Action: ActionCreated, TopicID: formatTopicID([16]byte{})}}, ownID, unset, auto},
		"configured":                     {nil, ownID, auto, auto},
		"an operator overrides":          {[]Change{created, set(recommend)}, ownID, auto, recommend},
		"and takes it back again":        {[]Change{created, set(recommend), set(unset)}, ownID, unset, auto},
	} {
		if got, _ := (State{}).With(c.changes...).Mode(c.configured, c.topicID); got != c.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestRosterPutsTheLatestPlanFirstAndDropsTheSilent(t *testing.T) {
	var roster Roster
	roster.Add(Report{Gateway: "gone", Plan: salting.Plan{Revision: 9}}, noon.Add(-time.Minute))
	for gateway, revision := range map[string]uint64{"a": 1, "b": 2, "c": 2} {
		roster.Add(Report{Gateway: gateway, Plan: salting.Plan{Revision: revision}}, noon)
	}
	var order string
	for _, report := range roster.Live(noon) {
		order += report.Gateway
	}
	if order != "bca" {
		t.Errorf("the order is %q", order)
	}
}
