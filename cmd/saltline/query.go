package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/query"
)

func newQueryCommand(app *cli.App) *cobra.Command {
	var (
		printer queryPrinter
		latest  bool
	)
	request := query.Request{Kind: query.Series}
	command := &cobra.Command{
		Use:   "query DEVICE",
		Short: "Print a device's readings",
		Long: `Print a device's values in order of metric and time, however many there are.
Series that differ by a tag stay apart, and times are in UTC.

--from and --to take a span before now (-90s, -1h, -7d), an RFC 3339 time, a date or a Unix epoch.`,
		Example: `  saltline query pump-7
  saltline query pump-7 --metric rpm --from -7d --step 1h
  saltline query pump-7 --from 2026-03-01 --to 2026-04-01 --format csv > march.csv
  saltline query pump-7 --latest --format json`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if request.Device = args[0]; latest {
				request.Kind = query.Latest
			}
			return printer.print(app, command, request)
		},
	}
	flags := command.Flags()
	flags.StringVar(&request.Metric, "metric", "", "only this metric")
	flags.StringVar(&request.From, "from", "", "the first `time` (default an hour before --to, or -1h)")
	flags.StringVar(&request.To, "to", "", "the `time` to stop before (default none)")
	flags.StringVar(&request.Step, "step", "", "print count, min, max and avg for each `duration`, such as 1m")
	flags.BoolVar(&latest, "latest", false, "print only the last value of each series, however old")
	printer.register(command)
	for _, flag := range []string{"from", "to", "step"} {
		command.MarkFlagsMutuallyExclusive("latest", flag)
	}
	return command
}

// queryPrinter is what the commands that print a query's result have in common.
type queryPrinter struct{ format string }

func (p *queryPrinter) register(command *cobra.Command) {
	command.Flags().StringVar(&p.format, "format", string(query.Table), "table, csv or json")
}

func (p *queryPrinter) print(app *cli.App, command *cobra.Command, request query.Request) error {
	format := query.Format(p.format)
	if format != query.Table && format != query.CSV && format != query.JSON {
		return cli.Usagef("--format is %q, and must be table, csv or json", format)
	}
	if err := request.Validate(); err != nil {
		return cli.Exit(cli.ExitUsage, err)
	}
	shards, err := connect.Cluster(app.Config.ClickHouse)
	if err != nil {
		return cli.Exit(cli.ExitConfig, err)
	}
	defer shards.Close()
	ctx, out, reader := command.Context(), cli.SafeOnTerminal(command.OutOrStdout()), query.NewReader(shards, app.Config.Query)
	switch rows, err := query.Print(out, format, reader.Pages(ctx, request)); {
	case errors.Is(err, query.ErrUnavailable):
		return cli.Exit(cli.ExitUnavailable, err)
	case err != nil:
		return err
	case rows == 0:
		fmt.Fprintln(command.ErrOrStderr(), cli.Safe(whyEmpty(ctx, reader, request)))
	}
	return nil
}

func whyEmpty(ctx context.Context, reader *query.Reader, request query.Request) string {
	if request.Device == "" {
		return "Nothing was found."
	}
	latest, err := reader.Page(ctx, query.Request{Kind: query.Latest, Device: request.Device, Metric: request.Metric, Limit: 1})
	switch {
	case err != nil:
		return "Nothing was found."
	case len(latest.Rows) > 0:
		last := latest.Rows[0].(*query.Value)
		return fmt.Sprintf("No readings in that time. The last of %q is from %s: try an earlier --from, or --latest.", last.Metric, last.Time.Format("2006-01-02T15:04:05Z"))
	case request.Metric != "":
		return fmt.Sprintf("Device %q has no metric %q. 'saltline devices metrics DEVICE' lists those it has.", request.Device, request.Metric)
	}
	return fmt.Sprintf("Device %q has no readings. 'saltline devices list' lists the devices.", request.Device)
}
