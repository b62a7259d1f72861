// Command queries stores a fleet's readings in the embedded ClickHouse, and
// times the queries of docs/querying.md on them, as the read-only user.
//
//	go run ./bench/queries [-rows N] [-shards N]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/local/embedded"
)

type options struct {
	rows, devices, shards, runs int
	page                        string
}

func main() {
	var o options
	flag.IntVar(&o.rows, "rows", 100_000_000, "rows to store")
	flag.IntVar(&o.devices, "devices", 5000, "devices, each with 4 values a minute")
	flag.IntVar(&o.shards, "shards", 1, "ClickHouse servers")
	flag.IntVar(&o.runs, "runs", 5, "runs of each query, of which the median counts")
	flag.StringVar(&o.page, "page", "docs/querying.md", "the page that holds the queries")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "queries:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if o.devices < 10 || o.rows < o.devices*metrics || o.shards < 1 || o.runs < 1 {
		return errors.New("give at least 10 devices, 4 rows for each, 1 shard and 1 run; see -help")
	}
	queries, err := readQueries(o.page)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	engine, err := embedded.Engine(ctx, os.Stderr)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "saltline-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	servers, err := embedded.StartClickHouse(ctx, embedded.ClickHouseOptions{Engine: engine, Dir: dir, Shards: o.shards, Passwords: embedded.NewPasswords(), Discard: dir})
	if err != nil {
		return err
	}
	defer servers.Close()

	fmt.Fprintf(os.Stderr, "Storing %s rows and waiting for merges, which takes some minutes.\n", humanize.Comma(int64(o.rows)))
	if err := (fleet{devices: o.devices, minutes: o.rows / o.devices / metrics}).store(ctx, servers.Config()); err != nil {
		return err
	}
	conn, err := connect.ClickHouse(ctx, servers.AnalystConfig())
	if err != nil {
		return err
	}
	defer conn.Close()
	var stored uint64
	if err := conn.QueryRow(ctx, "SELECT count() FROM saltline.readings").Scan(&stored); err != nil {
		return err
	}
	table := cli.NewTable("QUERY", "MS", "ROWS READ", "ROWS RETURNED")
	for _, q := range queries {
		var (
			times []time.Duration
			last  outcome
		)
		for range o.runs {
			if last, err = q.run(ctx, conn); err != nil {
				return fmt.Errorf("%s: %w", q.question, err)
			}
			times = append(times, last.took)
		}
		slices.Sort(times)
		table.Row(q.question, fmt.Sprintf("%.1f", times[len(times)/2].Seconds()*1000), humanize.Comma(last.read), humanize.Comma(last.returned))
	}
	fmt.Printf("rows: %s, shards: %d, median of %d runs\n\n", humanize.Comma(int64(stored)), o.shards, o.runs)
	return table.Print(os.Stdout)
}
