package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/demo"
	"github.com/saltline/saltline/internal/local/stack"
)

func newDemoCommand(app *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch a hot device get salted, and check that nothing is lost",
		Long: `Run the whole pipeline in a temporary folder, on free ports and with the default
settings. A simulated fleet sends readings and one device turns hot. The demo draws
the partitions' load before and after salting, runs two queries, and exits with
code 5 if the rows stored differ from the values acknowledged.`,
		Example: "  saltline demo",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "saltline-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			cfg, options := config.Default(), stack.Options{Dir: dir, Temporary: true, Progress: command.ErrOrStderr()}
			useFreePorts(&cfg, &options, func(string) bool { return false })
			// Routine log lines would break up the story.
			if cfg.Log = app.Config.Log; cfg.Log.Level == slog.LevelInfo {
				cfg.Log.Level = slog.LevelWarn
			}
			out, log := command.OutOrStdout(), cfg.Log.Logger(command.ErrOrStderr())

			fmt.Fprintln(out, "Starting Kafka, ClickHouse and saltline in a temporary folder")
			return stack.Run(command.Context(), cfg, options, log, func(ctx context.Context, running *stack.Stack) error {
				if err := demo.Run(ctx, running.Config, out, log); err != nil {
					return err
				}
				_, err := fmt.Fprintln(out, "\nNext: 'saltline up' runs the same pipeline for your own readings, and keeps them.")
				return err
			})
		},
	}
}
