package main

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/input/relay"
)

func newRelayCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "relay",
		Short: "Turn your own Kafka topics of JSON into readings, exactly once",
		Long: `relay reads topics that already hold your devices' JSON, through the same mappings as
HTTP and MQTT, and writes the readings keyed and salted, in Kafka transactions. The source
topics and their other consumers are left as they are. Run several to share the partitions.`,
		Example: `  producer relay --topics telemetry
  producer relay --topics uplinks --mapping chirpstack --start 2026-12-30T00:00:00Z`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return runRelay(command.Context(), app) },
	}
	app.Bind(command, "topics", "relay.topics")
	app.Bind(command, "mapping", "relay.mapping")
	app.Bind(command, "key", "relay.key")
	app.Bind(command, "start", "relay.start")
	app.Bind(command, "listen", "relay.listen")
	command.AddCommand(newRelayResumeCommand(app))
	return command
}

func runRelay(ctx context.Context, app *cli.App) error {
	registry := listen.NewRegistry()
	p, err := wiring.Publisher(ctx, app.Config, registry, app.Log)
	if err != nil {
		return err
	}
	defer func() { _ = p.Close(ctx) }() // Its own client carries no readings here.
	r, err := relay.New(app.Config, p, registry, app.Log)
	if err != nil {
		return cli.Exit(cli.ExitConfig, err)
	}

	group, ctx := errgroup.WithContext(ctx)
	if address := app.Config.Relay.Listen; address != "off" {
		listener, err := listen.TCP(ctx, address, "relay.listen")
		if err != nil {
			return err
		}
		mux := http.NewServeMux()
		listen.Probes(mux, registry, r.Ready)
		group.Go(func() error { return listen.Serve(ctx, listener, mux, app.Log) })
	}
	group.Go(func() error { return cli.Exit(cli.ExitConfig, r.Run(ctx)) })
	return group.Wait()
}
