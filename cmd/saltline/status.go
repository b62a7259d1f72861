package main

import (
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/admin/status"
	"github.com/saltline/saltline/internal/app/cli"
)

func newStatusCommand(app *cli.App) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Say how storing is going, and what is wrong if anything is",
		Long: `Show the members and their load, the lag, pending batches, parts and dead letters.
The exit code is 1 if readings are not being stored or are about to be lost, and 4 if a
server cannot be read. Warnings leave it at 0.`,
		Example: "  saltline status\n  saltline status --json | jq .flow.lag_seconds",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			monitor, err := status.New(app.Config)
			if err != nil {
				return err
			}
			defer monitor.Close()
			report := monitor.Report(command.Context())
			if err := command.Context().Err(); err != nil {
				return err
			}
			if asJSON {
				err = json.NewEncoder(command.OutOrStdout()).Encode(report)
			} else {
				err = report.Print(command.OutOrStdout())
			}
			switch report.Worst() {
			case status.Unreachable:
				return cli.Exit(cli.ExitUnavailable, errors.New("a server cannot be read"))
			case status.Failing:
				return errors.New("storing needs attention")
			default:
				return err
			}
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON, with each partition")
	return command
}
