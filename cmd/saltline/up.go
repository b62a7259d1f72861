package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/stack"
)

// maxShards guards against a slip of the finger: each shard is a process, and a
// data folder never has fewer again.
const maxShards = 32

func newUpCommand(app *cli.App) *cobra.Command {
	var (
		options   stack.Options
		freePorts bool
	)
	command := &cobra.Command{
		Use:   "up",
		Short: "Run the whole pipeline on this machine",
		Long: `Run Kafka, ClickHouse, the gateway, ingest and the console on loopback until interrupted.
Data is kept in one folder, with a saltline.yaml that points the other commands
at these servers. It prints the addresses, and then a line that starts with "ready".

The first run fetches the ClickHouse engine with npm, unless CHDB_LIB_PATH names a copy.`,
		Example: `  saltline up
  saltline up --data /tmp/trial --shards 3 --free-ports
  saltline up --servers-only`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			flags := command.Flags()
			if flags.Changed("shards") && (options.Shards < 1 || options.Shards > maxShards) {
				return cli.Usagef("--shards must be from 1 to %d", maxShards)
			}
			if app.DataDir == "" {
				return cli.Usagef("--data must name a folder")
			}
			if freePorts {
				useFreePorts(&app.Config, &options, flags.Changed)
			}
			options.Dir, options.Progress, options.Console = app.DataDir, command.ErrOrStderr(), true
			return stack.Run(command.Context(), app.Config, options, app.Log, func(ctx context.Context, running *stack.Stack) error {
				announce(command.OutOrStdout(), running)
				<-ctx.Done()
				app.Log.Info("stopping")
				return nil
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&app.DataDir, "data", config.DataDir, "`folder` for all data")
	flags.IntVar(&options.Shards, "shards", 0, "ClickHouse servers to run (default as many as before, or 1)")
	flags.BoolVar(&options.ServersOnly, "servers-only", false, "run only Kafka and ClickHouse, for producer and ingest started by hand")
	flags.BoolVar(&options.NoSync, "no-fsync", false, "acknowledge readings before the broker has them on disk; a power cut can then lose them")
	flags.BoolVar(&freePorts, "free-ports", false, "listen on any free port wherever no flag names one")
	flags.IntVar(&options.KafkaPort, "kafka-port", 9092, "port of the broker")
	flags.IntVar(&options.ClickHousePort, "clickhouse-port", 9000, "port of ClickHouse's native protocol")
	flags.IntVar(&options.ClickHouseHTTPPort, "clickhouse-http-port", 8123, "port of ClickHouse's HTTP interface")
	app.Bind(command, "listen", "gateway.listen")
	app.Bind(command, "mqtt-listen", "mqtt.listen")
	app.Bind(command, "console-listen", "console.listen")
	app.Bind(command, "partitions", "kafka.partitions")
	return command
}

// useFreePorts moves every listener whose flag was not given to a free port.
func useFreePorts(cfg *config.Config, options *stack.Options, given func(flag string) bool) {
	for flag, port := range map[string]*int{
		"kafka-port": &options.KafkaPort, "clickhouse-port": &options.ClickHousePort, "clickhouse-http-port": &options.ClickHouseHTTPPort,
	} {
		if !given(flag) {
			*port = 0
		}
	}
	for flag, address := range map[string]*string{"listen": &cfg.Gateway.Listen, "mqtt-listen": &cfg.MQTT.Listen, "console-listen": &cfg.Console.Listen} {
		if host, _, err := net.SplitHostPort(*address); err == nil && !given(flag) {
			*address = net.JoinHostPort(host, "0")
		}
	}
}

func announce(out io.Writer, running *stack.Stack) {
	for _, address := range append(running.Addresses, stack.Address{Name: "settings", At: running.ConfigFile}) {
		fmt.Fprintf(out, "%-18s %s\n", address.Name, address.At)
	}
	if filepath.Clean(running.ConfigFile) == config.Find(config.DataDir) {
		fmt.Fprintln(out, "ready: Ctrl-C stops it")
	} else {
		fmt.Fprintf(out, "ready: give other commands --config %s; Ctrl-C stops it\n", running.ConfigFile)
	}
}
