package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/admin/console"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/listen"
)

func newConsoleCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "console",
		Short: "Serve the web console and the query API",
		Long: `Serve one page that shows whether the pipeline is healthy, what is hot and what to do,
with the query API under /v1/ and the pipeline's own metrics under /metrics.

Off loopback, looking needs a read token and changing a rule an admin token.`,
		Example: `  saltline console
  saltline console --listen 0.0.0.0:8090`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			c, err := console.Open(command.Context(), app.Config, listen.NewRegistry(), app.Log)
			if err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "ready: open %s; Ctrl-C stops it\n", c.URL())
			return c.Run(command.Context())
		},
	}
	app.Bind(command, "listen", "console.listen")
	app.Bind(command, "access", "access.mode")
	return command
}
