package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/clickhouse/deletion"
	"github.com/saltline/saltline/internal/ingest"
)

func newDeleteCommand(app *cli.App) *cobra.Command {
	var (
		request  deletion.Deletion
		from, to time.Time
		yes      bool
	)
	command := &cobra.Command{
		Use:   "delete DEVICE",
		Short: "Delete a device's readings for good",
		Long: `Delete a device's readings, or those of one metric or a span of time, from every shard and from
the hourly figures. With no other flag, its dead letters and its entry in the view devices go too.
It says what it would remove, and asks.

The table deletions records who and why. No resume, replay or move brings the readings back.
Those that are sent afterwards are stored.`,
		Example: `  saltline delete meter-17 --why 'erasure request'
  saltline delete pump-7 --metric temp --from 2026-12-30T10:00:00Z --to 2026-12-30T12:00:00Z --yes`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			request.Device, request.Who = args[0], operator()
			if err := new(app.Config.Rules()).CheckDevice(request.Device); err != nil {
				return cli.Exit(cli.ExitUsage, err)
			}
			// An unset variable in a script must not widen the deletion.
			if command.Flags().Changed("metric") && request.Metric == "" {
				return cli.Usagef("--metric is empty: leave it out to delete every metric")
			}
			request.Start, request.End = nanosOf(from), deletion.Forever
			if command.Flags().Changed("to") {
				request.End = nanosOf(to)
			}
			if request.Start >= request.End {
				return cli.Usagef("--from must be before --to")
			}
			service, err := ingest.New(app.Config, nil, app.Log)
			if err != nil {
				return err
			}
			defer service.Close()
			out := command.OutOrStdout()
			kept, err := service.Delete(command.Context(), request, func(extent deletion.Extent) error {
				if printExtent(out, request, extent); yes {
					return nil
				}
				return cli.Confirm(command, "nothing was deleted")
			})
			if err != nil {
				return err
			}
			fmt.Fprintln(out, "Deleted. ClickHouse removes the old files from its disks within about 10 minutes. Backups keep their copies.")
			if kept == 0 {
				fmt.Fprintf(out, "Topic %s has no retention, so Kafka keeps its copy of the records until it gets one.\n", app.Config.Kafka.Topic)
			} else {
				fmt.Fprintf(out, "Kafka's copy of the records expires by %s, and goes when the rest of its segment has too.\n", time.Now().Add(kept).UTC().Format(time.RFC3339))
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&request.Metric, "metric", "", "only this metric")
	flags.Var((*cli.Moment)(&from), "from", "only readings from this time on, or within a duration such as 2h")
	flags.Var((*cli.Moment)(&to), "to", "only readings before this time")
	flags.StringVar(&request.Why, "why", "", "the reason, for the record")
	flags.BoolVarP(&yes, "yes", "y", false, "go ahead without being asked")
	return command
}

// nanosOf brings a time within those that can be stored.
func nanosOf(t time.Time) int64 {
	return min(max(int64(t.Sub(time.Unix(0, 0))), 0), deletion.Forever)
}

func printExtent(w io.Writer, request deletion.Deletion, e deletion.Extent) {
	fmt.Fprintf(w, "This deletes for good, of device %q", request.Device)
	if request.Metric != "" {
		fmt.Fprintf(w, " and metric %q", request.Metric)
	}
	if fmt.Fprintf(w, ":\n  %s", cli.Count(e.Values, "value")); e.Values > 0 {
		fmt.Fprintf(w, " from %s to %s, and their share of the hourly figures", e.First.UTC().Format(time.RFC3339), e.Last.UTC().Format(time.RFC3339))
	}
	fmt.Fprintln(w)
	if e.ArchivedHours > 0 {
		fmt.Fprintf(w, "  the figures of %s whose readings have expired, each hour as a whole\n", cli.Count(e.ArchivedHours, "hour"))
	}
	if e.DeadLetters > 0 {
		fmt.Fprintf(w, "  %s that name it, with whatever else they hold\n", cli.Count(e.DeadLetters, "dead letter"))
	}
	if e.Entries > 0 {
		fmt.Fprintln(w, "  its entry in the view devices")
	}
	fmt.Fprintln(w, "  any such readings that Kafka has and that are not stored yet")
}
