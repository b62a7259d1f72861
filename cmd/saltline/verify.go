package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/ingest"
)

func newVerifyCommand(app *cli.App) *cobra.Command {
	var since, until time.Time
	command := &cobra.Command{
		Use:   "verify",
		Short: "Compare ClickHouse with the topic, batch by batch",
		Long: `Reread the topic, or a span of it, and compare each batch with what is stored, by count
and checksum. Each difference is printed on a line, and the exit code is then 5.
It changes nothing, and may run beside ingest.`,
		Example: `  saltline verify
  saltline verify --since 1h
  saltline verify --since 2026-12-30T10:00:00Z --until 2026-12-30T12:00:00Z`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !until.IsZero() && !since.Before(until) {
				return cli.Usagef("--since must be before --until")
			}
			ingest.LimitMemory(app.Config.Ingest)
			service, err := ingest.New(app.Config, nil, app.Log)
			if err != nil {
				return err
			}
			defer service.Close()
			out := command.OutOrStdout()
			result, err := service.Verify(command.Context(), since, until, func(finding string) { fmt.Fprintln(out, finding) })
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "Batches compared: %s (rows: %s, dead letters: %s). Differences: %d.\n",
				humanize.Comma(int64(result.Batches)), humanize.Comma(result.Want.Rows), humanize.Comma(result.Want.DeadLetters), result.Findings)
			if result.Unconfirmed+result.Incomplete > 0 {
				fmt.Fprintf(out, "Not compared: %d not confirmed yet, and %d that Kafka no longer has in full.\n", result.Unconfirmed, result.Incomplete)
			}
			if result.Findings > 0 {
				return cli.Exit(cli.ExitData, errors.New("ClickHouse differs from the topic; 'ingest resume --from earliest' stores what is missing, "+
					"even rows that were erased by hand: make that final with 'saltline delete' first"))
			}
			return nil
		},
	}
	command.Flags().Var((*cli.Moment)(&since), "since", "only records that Kafka got from this time on, or within a duration such as 2h")
	command.Flags().Var((*cli.Moment)(&until), "until", "only records that Kafka got before this time")
	return command
}
