package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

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
		Use:   "query DEVICE...",
		Short: "Print devices' readings, or figures for each step of time",
		Long: `Print values in order of device, metric and time, however many there are.
Series that differ by a tag stay apart. Times are in UTC, or in --timezone.

With --step, each row has the figures that --agg names:
  count, min, max, avg, sum, first, last
  increase, rate   of a counter, in all and each second; after a reset, the new value is the increase
  twa, integral    the time-weighted average, and value times seconds; each value holds until the next

--from and --to take a span before now (-90s, -1h, -7d), an RFC 3339 time, a date or a Unix epoch.`,
		Example: `  saltline query pump-7
  saltline query pump-7 --metric rpm --from -7d --step 1h
  saltline query meter-1 meter-2 --metric kwh --from 2026-01-01 --step 1mo --agg increase --timezone Europe/Berlin
  saltline query --site north --step 5m --fill previous --wide
  saltline query pump-7 --from 2026-03-01 --to 2026-04-01 --format csv > march.csv
  saltline query pump-7 --latest --format json`,
		Args: cobra.ArbitraryArgs,
		RunE: func(command *cobra.Command, args []string) error {
			if request.MoreDevices = args; latest {
				request.Kind = query.Latest
			}
			return printer.print(app, command, request)
		},
	}
	flags := command.Flags()
	flags.StringVar(&request.Metric, "metric", "", "only this metric")
	flags.StringVar(&request.From, "from", "", "the first `time` (default an hour before --to, or -1h)")
	flags.StringVar(&request.To, "to", "", "the `time` to stop before (default none)")
	flags.StringVar(&request.Site, "site", "", "also the devices that were imported with this site")
	flags.StringVar(&request.Timezone, "timezone", "", "the `zone` of days, months and times, such as Europe/Berlin (default UTC)")
	flags.StringVar(&request.Step, "step", "", "print figures for each `duration`, such as 1m, 1d, 1w, 1mo or 1y")
	flags.StringVar(&request.Aggregates, "agg", "", "the `figures` of each step, with commas (default count,min,max,avg; with --wide, avg)")
	flags.StringVar((*string)(&request.Fill), "fill", "", "give steps with no readings a row: previous, linear or null")
	flags.BoolVar(&request.Wide, "wide", false, "give each metric a column")
	flags.BoolVar(&latest, "latest", false, "print only the last value of each series, however old")
	printer.register(command)
	for _, flag := range []string{"from", "to", "step", "agg", "fill", "wide"} {
		command.MarkFlagsMutuallyExclusive("latest", flag)
	}
	return command
}

// tableFormat is the one format that is only for people.
const tableFormat query.Format = "table"

// queryPrinter is what the commands that print a query's result have in common.
type queryPrinter struct{ format query.Format }

func (p *queryPrinter) register(command *cobra.Command) {
	command.Flags().StringVar((*string)(&p.format), "format", string(tableFormat), "table, csv, json or parquet")
}

func (p *queryPrinter) print(app *cli.App, command *cobra.Command, request query.Request) error {
	if !slices.Contains([]query.Format{tableFormat, query.CSV, query.JSON, query.Parquet}, p.format) {
		return cli.Usagef("--format is %q, and must be table, csv, json or parquet", p.format)
	}
	if p.format == query.Parquet && cli.IsTerminal(command.OutOrStdout()) {
		return cli.Usagef("Parquet is binary: redirect it to a file, as in '> readings.parquet'")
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
	var (
		rows   int
		notice string
	)
	pages := func(yield func(query.Page, error) bool) {
		reader.Pages(ctx, request)(func(page query.Page, err error) bool {
			rows, notice = rows+len(page.Rows), cmp.Or(notice, page.Notice)
			return yield(page, err)
		})
	}
	if p.format == tableFormat {
		err = printTables(out, pages)
	} else {
		err = query.Export(out, p.format, pages)
	}
	switch {
	case errors.Is(err, query.ErrUnavailable):
		return cli.Exit(cli.ExitUnavailable, err)
	case err != nil:
		return err
	case notice != "":
		fmt.Fprintln(command.ErrOrStderr(), notice)
	case rows == 0:
		fmt.Fprintln(command.ErrOrStderr(), cli.Safe(whyEmpty(ctx, reader, request)))
	}
	return nil
}

// printTables prints each page as a table of its own, so that none has to wait for the widest cell.
func printTables(w io.Writer, pages iter.Seq2[query.Page, error]) error {
	for page, err := range pages {
		if err != nil || len(page.Rows) == 0 {
			return err
		}
		lines := page.Texts()
		table := cli.NewTable(lines[0]...)
		for _, line := range lines[1:] {
			table.Row(line...)
		}
		if err := table.Print(w); err != nil {
			return err
		}
	}
	return nil
}

func whyEmpty(ctx context.Context, reader *query.Reader, request query.Request) string {
	named := request.Named()
	if request.Site != "" {
		return fmt.Sprintf("Nothing was found. 'saltline devices list --site %q' lists the site's devices, which 'saltline devices import' sets.", request.Site)
	}
	if len(named) != 1 {
		return "Nothing was found."
	}
	latest, err := reader.Page(ctx, query.Request{Kind: query.Latest, Device: named[0], Metric: request.Metric, Timezone: request.Timezone, Limit: 1})
	switch {
	case err != nil:
		return "Nothing was found."
	case len(latest.Rows) > 0:
		last := latest.Rows[0].(*query.Value)
		return fmt.Sprintf("No readings in that time. The last of %q is from %s: try an earlier --from, or --latest.", last.Metric, last.Time.Format(time.RFC3339))
	case request.Metric != "":
		return fmt.Sprintf("Device %q has no metric %q. 'saltline devices metrics DEVICE' lists those it has.", named[0], request.Metric)
	}
	return fmt.Sprintf("Device %q has no readings. 'saltline devices list' lists the devices.", named[0])
}
