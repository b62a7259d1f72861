package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/salting"
)

func newSaltCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "salt",
		Short: "Set and show the rules for salting",
		Long:  "Rules are kept in Kafka, with who set them, when and why. Running gateways follow each change within a second.",
		Example: `  saltline salt pin pump-7 --buckets 8 --why "firmware test" --expires 2h
  saltline salt never meter-1 --why "billing needs its order"
  saltline salt list`,
	}
	for _, child := range []*cobra.Command{
		newSaltPinCommand(app), newSaltNeverCommand(app), newSaltAutoCommand(app), newSaltModeCommand(app),
		newSaltListCommand(app), newSaltHistoryCommand(app), newSaltExportCommand(app), newSaltApplyCommand(app),
	} {
		app.Bind(child, "topic", "kafka.topic")
		command.AddCommand(child)
	}
	return command
}

// withSalting runs use on the salting of the configured topic.
func withSalting(app *cli.App, command *cobra.Command, use func(context.Context, *balance.Cluster) error) error {
	cluster, err := balance.Connect(command.Context(), app.Config)
	if err != nil {
		return cli.Exit(cli.ExitUnavailable, err)
	}
	defer cluster.Close()
	return use(command.Context(), cluster)
}

// saltWriter is what the commands that change rules have in common.
type saltWriter struct {
	by     string
	dryRun bool
}

func (w *saltWriter) register(command *cobra.Command) {
	command.Flags().StringVar(&w.by, "by", "", "who makes the change (default user@host)")
	command.Flags().BoolVar(&w.dryRun, "dry-run", false, "show the change and its predicted effect, and store nothing")
}

// write stores the changes, and prints them with their predicted effect.
func (w *saltWriter) write(ctx context.Context, out io.Writer, cluster *balance.Cluster, changes ...control.Change) error {
	view, viewErr := cluster.View(ctx)
	if errors.Is(viewErr, control.ErrNewerVersion) {
		return viewErr
	}
	var err error
	if w.dryRun {
		err = cluster.Check(ctx, changes...)
	} else {
		err = cluster.Apply(ctx, cmp.Or(w.by, operator()), changes...)
	}
	if errors.Is(err, balance.ErrInvalid) {
		return cli.Exit(cli.ExitUsage, err)
	} else if err != nil {
		return err
	}
	for _, change := range changes {
		fmt.Fprintln(out, cli.Safe(change.String()))
	}
	if viewErr == nil && view.Rate > 0 {
		effect := view.Predict(changes...)
		fmt.Fprintf(out, "Predicted busiest ÷ mean: %.2fx → %.2fx, with %s salted.\n", effect.Before, effect.After, english.Plural(len(effect.Buckets), "device", ""))
	}
	if w.dryRun {
		fmt.Fprintln(out, "Dry run: nothing was stored.")
	}
	return nil
}

func operator() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // The name alone will do.
	return name + "@" + host
}

// changeCommand completes a command that makes one change from its one argument.
func changeCommand(app *cli.App, command *cobra.Command, change *control.Change) *cobra.Command {
	var writer saltWriter
	var expires string
	writer.register(command)
	command.Flags().StringVar(&change.Why, "why", "", "the reason, for the history")
	if change.Action == control.ActionPin || change.Action == control.ActionNever {
		command.Flags().StringVar(&expires, "expires", "", "end the rule after a `duration` such as 2h or 7d, or at an RFC 3339 time")
	}
	command.Args = cobra.ExactArgs(1)
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if change.Action == control.ActionMode {
			change.Mode = salting.Mode(args[0])
		} else {
			change.Device = args[0]
		}
		if change.Expires, err = parseExpiry(expires); err != nil {
			return err
		}
		return withSalting(app, command, func(ctx context.Context, cluster *balance.Cluster) error {
			return writer.write(ctx, command.OutOrStdout(), cluster, *change)
		})
	}
	return command
}

func parseExpiry(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at.UTC(), nil
	}
	lifetime, err := config.ParseDuration(text)
	if err != nil {
		return time.Time{}, cli.Usagef("--expires: %w, nor a time such as 2027-01-31T18:00:00Z", err)
	}
	return time.Now().Add(lifetime).Round(time.Second).UTC(), nil
}

func newSaltPinCommand(app *cli.App) *cobra.Command {
	change := &control.Change{Action: control.ActionPin}
	command := &cobra.Command{
		Use:     "pin DEVICE --buckets N",
		Short:   "Spread a device evenly over N partitions, hot or not",
		Example: `  saltline salt pin pump-7 --buckets 8 --why "firmware test" --expires 2h`,
	}
	command.Flags().IntVar(&change.Buckets, "buckets", 0, "partitions to spread it over, from 2 to all")
	_ = command.MarkFlagRequired("buckets") // It fails only for a flag that does not exist.
	return changeCommand(app, command, change)
}

func newSaltNeverCommand(app *cli.App) *cobra.Command {
	return changeCommand(app, &cobra.Command{
		Use:     "never DEVICE",
		Short:   "Keep a device on one partition, in order, however hot",
		Example: `  saltline salt never meter-1 --why "billing needs its order"`,
	}, &control.Change{Action: control.ActionNever})
}

func newSaltAutoCommand(app *cli.App) *cobra.Command {
	return changeCommand(app, &cobra.Command{
		Use:     "auto DEVICE",
		Short:   "End a device's rule, and leave it to the planner",
		Example: `  saltline salt auto pump-7`,
	}, &control.Change{Action: control.ActionAuto})
}

func newSaltModeCommand(app *cli.App) *cobra.Command {
	return changeCommand(app, &cobra.Command{
		Use:   "mode auto|recommend|default",
		Short: "Have every gateway salt hot devices, or only recommend it",
		Long: `auto salts the devices that the planner chooses, and recommend only shows them in
'saltline top'. default goes back to each gateway's salting.mode. Rules apply in every mode.`,
		Example:   `  saltline salt mode auto --why "no other consumer needs the order"`,
		ValidArgs: []string{string(salting.ModeAuto), string(salting.ModeRecommend), string(salting.ModeDefault)},
	}, &control.Change{Action: control.ActionMode})
}

func newSaltApplyCommand(app *cli.App) *cobra.Command {
	var writer saltWriter
	command := &cobra.Command{
		Use:   "apply FILE",
		Short: "Make the rules those of a salt list",
		Long:  "Make the rules those of a file that 'saltline salt export' wrote; - is standard input.\nA rule that is not in the file is ended.",
		Example: `  saltline salt apply salts.yaml --dry-run
  saltline salt apply salts.yaml --by ci`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			var wanted []control.Change
			err := withInput(command, args[0], func(input io.Reader) (err error) {
				wanted, err = balance.ReadList(input)
				return err
			})
			if err != nil {
				return err
			}
			return withSalting(app, command, func(ctx context.Context, cluster *balance.Cluster) error {
				current, err := cluster.Rules(ctx)
				if err != nil {
					return err
				}
				if changes := balance.Diff(current, wanted, time.Now()); len(changes) > 0 {
					return writer.write(ctx, command.OutOrStdout(), cluster, changes...)
				}
				_, err = fmt.Fprintln(command.OutOrStdout(), "The rules are those of the list already.")
				return err
			})
		},
	}
	writer.register(command)
	return command
}

// withInput runs read on a file that the command line names, or for "-" on standard input.
func withInput(command *cobra.Command, path string, read func(io.Reader) error) error {
	input := command.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return cli.Exit(cli.ExitUsage, err)
		}
		defer file.Close()
		input = file
	}
	if err := read(input); err != nil {
		return cli.Exit(cli.ExitData, fmt.Errorf("%s: %w", path, err))
	}
	return nil
}
