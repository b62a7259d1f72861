package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/sinks"
)

func newShardsCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "shards",
		Short: "List the ClickHouse shards, and move data between them",
		Long: `Shards and their weights come from the cluster in remote_servers that clickhouse.cluster
names. Ingest and queries go on during a move. One that is interrupted can be
resumed, or cancelled if it has not switched yet.`,
		Example: "  saltline shards list\n  saltline shards add --dry-run\n  saltline shards drain 2 --max-bandwidth 50MB",
	}
	command.AddCommand(
		newShardsListCommand(app),
		newMoveCommand(app, reshard.Add, &cobra.Command{
			Use:     "add [SHARD...]",
			Short:   "Give the cluster's new shards their share of the data",
			Long:    "Create the tables on the shards that hold no slots, or on those named, and move their share to them.",
			Example: "  saltline shards add --dry-run\n  saltline shards add ch5.example.com:9000 --max-bandwidth 50MB",
		}),
		newMoveCommand(app, reshard.Drain, &cobra.Command{
			Use:     "drain SHARD...",
			Short:   "Move all data off shards",
			Long:    "A shard is given by its number, address or id in 'saltline shards list'. Once drained, it can be taken out of remote_servers.",
			Example: "  saltline shards drain 2 --dry-run\n  saltline shards drain ch2.example.com:9000",
			Args:    cobra.MinimumNArgs(1),
		}),
		newMoveCommand(app, reshard.Rebalance, &cobra.Command{
			Use:     "rebalance",
			Short:   "Divide the data by the shards' weights",
			Long:    "Run it after changing a <weight> in remote_servers. Shards that hold no slots are left out: see 'saltline shards add'.",
			Example: "  saltline shards rebalance --dry-run",
			Args:    cobra.NoArgs,
		}),
		withMover(app, (*reshard.Mover).Resume, &cobra.Command{
			Use: "resume", Short: "Finish a move that was interrupted", Example: "  saltline shards resume --max-bandwidth 200MB", Args: cobra.NoArgs,
		}),
		withMover(app, (*reshard.Mover).Cancel, &cobra.Command{
			Use: "cancel", Short: "Undo a move that was interrupted before its switch", Example: "  saltline shards cancel", Args: cobra.NoArgs,
		}),
	)
	return command
}

func newShardsListCommand(app *cli.App) *cobra.Command {
	var (
		sample time.Duration
		asJSON bool
	)
	command := &cobra.Command{
		Use:     "list",
		Short:   "Show each shard's slots, rows, bytes and write rate",
		Example: "  saltline shards list\n  saltline shards list --json --sample 0s",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			shards, err := connect.Cluster(app.Config.ClickHouse)
			if err != nil {
				return cli.Exit(cli.ExitConfig, err)
			}
			defer shards.Close()
			status, err := reshard.NewMonitor(shards).Sample(command.Context(), sample)
			if err != nil {
				return err
			}
			if asJSON {
				err = json.NewEncoder(command.OutOrStdout()).Encode(status)
			} else {
				err = printShards(command.OutOrStdout(), status)
			}
			if err == nil && status.UnreachableSlots > 0 {
				return cli.Exit(cli.ExitUnavailable, fmt.Errorf("%d slots are on shards that are down or not in remote_servers", status.UnreachableSlots))
			}
			return err
		},
	}
	command.Flags().DurationVar(&sample, "sample", 2*time.Second, "how long to measure the write rate for")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func newMoveCommand(app *cli.App, kind reshard.Kind, command *cobra.Command) *cobra.Command {
	dryRun := command.Flags().Bool("dry-run", false, "show what would move, and change nothing")
	skipDiskCheck := command.Flags().Bool("skip-disk-check", false, "begin even if a shard seems to have too little free disk")
	return withMover(app, func(mover *reshard.Mover, ctx context.Context) error {
		request := reshard.Request{Kind: kind, Shards: command.Flags().Args()}
		if mover.SkipDiskCheck = *skipDiskCheck; !*dryRun {
			return mover.Start(ctx, request)
		}
		plan, err := mover.Plan(ctx, request)
		if err != nil {
			return err
		}
		if mover.Planned(plan); *skipDiskCheck {
			return nil
		}
		return plan.CheckDisk()
	}, command)
}

// withMover makes a command that acts on a mover.
func withMover(app *cli.App, act func(*reshard.Mover, context.Context) error, command *cobra.Command) *cobra.Command {
	var bandwidth config.Size
	command.Flags().Func("max-bandwidth", "copy at most this `size` a second over the network, such as 50MB (default no limit)",
		func(text string) error { return bandwidth.UnmarshalText([]byte(text)) })
	also := command.Flags().StringToString("also", nil, "another `TOPIC=GROUP` that is stored in the same database")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, out := command.Context(), command.OutOrStdout()
		shards, err := connect.Cluster(app.Config.ClickHouse)
		if err != nil {
			return cli.Exit(cli.ExitConfig, err)
		}
		defer shards.Close()
		client, err := connect.Kafka(ctx, app.Config.Kafka)
		if err != nil {
			return err
		}
		defer client.Close()
		groups := map[string]string{app.Config.Kafka.Topic: app.Config.Kafka.Group}
		maps.Copy(groups, *also)
		progress := &moveProgress{out: out}
		err = act(&reshard.Mover{
			Cluster: shards, Kafka: client, Groups: groups, Horizon: sinks.InsertHorizon, Bandwidth: int64(bandwidth),
			Planned: progress.Planned, Report: progress.Report,
		}, ctx)
		if err != nil && !errors.Is(err, reshard.ErrRunning) {
			progress.Stopped()
		}
		return err
	}
	return command
}
