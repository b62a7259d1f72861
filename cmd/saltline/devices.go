package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/admin/devices"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/internal/query"
)

func newDevicesCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "devices",
		Short: "List devices, see which need attention, and import names and sites",
		Example: `  saltline devices import devices.csv
  saltline devices list pump`,
	}
	command.AddCommand(newDevicesImportCommand(app), newDevicesListCommand(app), newDevicesMetricsCommand(app),
		newDevicesWatchCommand(app), newDevicesRefusalsCommand(app))
	return command
}

func newDevicesImportCommand(app *cli.App) *cobra.Command {
	var (
		idColumn string
		only     bool
	)
	command := &cobra.Command{
		Use:   "import FILE",
		Short: "Load names, sites and other attributes onto every shard",
		Long: `Load a CSV or other delimited file into the devices table; - is standard input.

The header names the columns: device, and optionally name and site. Any other column
is an attribute. A row replaces what was known of its device, so an import can be
repeated. If any row is bad, nothing is imported.`,
		Example: `  saltline devices import devices.csv
  saltline devices import inventory.tsv --id-column "Serial no" --remove-others`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			text, err := textstream.Open(command.Context(), args[0], textstream.Options{Stdin: command.InOrStdin()})
			if err != nil {
				return cli.Exit(cli.ExitUsage, err)
			}
			defer text.Close()
			list, err := devices.Read(text, idColumn, app.Config.Rules())
			if err != nil {
				return cli.Exit(cli.ExitData, fmt.Errorf("nothing was imported from %s:\n%w", args[0], err))
			}
			shards, err := connect.Cluster(app.Config.ClickHouse)
			if err != nil {
				return cli.Exit(cli.ExitConfig, err)
			}
			defer shards.Close()
			count, err := devices.Store(command.Context(), shards, list, only)
			if err != nil {
				return cli.Exit(cli.ExitUnavailable, err)
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "Imported %s to %s.\n", english.Plural(len(list), "device", ""), english.Plural(count, "shard", ""))
			return err
		},
	}
	command.Flags().StringVar(&idColumn, "id-column", "", "`heading` of the column with the ids (default device, device_id or id)")
	command.Flags().BoolVar(&only, "remove-others", false, "forget the devices that are not in the file; their readings stay")
	return command
}

func newDevicesListCommand(app *cli.App) *cobra.Command {
	var (
		printer queryPrinter
		site    string
	)
	command := &cobra.Command{
		Use:   "list [WORD...]",
		Short: "List the devices, or those whose id, name or site contain each WORD",
		Example: `  saltline devices list
  saltline devices list north --format csv`,
		Args: cobra.ArbitraryArgs,
		RunE: func(command *cobra.Command, args []string) error {
			return printer.print(app, command, query.Request{Kind: query.Devices, Site: site, Search: strings.Join(args, " ")})
		},
	}
	command.Flags().StringVar(&site, "site", "", "only the devices of this site")
	printer.register(command)
	return command
}

func newDevicesMetricsCommand(app *cli.App) *cobra.Command {
	var printer queryPrinter
	command := &cobra.Command{
		Use:     "metrics [DEVICE]",
		Short:   "List the metrics of a device, or of all",
		Example: `  saltline devices metrics pump-7`,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return printer.print(app, command, query.Request{Kind: query.Metrics, Device: strings.Join(args, "")})
		},
	}
	printer.register(command)
	return command
}
