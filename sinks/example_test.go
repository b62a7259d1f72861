package sinks_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/sinks"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// startServer stands for a ClickHouse of your own, whose options clickhouse.ParseDSN gives.
func startServer(ctx context.Context) (options *clickhouse.Options, stop func()) {
	dir, err := os.MkdirTemp("", "saltline-example-")
	check(err)
	engine, err := embedded.Engine(ctx, os.Stderr)
	check(err)
	server, err := embedded.StartClickHouse(ctx, embedded.ClickHouseOptions{Engine: engine, Dir: dir, Shards: 1, Passwords: embedded.NewPasswords()})
	check(err)
	options, err = connect.ClickHouseOptions(server.Config())
	check(err)
	return options, func() {
		server.Close()
		check(os.RemoveAll(dir))
	}
}

// This takes by hand the steps that consumers.NewMember(options, sink).Run(ctx) takes for each batch.
func Example() {
	ctx := context.Background()
	server, stop := startServer(ctx)
	defer stop()
	sink, err := sinks.New(sinks.Options{Client: server, Database: "saltline"})
	check(err)
	defer sink.Close()
	check(sink.Migrate(ctx))

	epoch, err := sink.Epoch(ctx)
	check(err)
	intent := consumers.Intent{Topic: consumers.Topic{Name: "readings"}, Ranges: []consumers.Range{{Start: 0, End: 1}}}
	intent.Batch = consumers.NewBatchID(time.Now(), 0, intent.Topic, 0, epoch)
	builder := sink.Begin()
	builder.Add([]*kgo.Record{kgo.StringRecord(`{"device":"pump-7","ts":1767225600,"rpm":1450,"mode":"eco"}`)})
	batch, err := builder.Seal(ctx, intent.Batch)
	check(err)
	intent.Terms = batch.Terms()
	check(batch.Store(ctx, intent, time.Now()))

	parts, err := sink.Parts(ctx)
	check(err)
	fmt.Println(parts[0].Rows, "reading")
	// Output: 1 reading
}
