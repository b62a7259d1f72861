package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/input/fleet"
)

type simulation struct {
	fleet.Flags
	rate               float64
	count              int64
	duration, hotEvery time.Duration
}

func newSimulateCommand(app *cli.App) *cobra.Command {
	var s simulation
	command := &cobra.Command{
		Use:   "simulate",
		Short: "Send the readings of a simulated fleet",
		Long: `Send the readings of simulated pumps, meters and air sensors straight to Kafka, as a
gateway of its own, until --duration or --count is reached or it is interrupted.
It exits with 5 if any reading was not acknowledged.`,
		Example: `  producer simulate --devices 10000 --rate 20000 --hot 0.2
  producer simulate --devices 100000 --skew 1.0 --duration 1m
  producer simulate --rate 0 --count 1000000`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return s.run(app, command) },
	}
	flags := command.Flags()
	s.Register(flags)
	flags.Float64Var(&s.rate, "rate", 10_000, "readings a second; 0 is as fast as possible")
	flags.Int64Var(&s.count, "count", 0, "stop after this many readings")
	flags.DurationVar(&s.duration, "duration", 0, "stop after this long")
	flags.DurationVar(&s.hotEvery, "hot-every", 0, "make another device the hot one this often")
	flags.IntVar(&s.Values, "values", 4, "values in each reading")
	flags.BoolVar(&s.Text, "text", false, "make the last value a string")
	flags.BoolVar(&s.Tags, "tags", false, "add site and firmware tags")
	flags.BoolVar(&s.Random, "random", false, "draw each sender by chance, not at regular intervals")
	app.Bind(command, "topic", "kafka.topic")
	return command
}

func (s *simulation) run(app *cli.App, command *cobra.Command) error {
	devices, err := s.Fleet(command.Flags())
	switch {
	case err != nil:
		return cli.Exit(cli.ExitUsage, err)
	case !(s.rate >= 0) || s.count < 0 || s.duration < 0 || s.hotEvery < 0:
		return cli.Usagef("--rate, --count, --duration and --hot-every must not be negative")
	case s.hotEvery > 0 && s.HotShare == 0:
		return cli.Usagef("--hot-every needs the hot device's share of the readings, such as --hot 0.2")
	}
	ctx := command.Context()
	publisher, err := wiring.Publisher(ctx, app.Config, nil, app.Log)
	if err != nil {
		return err
	}
	defer publisher.Close(ctx) // By then every outcome is counted.
	if err := publisher.Ready(); err != nil {
		return cli.Exit(cli.ExitUnavailable, err)
	}

	sender := &fleet.Sender{Fleet: devices, Publisher: publisher, Rate: s.rate, Count: s.count}
	start := time.Now()
	if err := s.send(ctx, app, sender); err != nil {
		return cli.Exit(cli.ExitData, err)
	}
	totals, seconds := sender.Totals(), time.Since(start).Seconds()
	fmt.Fprintf(command.OutOrStdout(), "%d readings acknowledged in %.1fs (%.0f a second)\n",
		totals.Acknowledged, seconds, float64(totals.Acknowledged)/seconds)
	if totals.Refused+totals.Unknown > 0 {
		return cli.Exit(cli.ExitData, fmt.Errorf("%d readings were refused, and the outcome of %d is unknown", totals.Refused, totals.Unknown))
	}
	return nil
}

func (s *simulation) send(ctx context.Context, app *cli.App, sender *fleet.Sender) error {
	var supervisor sync.WaitGroup
	defer supervisor.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	supervisor.Go(func() {
		defer stop()
		// A period of zero gives a channel that never fires.
		end, switches, progress := time.Tick(s.duration), time.Tick(s.hotEvery), time.Tick(5*time.Second)
		for turn := 1; ; {
			select {
			case <-ctx.Done():
				return
			case <-end:
				return
			case <-switches:
				hot := fleet.Device(turn % s.Devices)
				sender.Fleet.SetHot(hot, s.HotShare)
				app.Log.Info("another device is hot", "device", hot)
				turn++
			case <-progress:
				totals := sender.Totals()
				app.Log.Info("simulating", "acknowledged", totals.Acknowledged, "refused", totals.Refused, "unknown", totals.Unknown)
			}
		}
	})
	return sender.Run(ctx)
}
