package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/kafka/control"
)

func newSaltListCommand(app *cli.App) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the rules in force",
		Long:    "List the rules in force. 'saltline top' shows the devices that the planner has salted.",
		Example: "  saltline salt list",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return withSalting(app, command, func(ctx context.Context, cluster *balance.Cluster) error {
				rules, err := cluster.Rules(ctx)
				if err != nil {
					return err
				}
				return printChanges(command.OutOrStdout(), rules, asJSON, "No rules are in force. 'saltline top' shows what the planner has salted.")
			})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func newSaltHistoryCommand(app *cli.App) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "history [DEVICE]",
		Short: "List every change ever made to the rules, oldest first",
		Example: `  saltline salt history
  saltline salt history pump-7 --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return withSalting(app, command, func(ctx context.Context, cluster *balance.Cluster) error {
				history, err := cluster.History(ctx)
				if err != nil {
					return err
				}
				history = slices.DeleteFunc(history, func(c control.Change) bool { return len(args) > 0 && c.Device != args[0] })
				return printChanges(command.OutOrStdout(), history, asJSON, "No changes.")
			})
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func printChanges(out io.Writer, changes []control.Change, asJSON bool, ifNone string) error {
	if asJSON {
		return json.NewEncoder(out).Encode(append([]control.Change{}, changes...))
	}
	if len(changes) == 0 {
		_, err := fmt.Fprintln(out, ifNone)
		return err
	}
	table := cli.NewTable("DEVICE", "RULE", "BUCKETS", "EXPIRES", "WHEN", "WHO", "WHY")
	for _, change := range changes {
		device, rule, buckets, expires := change.Device, string(change.Action), "-", "-"
		switch change.Action {
		case control.ActionPin:
			buckets = strconv.Itoa(change.Buckets)
		case control.ActionMode, control.ActionCreated:
			device, rule = "-", change.String()
		}
		if !change.Expires.IsZero() {
			expires = change.Expires.Format(time.RFC3339)
		}
		table.Row(device, rule, buckets, expires, change.At.Format(time.RFC3339), change.By, change.Why)
	}
	return table.Print(out)
}

func newSaltExportCommand(app *cli.App) *cobra.Command {
	return &cobra.Command{
		Use:     "export",
		Short:   "Write the rules in force as a salt list, to keep in git",
		Example: "  saltline salt export > salts.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return withSalting(app, command, func(ctx context.Context, cluster *balance.Cluster) error {
				rules, err := cluster.Rules(ctx)
				if err != nil {
					return err
				}
				return balance.WriteList(command.OutOrStdout(), rules)
			})
		},
	}
}
