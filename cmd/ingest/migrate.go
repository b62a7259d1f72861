package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/ingest"
)

func newMigrateCommand(app *cli.App) *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "migrate",
		Short: "Create or upgrade the topic and the tables, and apply the retention",
		Long: `Create or upgrade the topic and the tables, and put storage.retention and
storage.rollup_retention in force. Before it shortens either, it says what will be deleted and asks.`,
		Example: "  ingest migrate\n  ingest migrate --retention 90d --yes",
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
			out := command.OutOrStdout()
			fmt.Fprintf(out, "Topic %s and database %s are up to date.\n", app.Config.Kafka.Topic, app.Config.ClickHouse.Database)
			deleted, err := service.ApplyRetention(command.Context(), func(change ingest.RetentionChange) error { return agree(command, change, yes) })
			if len(deleted) > 0 {
				fmt.Fprintf(out, "Deleted %s.\n", describeExpired(deleted))
			}
			if err == nil {
				fmt.Fprintf(out, "Readings are kept %s.\nTheir hourly figures are kept %s.\n",
					describeRetention(app.Config.Storage.Retention), describeRetention(app.Config.Storage.RollupRetention))
			}
			return err
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "agree to a shorter retention without being asked")
	app.Bind(command, "retention", "storage.retention")
	app.Bind(command, "rollup-retention", "storage.rollup_retention")
	return command
}

func agree(command *cobra.Command, change ingest.RetentionChange, yes bool) error {
	out := command.OutOrStdout()
	fmt.Fprintf(out, "Readings have been kept %s, and storage.retention asks to keep them %s.\n",
		describeRetention(change.From.Readings), describeRetention(change.To.Readings))
	fmt.Fprintf(out, "Their hourly figures have been kept %s, and storage.rollup_retention asks to keep them %s.\n",
		describeRetention(change.From.Rollup), describeRetention(change.To.Rollup))
	if !change.Shortens() {
		return nil
	}
	if len(change.Expired) > 0 {
		fmt.Fprintf(out, "That deletes, now and for good, %s.\n", describeExpired(change.Expired))
	} else {
		fmt.Fprintln(out, "Nothing is that old yet.")
	}
	fmt.Fprintln(out, "From then on, ingest deletes each partition once all of it is that old.")
	fmt.Fprintf(out, "What stays is readings_hourly, with each hour's count, minimum, maximum, mean and sum, %s.\n", describeRetention(change.To.Rollup))
	if yes {
		return nil
	}
	return cli.Confirm(command, "nothing was deleted, and the retention is unchanged")
}

func describeRetention(keep time.Duration) string {
	if keep == 0 {
		return "for ever"
	}
	return "for " + config.FormatDuration(keep)
}

// describeExpired takes partitions oldest first.
func describeExpired(partitions []schema.Expired) string {
	isHourly := func(p schema.Expired) bool { return p.Table == schema.ArchiveTable }
	var parts []string
	if readings := slices.DeleteFunc(slices.Clone(partitions), isHourly); len(readings) > 0 {
		parts = append(parts, describePartitions(readings))
	}
	if hourly := slices.DeleteFunc(slices.Clone(partitions), func(p schema.Expired) bool { return !isHourly(p) }); len(hourly) > 0 {
		parts = append(parts, "hourly figures: "+describePartitions(hourly))
	}
	return strings.Join(parts, ", and ")
}

func describePartitions(partitions []schema.Expired) string {
	var rows, bytes uint64
	for _, p := range partitions {
		rows, bytes = rows+p.Rows, bytes+p.Bytes
	}
	return fmt.Sprintf("%s (%s) from %s to %s UTC", cli.Count(rows, "row"), humanize.Bytes(bytes),
		partitions[0].Start.Format(time.DateOnly), partitions[len(partitions)-1].End.AddDate(0, 0, -1).Format(time.DateOnly))
}
