package whatif_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/admin/whatif"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/input/fleet"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/salting"
)

func compare(sample *whatif.Sample, partitions int) whatif.Comparison {
	return sample.Compare(whatif.Question{Partitions: partitions, Grown: partitions + 1, Settings: salting.DefaultSettings()})
}

func TestOneHotDevice(t *testing.T) {
	devices := fleet.New(fleet.Options{Devices: 20_000, Values: 1})
	devices.SetHot("boiler", 0.2)
	c := compare(whatif.FromFleet(devices, 100_000), 10)
	byTime, plain, suffixed, planned := c.Designs[0], c.Designs[1], c.Designs[2], c.Designs[4]
	for what, ok := range map[string]bool{
		"time puts all on one partition, and reads all": byTime.Imbalance == 10 && byTime.MeanFanOut == 10,
		"the plain hash gives 0.8 + 0.2 × 10":           math.Abs(plain.Imbalance-2.8) < 0.05 && plain.MaxFanOut == 1,
		"8 suffixes help, but collide":                  suffixed.Imbalance > 1.1 && suffixed.Imbalance < 2 && suffixed.MaxFanOut <= 8,
		"planned salts level it with one device":        planned.Imbalance <= 1.02 && planned.Spread == 1,
		"murmur2 moves most, and jump a new share":      math.Abs(c.Strategies[0].Moved-0.91) < 0.01 && math.Abs(c.Strategies[4].Moved-0.09) < 0.01,
	} {
		if !ok {
			t.Errorf("want: %s; got %+v", what, c)
		}
	}
}

func TestLines(t *testing.T) {
	sample, err := whatif.FromLines(strings.NewReader("\ufeffa\r\n\r\n007\r\na\r\n7"))
	if err != nil {
		t.Fatal(err)
	}
	if c := compare(sample, 4); c.Readings != 4 || c.Devices != 3 || c.Hottest != "a" || c.HotShare != 0.5 {
		t.Errorf("got %+v", c)
	}
	if _, err := whatif.FromLines(strings.NewReader("\n \n")); err == nil {
		t.Error("a file with no ids was accepted")
	}
}

func TestTheTopicIsSampledByTime(t *testing.T) {
	cfg := testenv.Kafka(t)
	cfg.Partitions = 3
	client := testenv.KafkaClient(t, cfg, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic(cfg.Topic))
	if _, err := topic.Ensure(t.Context(), client, connect.ReadingsTopic(cfg)); err != nil {
		t.Fatal(err)
	}
	if _, _, err := whatif.FromTopic(t.Context(), cfg, 100); err == nil || !strings.Contains(err.Error(), "no readings") {
		t.Errorf("on an empty topic: %v", err)
	}
	produce := func(count int, partition int32, age time.Duration, key, value string) {
		var records []*kgo.Record
		for range count {
			records = append(records, &kgo.Record{Partition: partition, Timestamp: time.Now().Add(-age), Key: []byte(key), Value: []byte(value)})
		}
		if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	const json = `{"device":%q,"values":{"a":1,"b":2}}`
	produce(500, 2, time.Hour, "", fmt.Sprintf(json, "long ago"))
	produce(60, 0, 0, "", fmt.Sprintf(json, "boiler"))
	produce(40, 1, 0, "foreign", "not a reading")

	sample, partitions, err := whatif.FromTopic(t.Context(), cfg, 100)
	if err != nil {
		t.Fatal(err)
	}
	if c := compare(sample, partitions); c.Partitions != 3 || c.Readings != 100 || c.Devices != 2 || c.Hottest != "boiler" || c.HotShare != 0.75 {
		t.Errorf("got %+v", c)
	}
}
