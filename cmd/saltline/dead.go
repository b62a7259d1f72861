package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/admin/deadletters"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/connect"
)

func newDeadCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "dead",
		Short: "List, show, export and replay dead letters",
		Long:  "A dead letter is a record that could not be stored. It is kept in ClickHouse with its bytes and the reason.",
		Example: `  saltline dead list
  saltline dead show 3:1207
  saltline dead replay --source zigbee2mqtt/`,
	}
	command.AddCommand(newDeadListCommand(app), newDeadShowCommand(app), newDeadExportCommand(app), newDeadReplayCommand(app))
	return command
}

// onLetters makes command run use on the letters that its arguments, and the filter's flags, pick.
func onLetters(app *cli.App, command *cobra.Command, filter *deadletters.Filter, use func(deadletters.Store) error) {
	command.RunE = func(command *cobra.Command, args []string) error {
		for _, arg := range args {
			id, err := deadletters.ParseID(arg)
			if err != nil {
				return cli.Exit(cli.ExitUsage, err)
			}
			filter.IDs, filter.WithReplayed = append(filter.IDs, id), true
		}
		conn, err := connect.ClickHouse(command.Context(), app.Config.ClickHouse)
		if err != nil {
			return err
		}
		defer conn.Close()
		store := deadletters.Store{Conn: conn, Database: app.Config.ClickHouse.Database, Topic: app.Config.Kafka.Topic}
		for _, id := range filter.IDs {
			count, err := store.Count(command.Context(), deadletters.Filter{IDs: []deadletters.ID{id}, WithReplayed: true})
			if err != nil {
				return err
			}
			if count == 0 {
				return fmt.Errorf("there is no dead letter %s; see 'saltline dead list'", id)
			}
		}
		return use(store)
	}
}

func addFilterFlags(command *cobra.Command, filter *deadletters.Filter) {
	flags := command.Flags()
	flags.StringVar(&filter.Reason, "reason", "", "only letters whose reason contains this `text`")
	flags.StringVar(&filter.Source, "source", "", "only letters whose source, such as an MQTT topic, contains this `text`")
	flags.Var((*cli.Moment)(&filter.Since), "since", "only letters received from this time on, or within a duration such as 2h")
	flags.Var((*cli.Moment)(&filter.Until), "until", "only letters received before this time")
}

func newDeadListCommand(app *cli.App) *cobra.Command {
	var (
		filter deadletters.Filter
		limit  uint16
	)
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the newest dead letters",
		Example: "  saltline dead list\n  saltline dead list --since 2h --reason 'no mapping'",
		Args:    cobra.NoArgs,
	}
	onLetters(app, command, &filter, func(store deadletters.Store) error {
		letters, err := store.List(command.Context(), filter, int(limit))
		if err != nil {
			return err
		}
		total, err := store.Count(command.Context(), filter)
		if err != nil {
			return err
		}
		if total == 0 {
			command.PrintErrln("No dead letters.")
			return nil
		}
		table := cli.NewTable("ID", "RECEIVED", "SOURCE", "REASON", "PAYLOAD")
		for _, l := range letters {
			if l.Replayed {
				l.Reason = "(replayed) " + l.Reason
			}
			table.Row(l.ID.String(), l.Received.Format(time.RFC3339), shorten(l.Source, 40), shorten(l.Reason, 100), shorten(l.Payload, 48))
		}
		if total > len(letters) {
			defer command.PrintErrf("The newest %d of %d. Raise --limit, or use 'saltline dead export'.\n", len(letters), total)
		}
		return table.Print(command.OutOrStdout())
	})
	addFilterFlags(command, &filter)
	command.Flags().BoolVar(&filter.WithReplayed, "all", false, "include letters that have been replayed")
	command.Flags().Uint16Var(&limit, "limit", 20, "list at most this many")
	return command
}

func shorten(text string, most int) string {
	if short := fmt.Sprintf("%.*s", most, text); short != text {
		return short + "…"
	}
	return text
}

func newDeadShowCommand(app *cli.App) *cobra.Command {
	var (
		filter deadletters.Filter
		raw    bool
	)
	command := &cobra.Command{
		Use:     "show ID",
		Short:   "Show one dead letter in full",
		Example: "  saltline dead show 3:1207\n  saltline dead show 3:1207 --raw > payload.bin",
		Args:    cobra.ExactArgs(1),
	}
	onLetters(app, command, &filter, func(store deadletters.Store) error {
		out := command.OutOrStdout()
		if raw && cli.IsTerminal(out) {
			return cli.Usagef("--raw writes any bytes, so send it to a file or a pipe")
		}
		// The newest wins if the topic was made again and the id has come round a second time.
		var l deadletters.Letter
		for letter, err := range store.All(command.Context(), filter) {
			if err != nil {
				return err
			}
			l = letter
		}
		if raw {
			_, err := io.WriteString(out, l.Payload)
			return err
		}
		fmt.Fprintf(out, "id        %s\nreceived  %s\nreason    %s\nsource    %s\nkey       %s\nreplayed  %t\nsize      %d bytes\n\n",
			l.ID, l.Received.Format(time.RFC3339Nano), cli.Safe(l.Reason), cli.Safe(l.Source), cli.Safe(l.Key), l.Replayed, l.Size)
		for line := range strings.Lines(l.Payload) {
			fmt.Fprintln(out, cli.Safe(strings.TrimSuffix(line, "\n")))
		}
		return nil
	})
	command.Flags().BoolVar(&raw, "raw", false, "write only the payload, byte for byte")
	return command
}

func newDeadExportCommand(app *cli.App) *cobra.Command {
	var filter deadletters.Filter
	command := &cobra.Command{
		Use:   "export [ID...]",
		Short: "Write dead letters as JSON, one on each line",
		Long:  "Write dead letters as JSON, one on each line. A payload that is not UTF-8 is given as payload_base64.",
		Example: `  saltline dead export > letters.ndjson
  saltline dead export --reason time | jq -r .payload`,
	}
	onLetters(app, command, &filter, func(store deadletters.Store) error {
		out := bufio.NewWriter(command.OutOrStdout())
		encoder := json.NewEncoder(out)
		for letter, err := range store.All(command.Context(), filter) {
			if err == nil {
				err = encoder.Encode(letter)
			}
			if err != nil {
				return err
			}
		}
		return out.Flush()
	})
	addFilterFlags(command, &filter)
	command.Flags().BoolVar(&filter.WithReplayed, "all", false, "include letters that have been replayed")
	return command
}

func newDeadReplayCommand(app *cli.App) *cobra.Command {
	const refusalsShown = 10
	var options deadletters.ReplayOptions
	command := &cobra.Command{
		Use:   "replay [ID...]",
		Short: "Send dead letters through today's mappings and limits",
		Long: `Read dead letters under today's mappings and limits, and publish those that are now
good. A letter is never published twice, so it is safe to stop this and run it again.
Letters that are still bad stay as they are, and the exit code is then 5.`,
		Example: `  saltline dead replay --dry-run
  saltline dead replay --source zigbee2mqtt/
  saltline dead replay 3:1207 3:1208`,
	}
	onLetters(app, command, &options.Filter, func(store deadletters.Store) error {
		refused := 0
		options.OnRefused = func(letter deadletters.Letter, reason error) {
			if refused++; refused <= refusalsShown {
				command.PrintErrf("%s is still bad: %s\n", letter.ID, cli.Safe(reason.Error()))
			}
		}
		outcome, err := store.Replay(command.Context(), app.Config, options, app.Log)
		if err != nil && outcome == (deadletters.Outcome{}) {
			return err
		}
		verb := "Replayed"
		if options.DryRun {
			verb = "Would replay"
		}
		fmt.Fprintf(command.OutOrStdout(), "%s: %d (readings: %d). Replayed before: %d. Still bad: %d.\n",
			verb, outcome.Replayed, outcome.Readings, outcome.Already, outcome.Refused)
		if err == nil && outcome.Refused > 0 {
			err = cli.Exit(cli.ExitData, errors.New("some letters are still bad: change the mappings or limits, or export and mend them"))
		}
		return err
	})
	addFilterFlags(command, &options.Filter)
	command.Flags().StringVar(&options.Mapping, "mapping", "", "read every letter with the mapping of this `name`, whatever its source")
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would happen, and send nothing")
	return command
}
