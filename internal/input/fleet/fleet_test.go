package fleet_test

import (
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/input/fleet"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

var start = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func transcript(options fleet.Options) string {
	var text []byte
	var r reading.Reading
	f := fleet.New(options)
	for i := range 100 {
		f.Next(&r, start.Add(time.Duration(i)*time.Second))
		text = r.AppendJSON(text)
	}
	return string(text)
}

func TestSeedDecidesTheReadings(t *testing.T) {
	options := fleet.Options{Devices: 1000, Skew: 1, Values: 4, Random: true, Seed: 1}
	first, again := transcript(options), transcript(options)
	options.Seed++
	if first != again || first == transcript(options) {
		t.Error("want the same readings for the same seed, and others for another")
	}
}

func TestSharesFollowTheSkewAndTheHotDevice(t *testing.T) {
	const devices, draws, hotShare = 5000, 200_000, 0.2
	for _, options := range []fleet.Options{{}, {Random: true}, {Skew: 0.8}, {Skew: 1, Random: true}, {Skew: 1.4}} {
		options.Devices, options.Values = devices, 1
		f := fleet.New(options)
		f.SetHot("boiler", hotShare)
		counts := make(map[string]float64)
		for range draws {
			counts[strings.Clone(f.NextDevice())]++
		}
		var whole, got, want float64
		for rank := range devices {
			whole += math.Pow(float64(rank+1), -options.Skew)
		}
		for rank := range devices {
			got += counts[fleet.Device(rank)] / draws
			want += (1 - hotShare) * math.Pow(float64(rank+1), -options.Skew) / whole
			if math.Abs(got-want) > 0.005 {
				t.Fatalf("%+v: the first %d devices sent %.3f of the readings, want %.3f", options, rank+1, got, want)
			}
		}
		if got := counts["boiler"] / draws; math.Abs(got-hotShare) > 0.005 {
			t.Errorf("%+v: the hot device sent %.3f", options, got)
		}
	}
}

func TestValuesAreValidAndDrift(t *testing.T) {
	rules := reading.DefaultRules()
	var r reading.Reading
	wide := fleet.New(fleet.Options{Devices: 3000, Values: 9, Text: true, Tags: true})
	for range 3000 {
		wide.Next(&r, start)
		if err := rules.Check(&r, start); err != nil || len(r.Values) != 9 || len(r.Tags) != 2 {
			t.Fatalf("%s: %v", r.AppendJSON(nil), err)
		}
	}

	one := fleet.New(fleet.Options{Devices: 1, Values: 1})
	var previous, lowest, highest float64 = 0, math.Inf(1), 0
	for second := range 7200 {
		one.Next(&r, start.Add(time.Duration(second)*time.Second))
		temperature, _, _ := r.Values[0].Stored()
		if second > 0 && math.Abs(temperature-previous) > 0.11 {
			t.Fatalf("the temperature jumped from %g to %g in a second", previous, temperature)
		}
		previous, lowest, highest = temperature, min(lowest, temperature), max(highest, temperature)
	}
	if highest-lowest < 2 {
		t.Errorf("the temperature stayed between %g and %g for two hours", lowest, highest)
	}
}

func TestSenderCountsOutcomes(t *testing.T) {
	cfg := config.Default()
	broker, kafka := testenv.PrivateKafka(t)
	cfg.Kafka = kafka
	p, err := wiring.Publisher(t.Context(), cfg, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	sender := &fleet.Sender{Fleet: fleet.New(fleet.Options{Devices: 10, Values: 4}), Publisher: p, Rate: 50_000, Count: 2500}
	if err := sender.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := p.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	broker.Close()
	if err := sender.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got, want := sender.Totals(), (fleet.Totals{Acknowledged: 2500, Refused: 2500}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func BenchmarkNext(b *testing.B) {
	f := fleet.New(fleet.Options{Devices: 100_000, Values: 4})
	var r reading.Reading
	b.ReportAllocs()
	for b.Loop() {
		f.Next(&r, start)
	}
}
