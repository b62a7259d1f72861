// Package demo shows a running pipeline at work, and checks what it shows.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/input/fleet"
)

const (
	devices          = 10_000
	valuesPerReading = 4
	readingsASecond  = 20_000
	hotDevice        = "pump-42"
	hotShare         = 0.25

	// window is how long each load is measured for.
	window = 2 * time.Second
	// settling lets the planner correct its first estimate of the hot device.
	settling = time.Second
	// patience bounds each step, and matters only if the pipeline is broken.
	patience = time.Minute
)

type demo struct {
	cfg   config.Config
	out   io.Writer
	style style
}

// Run sends a fleet's readings through the empty pipeline that cfg names, and
// tells out what happens. It fails if ClickHouse ends up with anything other than
// what was acknowledged.
func Run(ctx context.Context, cfg config.Config, out io.Writer, log *slog.Logger) error {
	d := demo{cfg, out, style{colour: cli.IsTerminal(out) && os.Getenv("NO_COLOR") == ""}}
	totals, err := d.runFleet(ctx, log)
	if err != nil {
		return err
	}
	return d.showStorage(ctx, totals)
}

func (d demo) heading(format string, args ...any) {
	fmt.Fprintf(d.out, "\n%s\n", d.style.bold(fmt.Sprintf(format, args...)))
}

func (d demo) runFleet(ctx context.Context, log *slog.Logger) (fleet.Totals, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	publisher, err := wiring.Publisher(ctx, d.cfg, nil, log)
	if err != nil {
		return fleet.Totals{}, err
	}
	sender := &fleet.Sender{
		Fleet:     fleet.New(fleet.Options{Devices: devices, Values: valuesPerReading, Text: true, Tags: true}),
		Publisher: publisher, Rate: readingsASecond,
	}
	sending, stop := context.WithCancel(ctx)
	sent := make(chan error)
	go func() { sent <- sender.Run(sending) }()
	err = d.showSalting(ctx, sender.Fleet)
	stop()
	err = errors.Join(err, <-sent, publisher.Close(context.WithoutCancel(ctx)))
	return sender.Totals(), err
}

func (d demo) showSalting(ctx context.Context, simulated *fleet.Fleet) error {
	client, err := connect.Kafka(ctx, d.cfg.Kafka, kgo.ConsumeTopics(d.cfg.Kafka.Topic))
	if err != nil {
		return err
	}
	defer client.Close()
	topic := meter{client: client, latest: make([]time.Time, d.cfg.Kafka.Partitions)}

	d.heading("1. A fleet of %s devices sends %s readings a second", humanize.Comma(devices), humanize.Comma(readingsASecond))
	started := time.Now()
	calm, err := topic.measure(ctx, started, started.Add(window))
	if err != nil {
		return err
	}
	fmt.Fprintf(d.out, "  The busiest of %d partitions carries %.2f times the mean.\n", len(calm), calm.imbalance())

	d.heading("2. %s turns hot, and sends %.0f%% of all readings", hotDevice, hotShare*100)
	simulated.SetHot(hotDevice, hotShare)
	heated := time.Now()
	if err := topic.awaitSalt(ctx); err != nil {
		return fmt.Errorf("wait for %s to be salted: %w", hotDevice, err)
	}
	fmt.Fprintf(d.out, "  saltline noticed, and salted it after %.1f s. The load, as read back from Kafka:\n\n", topic.saltedAt.Sub(heated).Seconds())
	before, err := topic.measure(ctx, heated, topic.saltedAt)
	if err != nil {
		return err
	}
	after, err := topic.measure(ctx, topic.saltedAt.Add(settling), topic.saltedAt.Add(settling+window))
	if err != nil {
		return err
	}
	drawLoads(d.out, d.style, before, after)
	return nil
}
