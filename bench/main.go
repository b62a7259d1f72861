// Command bench measures the real binaries, with default settings, against the
// best alternatives in the same run. It checks the stored rows after each run.
//
//	go run ./bench [flags] [case...]
//
// docs/performance.md gives the method and the current figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	"time"
)

type benchCase struct {
	name, about string
	run         func(*rig) error
}

func cases() []benchCase {
	return []benchCase{
		{"steady", "the CPU that a live load costs, against ClickHouse's Kafka engine", steadyCase},
		{"drain", "ingest against ClickHouse's Kafka engine", drainCase},
		{"gateway", "batched JSON and line protocol against a bare producer, and producer send against them", gatewayCase},
		{"single", "single-reading HTTP against an empty handler", singleCase},
		{"mqtt", "MQTT QoS 1 against Mosquitto", mqttCase},
		{"latency", "from acknowledged to visible", latencyCase},
		{"outage", "live readings while one shard of four is down", outageCase},
		{"backfill", "live readings during an upload of 30 years, and during a large import", backfillCase},
		{"reimport", "an import of a file that is stored already, against the first", reimportCase},
		{"disk", "bytes for each value after merges", diskCase},
		{"shapes", "ingest and the gateway on other shapes of data", shapesCase},
		{"scale", "ingest on ten times the data, and the Kafka engine on the same", scaleCase},
	}
}

type options struct {
	readings, runs int
	brokers        string
	brokerSync     bool
	shape          string
	steady, outage time.Duration
}

func main() {
	if address := os.Getenv(emptyHandlerVariable); address != "" {
		fmt.Fprintln(os.Stderr, serveEmptyHandler(address))
		os.Exit(1)
	}
	// The embedded broker runs in this process, and its small heap would be collected after every few fetches.
	debug.SetGCPercent(800)
	var o options
	flag.IntVar(&o.readings, "readings", 8_000_000, "readings to drain; the other cases take a share of this")
	flag.IntVar(&o.runs, "runs", 3, "runs of each contender, of which the median counts")
	flag.StringVar(&o.brokers, "brokers", os.Getenv("SALTLINE_TEST_BROKERS"), "brokers to use in place of the embedded one, as set by scripts/kafka.sh")
	flag.BoolVar(&o.brokerSync, "broker-sync", false, "have the embedded broker fsync, as it does in 'saltline up'")
	flag.StringVar(&o.shape, "shape", "", "run only the shapes and steady loads whose name holds this text")
	flag.DurationVar(&o.steady, "steady", 10*time.Minute, "how long each load of the case steady lasts")
	flag.DurationVar(&o.outage, "outage", 5*time.Minute, "how long the shard of the case outage is down")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./bench [flags] [case...]\n\nCases (all by default):")
		for _, c := range cases() {
			fmt.Fprintf(os.Stderr, "  %-8s %s\n", c.name, c.about)
		}
		fmt.Fprintln(os.Stderr, "\nFlags:")
		flag.PrintDefaults()
	}
	flag.Parse()
	if err := run(o, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options, names []string) error {
	chosen := cases()
	if len(names) > 0 {
		chosen = slices.DeleteFunc(chosen, func(c benchCase) bool { return !slices.Contains(names, c.name) })
	}
	if len(chosen) < len(names) || o.runs < 1 || o.readings < 100_000 {
		return fmt.Errorf("give known cases, at least 1 run and at least 100000 readings; see -help")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r, err := newRig(ctx, o)
	if err != nil {
		return err
	}
	defer r.close()
	for _, c := range chosen {
		fmt.Printf("\n%s: %s\n", c.name, c.about)
		if err := c.run(r); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}
