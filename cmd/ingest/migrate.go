package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/cli"
	"github.com/saltline/saltline/internal/ingest"
)

func newMigrateCommand(app *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:     "migrate",
		Short:   "Create or upgrade the topic and the tables",
		Example: "  ingest migrate",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			service, err := ingest.New(app.Config, nil, app.Log)
			if err != nil {
				return err
			}
			defer service.Close()
			if err := service.Prepare(command.Context()); err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "Topic %s and database %s are up to date.\n", app.Config.Kafka.Topic, app.Config.ClickHouse.Database)
			return nil
		},
	}
}
