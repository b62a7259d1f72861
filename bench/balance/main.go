// Command balance measures how level salting keeps a topic's partitions.
//
// Each case starts four gateway processes that know of each other only through Kafka,
// posts a simulated fleet's readings to them over HTTP, and reads the balance
// from the broker's end offsets. It exits with 1 if a target is missed.
//
//	go run ./bench/balance
//	go run ./bench/balance -case hot,switch
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/local/embedded"
)

func main() {
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	chosen := flag.String("case", strings.Join(names, ","), "the cases to run")
	brokers := flag.String("brokers", "", "a Kafka to use, as host:port; by default each case has an embedded one")
	parallel := flag.Uint("parallel", 2, "cases to run at once")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, strings.Split(*chosen, ","), *brokers, max(1, int(*parallel)))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "balance:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string, brokers string, parallel int) error {
	var chosen []benchCase
	for _, name := range names {
		i := slices.IndexFunc(cases, func(c benchCase) bool { return c.name == name })
		if i < 0 {
			return fmt.Errorf("there is no case %q; -help lists them", name)
		}
		chosen = append(chosen, cases[i])
	}
	dir, err := os.MkdirTemp("", "balance")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	producer, err := buildProducer(ctx, dir)
	if err != nil {
		return err
	}
	results := make([]result, len(chosen))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, c := range chosen {
		group.Go(func() (err error) {
			fmt.Fprintln(os.Stderr, "running", c.name)
			if results[i], err = runCase(ctx, c, producer, brokers); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	var missed error
	table := cli.NewTable("CASE", "PARTITIONS", "READINGS/S", "TARGET", "MEASURED", "MET")
	for i, c := range chosen {
		met := "yes"
		if !results[i].met {
			met, missed = "NO", errors.New("a target was missed")
		}
		table.Row(c.name, fmt.Sprint(c.partitions), fmt.Sprintf("%.0f", results[i].rate), c.target, results[i].measured, met)
	}
	return errors.Join(table.Print(os.Stdout), missed)
}

func runCase(ctx context.Context, c benchCase, producer, brokers string) (result, error) {
	if brokers == "" {
		broker, err := embedded.StartBroker(ctx, embedded.BrokerOptions{})
		if err != nil {
			return result{}, err
		}
		defer broker.Close()
		brokers = broker.Addr()
	}
	return withRig(ctx, c, producer, strings.Split(brokers, ","))
}
