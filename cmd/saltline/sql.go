package main

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/query"
	"github.com/saltline/saltline/internal/query/sqltext"
)

// formatClause would be ignored, as the native protocol has only one format.
var formatClause = regexp.MustCompile(`(?i)\sFORMAT\s+(CSV|TSV|TabSeparated|JSON|Pretty|Vertical|Markdown|Parquet)\w*[\s;]*$`)

// insertWithoutRows would have the server wait for rows that never come.
var insertWithoutRows = regexp.MustCompile(`(?is)^\s*INSERT\s+INTO\s+(TABLE\s+)?[^\s(]+\s*(\([^()]*\))?\s*(VALUES|FORMAT\s+\w+)?[\s;]*$`)

// readingsView leaves out the shards' own tables, which can be asked while another shard is down.
var readingsView = regexp.MustCompile(`\b(readings(_wide|_hourly|_latest|_distinct|_stored)?|dead_letters)\b`)

var selection = regexp.MustCompile(`(?is)^(\s|\(|--[^\n]*\n|/\*.*?\*/)*(SELECT|WITH)\b`)

func newSQLCommand(app *cli.App) *cobra.Command {
	var format string
	command := &cobra.Command{
		Use:   "sql STATEMENT",
		Short: "Run a statement in ClickHouse",
		Long: `Run any one statement as the configured user, in saltline's database. "-" reads it from standard input.
Rows are printed as a table on a terminal, and as TSV with no headings into a pipe.`,
		Example: `  saltline sql "SELECT device, metric, ts, value, text FROM saltline.readings LIMIT 10"
  saltline sql - < report.sql > report.tsv`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			statement, out := args[0], command.OutOrStdout()
			if statement == "-" {
				input, err := io.ReadAll(command.InOrStdin())
				if err != nil {
					return err
				}
				statement = string(input)
			}
			chosen := sqltext.Format(format)
			switch {
			case strings.TrimSpace(statement) == "":
				return cli.Usagef("the statement is empty")
			case insertWithoutRows.MatchString(statement):
				return cli.Usagef("put the rows in the INSERT itself; to load a file of readings, use 'producer send'")
			case formatClause.MatchString(statement):
				return cli.Usagef("a FORMAT clause has no effect here: use --format, or ClickHouse's HTTP interface for other formats")
			case chosen == "" && cli.IsTerminal(out):
				chosen = sqltext.Table
			case chosen == "":
				chosen = sqltext.TSV
			case chosen != sqltext.Table && chosen != sqltext.TSV:
				return cli.Usagef("--format is %q, and must be table or tsv", format)
			}
			conn, err := sqltext.Connect(command.Context(), app.Config.ClickHouse)
			if err != nil {
				return err
			}
			defer conn.Close()
			return watched(command.Context(), app.Config.ClickHouse, statement, func(ctx context.Context) error {
				if selection.MatchString(statement) && readingsView.MatchString(statement) {
					// Whatever keeps this from being asked, the statement's own error will explain.
					if notice, _ := query.CatchUpNotice(ctx, conn, app.Config.ClickHouse.Database+"."+string(schema.CatchingUp)); notice != "" {
						fmt.Fprintln(command.ErrOrStderr(), notice)
					}
				}
				return sqltext.Run(ctx, conn, statement, chosen, out)
			})
		},
	}
	command.Flags().StringVar(&format, "format", "", "table or tsv (default table on a terminal, else tsv)")
	return command
}

// watched ends run if a server that the statement needs is frozen. A SELECT is taken to need every
// shard. Other statements, such as a repair during an outage, go on while the DSN's server answers.
func watched(ctx context.Context, cfg config.ClickHouse, statement string, run func(context.Context) error) error {
	shards, err := connect.Cluster(cfg)
	if err != nil {
		return run(ctx) // The DSN is for HTTP, or names several servers. Only this command accepts such a one.
	}
	defer shards.Close()
	if selection.MatchString(statement) {
		return shards.Watch(ctx, run)
	}
	return shards.WatchEntry(ctx, run)
}
