package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/admin/status"
	"github.com/saltline/saltline/internal/app/cli"
)

func newStatusCommand(app *cli.App) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Say how the pipeline is doing, and what is wrong if anything is",
		Long: `Give the console's verdict, then the members and their load, the lag, pending batches,
parts and dead letters.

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
				err = printStatus(command.OutOrStdout(), report)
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

func printStatus(w io.Writer, r *status.Report) error {
	fmt.Fprintf(w, "%s.\n", r.Verdict)
	for _, problem := range r.Problems {
		fmt.Fprintf(w, "%s: %s\n", problem.Severity, cli.Safe(problem.Text))
	}
	var tables []*cli.Table
	line := func(name, format string, arguments ...any) {
		fmt.Fprintf(w, "%-13s %s\n", name, fmt.Sprintf(format, arguments...))
	}
	fmt.Fprintln(w)
	if f := r.Flow; f != nil {
		line("topic", "%s, %d partitions", r.Topic, len(f.Partitions))
		line("group", "%s, %s", cli.Safe(r.Group), cli.Safe(strings.ToLower(f.State)))
		line("records/s", "%s arriving, %s stored", formatRate(f.ArrivalRate), formatRate(f.StoreRate))
		line("lag", "%s records, %s", humanize.Comma(f.LagRecords), status.Span(f.LagSeconds))
		line("drains in", "%s", spanOr(f.DrainSeconds, "never, at these rates"))
		line("headroom", "%s", spanOr(f.HeadroomSeconds, "unlimited"))
		if len(f.Pending) == 0 {
			line("pending", "0")
		} else {
			line("pending", "%d, the oldest for %s", len(f.Pending), status.Span(f.Pending[0].AgeSeconds))
		}
		members := cli.NewTable("MEMBER", "HOST", "PARTITIONS", "RECORDS/S", "LAG", "OLDEST")
		for _, m := range f.Members {
			members.Row(fmt.Sprintf("%.17s", m.ID), m.Host, status.Ranges(m.Partitions), formatRate(m.StoreRate), humanize.Comma(m.LagRecords), status.Span(m.LagSeconds))
		}
		if len(f.Members) > 0 {
			tables = append(tables, members)
		}
		lags := cli.NewTable("SHARD", "ID", "RECORDS OWED", "LAG", "HEADROOM")
		for _, s := range f.Shards {
			lags.Row(cmp.Or(s.Addr, "(down)"), s.ID, humanize.Comma(s.OwedRecords), status.Span(s.LagSeconds), spanOr(s.HeadroomSeconds, "unlimited"))
		}
		if len(f.Shards) > 1 || len(f.Shards) == 1 && f.Shards[0].OwedRecords > 0 {
			tables = append(tables, lags)
		}
	}
	if s := r.Storage; s != nil {
		line("dead letters", "%s", humanize.Comma(int64(s.DeadLetters)))
		line("last 24 h", "%s resends folded, %s values replaced", humanize.Comma(int64(s.FoldedReadings)), humanize.Comma(int64(s.ReplacedValues)))
		var unconverted uint64
		for _, p := range s.Shards {
			unconverted += p.Unconverted
		}
		if unconverted > 0 {
			line("converting", "%s values of the release before are left; queries include them", humanize.Comma(int64(unconverted)))
		}
		shards := cli.NewTable("SHARD", "ROWS", "SIZE", "PARTS", "MOST IN A PARTITION", "DISK FREE")
		for _, p := range s.Shards {
			shards.Row(p.Shard, humanize.Comma(int64(p.Rows)), humanize.Bytes(p.Bytes),
				strconv.FormatUint(p.Active, 10), strconv.FormatUint(p.Busiest, 10), humanize.Bytes(p.DiskFree))
		}
		tables = append(tables, shards)
	}
	for _, table := range tables {
		fmt.Fprintln(w)
		if err := table.Print(w); err != nil {
			return err
		}
	}
	return nil
}

func formatRate(perSecond float64) string {
	if perSecond < 10 {
		return humanize.FtoaWithDigits(perSecond, 2)
	}
	return humanize.Comma(int64(perSecond))
}

func spanOr(seconds *float64, otherwise string) string {
	if seconds == nil {
		return otherwise
	}
	return status.Span(*seconds)
}
