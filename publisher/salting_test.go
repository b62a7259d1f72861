package publisher_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
	"github.com/saltline/saltline/salting"
)

// watched is a publisher that salts at any rate, with its metrics.
type watched struct {
	*publisher.Publisher
	t        *testing.T
	cfg      config.Kafka
	registry *prometheus.Registry
}

func watch(t *testing.T, cfg config.Kafka, options publisher.Options) watched {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	options.Metrics, options.Timeout = registry, time.Minute
	options.Salting = salting.DefaultSettings()
	options.Salting.MinRate = 0
	return watched{open(t, cfg, options), t, cfg, registry}
}

// metrics returns the series by name, as in "salting_devices{auto}".
func (w watched) metrics() map[string]float64 {
	families, err := w.registry.Gather()
	testenv.Must(w.t, err)
	series := make(map[string]float64)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "saltline_")
			for _, label := range metric.GetLabel() {
				name += "{" + label.GetValue() + "}"
			}
			series[name] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
		}
	}
	return series
}

// until keeps sending readings until a series has a value.
func (w watched) until(series string, want float64, readings ...reading.Reading) {
	w.t.Helper()
	testenv.Eventually(w.t, func() error {
		if err := w.Publish(w.t.Context(), readings...); err != nil {
			return err
		}
		got := w.metrics()[series]
		return expect(got == want, "%s is %g, not %g", series, got, want)
	})
}

// reach sends a burst of one device, and returns the number of partitions that took some.
func (w watched) reach(device string) (partitions int) {
	w.t.Helper()
	client := testenv.KafkaClient(w.t, w.cfg)
	before, _ := endOffsets(w.t, client, w.cfg.Topic)
	testenv.Must(w.t, w.Publish(w.t.Context(), repeat(device, 200)...))
	after, _ := endOffsets(w.t, client, w.cfg.Topic)
	for partition := range before {
		if after[partition] > before[partition] {
			partitions++
		}
	}
	return partitions
}

func change(t *testing.T, cfg config.Kafka, c control.Change) {
	t.Helper()
	testenv.Must(t, connect.ControlTopics(cfg).Append(t.Context(), testenv.KafkaClient(t, cfg), c))
}

func TestADeviceThatIsHotOnOneGatewayIsSaltedOnAll(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	busy, idle := watch(t, cfg, publisher.Options{}), watch(t, cfg, publisher.Options{})
	busy.until("salting_device_buckets{boiler}", 16, repeat("boiler", 100)...)
	idle.until("salting_devices{auto}", 1)
	if got := idle.reach("boiler"); got != 16 {
		t.Errorf("it reaches %d partitions through the other gateway", got)
	}
	if m := idle.metrics(); m["salting_unsalted_imbalance"] < 15 || m["salting_plan_changes_total"] < 1 {
		t.Errorf("got %v", m)
	}

	placement := partitioner.Strategy{}.Place(16)
	for _, record := range stored(t, cfg) {
		if _, salt, _ := reading.ParseKey(record.Key); int(record.Partition) != placement.Partition(placement.Home("boiler"), salt) {
			t.Fatalf("%s is on partition %d", record.Key, record.Partition)
		}
	}
}

func TestSaltingOutlivesAnUpgradeThatBringsTopicIDs(t *testing.T) {
	t.Parallel()
	cfg, upgrade := testenv.KafkaWithoutTopicIDs(t)
	running := watch(t, cfg, publisher.Options{})
	running.until("salting_devices{auto}", 1, repeat("boiler", 100)...)
	upgrade()
	started := watch(t, cfg, publisher.Options{})
	started.until("salting_devices{auto}", 1, repeat("boiler", 100)...)
	change(t, cfg, control.Change{Action: control.ActionPin, Device: "fan", Buckets: 2})
	running.until("salting_devices{pinned}", 1, repeat("boiler", 100)...)
	if got := running.reach("boiler"); got != 16 {
		t.Errorf("it reaches %d partitions", got)
	}

	// The mark gets the topic's id, so it will not stand for a later topic of that name.
	testenv.Eventually(t, func() error {
		var records []*kgo.Record
		err := connect.ReadCommitted(t.Context(), cfg, connect.ControlTopics(cfg).Rules().Name, func(r *kgo.Record) error {
			records = append(records, r)
			return nil
		})
		changes, skipped := control.Decode[control.Change](records)
		mode, _ := control.State{}.With(changes...).Mode(salting.ModeDefault, [16]byte{1})
		return errors.Join(err, skipped, expect(mode == salting.ModeRecommend, "another topic would be in mode %s", mode))
	})
}

func TestGatewaysHearEachOtherOnARecreatedReportsTopic(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	first, second := watch(t, cfg, publisher.Options{}), watch(t, cfg, publisher.Options{})
	second.until("salting_gateways", 2)
	_, err := kadm.NewClient(testenv.KafkaClient(t, cfg)).DeleteTopic(t.Context(), connect.ControlTopics(cfg).Reports().Name)
	testenv.Must(t, err)
	watch(t, cfg, publisher.Options{}).until("salting_gateways", 3)
	first.until("salting_gateways", 3)
}

func TestADeviceThatCoolsLeavesTheSeries(t *testing.T) {
	t.Parallel()
	p := watch(t, testenv.Kafka(t), publisher.Options{})
	p.until("salting_device_buckets{boiler}", 16, repeat("boiler", 10)...)
	p.until("salting_device_buckets{boiler}", 0, repeat("fan", 100)...)
	if names := slices.Collect(maps.Keys(p.metrics())); strings.Contains(fmt.Sprint(names), "boiler") {
		t.Errorf("got %v", names)
	}
}

func TestAnothersTopicIsOnlyRecommendedUntilAnOperatorSaysSo(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	_, err := topic.Ensure(t.Context(), testenv.KafkaClient(t, cfg), topic.Spec{Name: cfg.Topic, Partitions: 4})
	testenv.Must(t, err)
	p := watch(t, cfg, publisher.Options{})
	p.until("salting_devices{recommended}", 1, repeat("boiler", 100)...)
	if got := p.reach("boiler"); got != 1 {
		t.Errorf("it reaches %d partitions", got)
	}
	change(t, cfg, control.Change{Action: control.ActionMode, Mode: salting.ModeAuto})
	p.until("salting_devices{auto}", 1, repeat("boiler", 100)...)
	if got := p.reach("boiler"); got != 4 {
		t.Errorf("in auto mode it reaches %d partitions", got)
	}
}

func TestRulesAreFollowedLiveAndFromTheStart(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	running := watch(t, cfg, publisher.Options{})
	change(t, cfg, control.Change{Action: control.ActionPin, Device: "boiler", Buckets: 3})
	running.until("salting_devices{pinned}", 1)
	if now, later := running.reach("boiler"), watch(t, cfg, publisher.Options{}).reach("boiler"); now != 3 || later != 3 {
		t.Errorf("it reaches %d partitions, and %d through a new gateway", now, later)
	}
	change(t, cfg, control.Change{Action: control.ActionNever, Device: "boiler"})
	running.until("salting_devices{pinned}", 0)
	if got := running.reach("boiler"); got != 1 {
		t.Errorf("after never, it reaches %d partitions", got)
	}
}

func TestAddedPartitionsAreUsed(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	cfg.Partitions = 4
	p := watch(t, cfg, publisher.Options{})
	testenv.Must(t, p.Publish(t.Context(), sample("boiler", 0)))
	_, err := kadm.NewClient(testenv.KafkaClient(t, cfg)).UpdatePartitions(t.Context(), 8, cfg.Topic)
	testenv.Must(t, err)
	p.until("salting_device_buckets{boiler}", 8, repeat("boiler", 100)...)
	if got := p.reach("boiler"); got != 8 {
		t.Errorf("it reaches %d partitions", got)
	}
}

func TestATopicThatIsMadeAgainIsUsed(t *testing.T) {
	t.Parallel()
	cfg := testenv.Kafka(t)
	p, client := watch(t, cfg, publisher.Options{}), testenv.KafkaClient(t, cfg)
	testenv.Must(t, p.Publish(t.Context(), sample("boiler", 0)))
	_, err := kadm.NewClient(client).DeleteTopic(t.Context(), cfg.Topic)
	testenv.Must(t, err)
	testenv.Eventually(t, func() error { return expect(p.Ready() != nil, "still ready") })
	_, err = topic.Ensure(t.Context(), client, topic.Spec{Name: cfg.Topic, Partitions: 2})
	testenv.Must(t, err)
	testenv.Eventually(t, p.Ready)
	testenv.Must(t, p.Publish(t.Context(), sample("boiler", 1)))
	if records := stored(t, cfg); len(records) != 1 {
		t.Errorf("it holds %d records", len(records))
	}
}

func TestWithoutControlTopicsAGatewayGoesByItsOwnView(t *testing.T) {
	t.Parallel()
	const name = "readings"
	broker, cfg := testenv.PrivateKafka(t, kfake.SeedTopics(4, name))
	cfg.Topic = name
	broker.ControlKey(int16(kmsg.CreateTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		create := request.(*kmsg.CreateTopicsRequest)
		response := create.ResponseKind().(*kmsg.CreateTopicsResponse)
		response.Topics = []kmsg.CreateTopicsResponseTopic{{Topic: create.Topics[0].Topic, ErrorCode: kerr.TopicAuthorizationFailed.Code}}
		return response, nil, true
	})
	p := watch(t, cfg, publisher.Options{Mode: salting.ModeAuto})
	p.until("salting_device_buckets{boiler}", 4, repeat("boiler", 100)...)
	if m := p.metrics(); p.reach("boiler") != 4 || m["salting_control_up{rules}"]+m["salting_control_up{reports}"] != 0 {
		t.Errorf("got %v", m)
	}
}

func TestTheHeaviestDeviceIsShedWhileOthersAreServed(t *testing.T) {
	t.Parallel()
	broker, cfg := testenv.PrivateKafka(t)
	p := watch(t, cfg, publisher.Options{MaxBufferedBytes: 1 << 20})
	p.until("salting_device_buckets{flood}", 16, repeat("flood", 100)...)

	stall(t, broker)
	var err error
	for err == nil {
		err = sendAsync(t, p.Publisher, repeat("flood", 100))
	}
	if !errors.Is(err, publisher.ErrOverloaded) {
		t.Fatal(err)
	}
	if err := sendAsync(t, p.Publisher, append(repeat("fan", 200), sample("flood", 0))); !errors.Is(err, publisher.ErrOverloaded) {
		t.Errorf("a batch that also carries the flood got %v", err)
	}
	for i := range 5 {
		testenv.Must(t, sendAsync(t, p.Publisher, repeat(fmt.Sprint("fan-", i), 100)))
	}
	if m := p.metrics(); m["publisher_readings_total{shed}"] != 301 || m["publisher_readings_total{overloaded}"] != 0 {
		t.Errorf("got %v", m)
	}
}
