package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/admin/watch"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
)

func newDevicesWatchCommand(app *cli.App) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "watch [NAME]",
		Short: "List the devices that are silent or past a limit",
		Long: `Check the watches of the settings once, or the one named, and list who is affected.
The exit code is 4 if a watch could not be checked.`,
		Example: "  saltline devices watch\n  saltline devices watch --json | jq '.[].devices'",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			watches := slices.DeleteFunc(slices.Clone(app.Config.Watches), func(w config.Watch) bool { return len(args) > 0 && w.Name != args[0] })
			if len(watches) == 0 && len(args) > 0 {
				return cli.Usagef("the settings have no watch named %q", args[0])
			}
			shards, err := connect.Cluster(app.Config.ClickHouse)
			if err != nil {
				return cli.Exit(cli.ExitConfig, err)
			}
			defer shards.Close()
			checker := watch.Checker{Conn: shards.Conn(), Database: shards.Database, Budget: app.Config.Query}
			results := checker.Check(command.Context(), watches, time.Now())
			if asJSON {
				err = json.NewEncoder(command.OutOrStdout()).Encode(results)
			} else {
				err = printWatches(command.OutOrStdout(), results)
			}
			if slices.ContainsFunc(results, func(r watch.Result) bool { return r.Error != "" }) {
				return cli.Exit(cli.ExitUnavailable, errors.New("a watch could not be checked"))
			}
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func printWatches(w io.Writer, results []watch.Result) error {
	if len(results) == 0 {
		fmt.Fprintln(w, "There are no watches. Add one to the settings, such as:\n\nwatches:\n  - {name: silent, silent: 10m}")
	}
	table, listed := cli.NewTable("WATCH", "DEVICE", "LAST READING", "VALUE", "TAGS"), false
	for _, r := range results {
		outcome := english.Plural(r.Devices, "device", "")
		if r.Error != "" {
			outcome = "not checked: " + r.Error
		}
		fmt.Fprintln(w, cli.Safe(fmt.Sprintf("%s (%s): %s", r.Name, r.Condition, outcome)))
		for _, a := range r.Affected {
			last, value := "none", ""
			if !a.Last.IsZero() {
				last = a.Last.UTC().Format(time.RFC3339)
			}
			if a.Value != nil {
				value = strconv.FormatFloat(*a.Value, 'f', -1, 64)
			}
			table.Row(r.Name, a.Device, last, value, strings.Join(a.Tags, " "))
			listed = true
		}
	}
	if !listed {
		return nil
	}
	fmt.Fprintln(w)
	return table.Print(w)
}
