package main

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/input/relay"
)

func newRelayResumeCommand(app *cli.App) *cobra.Command {
	var choice string
	command := &cobra.Command{
		Use:   "resume --from stored|earliest|latest|TIME",
		Short: "Choose where the relays go on, after their offsets were lost or reset",
		Long: `Set the offsets of the relays' group. Stop every relay first, and start them afterwards.

  stored    after the last record that was relayed; nothing is skipped or stored twice
  earliest  the oldest record; readings with no time of their own are stored again
  latest    now; whatever was not relayed is skipped
  TIME      the first record from then on, as a time or a duration such as 2h`,
		Example: "  producer relay resume --from stored\n  producer relay resume --topics telemetry --from 2026-12-30T10:00:00Z",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			from, isNamed := map[string]time.Time{"stored": {}, "earliest": time.Unix(0, 0), "latest": time.Now()}[choice]
			if !isNamed && (*cli.Moment)(&from).Set(choice) != nil {
				return cli.Usagef("--from is %q, and must be stored, earliest, latest, a time such as 2026-12-30T10:00:00Z or a duration such as 2h", choice)
			}
			offsets, err := relay.Resume(command.Context(), app.Config, from)
			if err != nil {
				return err
			}
			table := cli.NewTable("TOPIC", "PARTITION", "NEXT OFFSET")
			for _, offset := range offsets.Sorted() {
				table.Row(offset.Topic, strconv.Itoa(int(offset.Partition)), strconv.FormatInt(offset.At, 10))
			}
			return table.Print(command.OutOrStdout())
		},
	}
	command.Flags().StringVar(&choice, "from", "", "stored, earliest, latest or a time")
	_ = command.MarkFlagRequired("from") // It was just defined.
	app.Bind(command, "topics", "relay.topics")
	return command
}
