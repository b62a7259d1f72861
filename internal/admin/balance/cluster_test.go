package balance_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/input/fleet"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/salting"
)

// connectTo makes a topic of 4 partitions that is not saltline's own.
func connectTo(t *testing.T) (*balance.Cluster, config.Config, *kgo.Client) {
	t.Helper()
	cfg := config.Default()
	cfg.Kafka, cfg.Salting.MinRate = testenv.Kafka(t), 0
	client := testenv.KafkaClient(t, cfg.Kafka, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	_, err := topic.Ensure(t.Context(), client, topic.Spec{Name: cfg.Kafka.Topic, Partitions: 4})
	testenv.Must(t, err)
	cluster, err := balance.Connect(t.Context(), cfg)
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster, cfg, client
}

func TestRulesAndHistory(t *testing.T) {
	t.Parallel()
	cluster, _, _ := connectTo(t)
	testenv.Must(t, cluster.Apply(t.Context(), "night shift", pin("b", 2), never("a"), never("c")))
	testenv.Must(t, cluster.Apply(t.Context(), "day shift", control.Change{Action: control.ActionAuto, Device: "c"}))
	expired := never("d")
	expired.Expires = noon.AddDate(-10, 0, 0)
	for _, bad := range []control.Change{pin("d", 5), pin("d", 1), never(""), never("a\nb"), expired, {Action: control.ActionCreated}} {
		if err := cluster.Apply(t.Context(), "day shift", never("good"), bad); !errors.Is(err, balance.ErrInvalid) {
			t.Errorf("%v: got %v", bad, err)
		}
	}

	rules, err := cluster.Rules(t.Context())
	if err != nil || fmt.Sprint(rules) != "[never a pin b to 2 buckets]" {
		t.Error(err, rules)
	}
	history, err := cluster.History(t.Context())
	if err != nil || len(history) != 4 || history[3].By != "day shift" || history[3].At.IsZero() {
		t.Errorf("%v %#v", err, history)
	}
}

func TestJunkIsPassedOverAndANewerVersionIsRefused(t *testing.T) {
	t.Parallel()
	cluster, cfg, client := connectTo(t)
	testenv.Must(t, cluster.Apply(t.Context(), "ops", never("a")))
	for _, c := range []struct {
		value string
		want  error
	}{{"junk", nil}, {`{"version":2}`, control.ErrNewerVersion}} {
		testenv.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: connect.ControlTopics(cfg.Kafka).Rules().Name, Value: []byte(c.value)}).FirstErr())
		if _, err := cluster.Rules(t.Context()); !errors.Is(err, c.want) {
			t.Errorf("after %s: got %v", c.value, err)
		}
	}
}

func TestLag(t *testing.T) {
	t.Parallel()
	cluster, cfg, client := connectTo(t)
	for _, partition := range []int32{0, 0, 0, 1} {
		testenv.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: cfg.Kafka.Topic, Partition: partition}).FirstErr())
	}
	view, err := cluster.View(t.Context())
	if err != nil || view.Partitions[0].Lag != nil || len(view.Warnings) > 0 {
		t.Fatalf("before any commit: %v %+v", err, view)
	}
	var offsets kadm.Offsets
	offsets.AddOffset(cfg.Kafka.Topic, 0, 1, -1)
	testenv.Must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), cfg.Kafka.Group, offsets))
	view, err = cluster.View(t.Context())
	testenv.Must(t, err)
	for partition, want := range []int64{2, 1, 0, 0} {
		if got := view.Partitions[partition].Lag; got == nil || *got != want {
			t.Errorf("partition %d: got %v, want %d", partition, got, want)
		}
	}
}

func near(what string, got, want float64) error {
	if math.Abs(got/want-1) > 0.08 {
		return fmt.Errorf("%s is %g, want about %g", what, got, want)
	}
	return nil
}

func TestViewAndPredictions(t *testing.T) {
	t.Parallel()
	cluster, cfg, _ := connectTo(t)
	p, err := wiring.Publisher(t.Context(), cfg, nil, slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	const hot = "boiler\u202e"
	sender := &fleet.Sender{Fleet: fleet.New(fleet.Options{Devices: 2000, Values: 1}), Publisher: p, Rate: 8000}
	sender.Fleet.SetHot(hot, 0.5)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- sender.Run(ctx) }()
	defer func() { stop(); testenv.Must(t, errors.Join(<-ended, p.Close(t.Context()))) }()

	// The first reports may be of few readings, and the rates settle as more come.
	var view balance.View
	testenv.Eventually(t, func() (err error) {
		if view, err = cluster.View(t.Context()); err != nil {
			return err
		}
		if len(view.Devices) == 0 || view.Devices[0].State != balance.StateRecommended {
			return fmt.Errorf("the devices are %+v", view.Devices)
		}
		auto := control.Change{Action: control.ActionMode, Mode: salting.ModeAuto}
		return errors.Join(
			near("the share", view.Devices[0].Share, 0.5),
			near("the imbalance", view.Imbalance, 2.5),
			near("with a pin", view.Predict(pin(hot, 2)).After, 1.5),
			near("in auto mode", view.Predict(auto).After, 1),
			near("in auto mode with a never", view.Predict(auto, never(hot)).After, 2.5),
		)
	})
}
