package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/input/refusals"
	"github.com/saltline/saltline/internal/kafka/control"
)

func newDevicesRefusalsCommand(app *cli.App) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "refusals [DEVICE or TOKEN]",
		Short: "List whom the gateways have refused lately, and why",
		Long: `List the senders that a running gateway has refused in the last hour, latest first.
An argument keeps those whose device starts with it, or whose token has that id.`,
		Example: "  saltline devices refusals\n  saltline devices refusals pump- --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			list, err := refusals.Read(command.Context(), app.Config.Kafka)
			if err != nil {
				return cli.Exit(cli.ExitUnavailable, err)
			}
			list.Refusals = slices.DeleteFunc(list.Refusals, func(r control.Refusal) bool {
				return len(args) > 0 && !strings.HasPrefix(r.Device, args[0]) && r.Token != access.IDOf(args[0])
			})
			if asJSON {
				return json.NewEncoder(command.OutOrStdout()).Encode(list)
			}
			return printRefusals(command.OutOrStdout(), list)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func printRefusals(w io.Writer, list refusals.List) (err error) {
	table := cli.NewTable("LAST", "COUNT", "DEVICE", "TOKEN", "FROM", "REASON")
	for _, r := range list.Refusals {
		table.Row(r.Last.UTC().Format(time.RFC3339), humanize.Comma(r.Count), cmp.Or(r.Device, "-"), cmp.Or(r.Token, "-"), r.From, r.Reason)
	}
	if len(list.Refusals) == 0 {
		fmt.Fprintln(w, "No refusals are listed.")
	} else {
		err = table.Print(w)
	}
	if list.Unlisted > 0 {
		fmt.Fprintf(w, "There was no room to list %s earlier refusals.\n", humanize.Comma(list.Unlisted))
	}
	return err
}
