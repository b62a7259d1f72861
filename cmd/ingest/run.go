package main

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/ingest"
)

func newRunCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "run",
		Short: "Run one member of the consumer group",
		Long: `Store the topic's readings in ClickHouse until interrupted. It creates the topic
and the tables if they are missing, and outlasts outages of either server. Start
more members to share the partitions.`,
		Example: "  ingest run\n  ingest run --listen 127.0.0.1:8083 --memory 1GiB",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return run(command.Context(), app) },
	}
	app.Bind(command, "listen", "ingest.listen")
	app.Bind(command, "memory", "ingest.memory")
	return command
}

func run(ctx context.Context, app *cli.App) error {
	ingest.LimitMemory(app.Config.Ingest)
	registry := listen.NewRegistry()
	service, err := ingest.New(app.Config, registry, app.Log)
	if err != nil {
		return err
	}
	defer service.Close()
	listener, err := listen.TCP(ctx, app.Config.Ingest.Listen, "--listen or ingest.listen")
	if err != nil {
		return err
	}
	app.Log.Info("ingest started", "metrics", "http://"+listener.Addr().String()+"/metrics", "topic", app.Config.Kafka.Topic, "group", app.Config.Kafka.Group)
	mux := http.NewServeMux()
	listen.Probes(mux, registry, service.Ready)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return listen.Serve(ctx, listener, mux, app.Log) })
	group.Go(func() error { return service.Run(ctx) })
	return group.Wait()
}
