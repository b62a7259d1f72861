package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/ingest"
)

func newResumeCommand(app *cli.App) *cobra.Command {
	var (
		from    string
		replace []string
		how     consumers.ResumeOptions
	)
	command := &cobra.Command{
		Use:   "resume --from stored|earliest|latest|TIME",
		Short: "Choose where to go on from, after a restore or lost offsets",
		Long: `Make the group's commits and ClickHouse agree again. From the chosen point on, whatever
is missing gets stored, and nothing that is there is stored again.

  stored    a little before what ClickHouse holds ends; right after most restores
  earliest  the earliest record that Kafka holds; checks everything
  latest    now; skips whatever is not stored
  TIME      the first record that Kafka got from then on, as a time or a duration such as 2h

It also gives a restored server the current shard map and views. If a shard is lost and has
no backup, list a blank server in its place and name both with --replace.

Stop all members first, and start them when it has ended. If it is stopped, run it again.`,
		Example: "  ingest resume --from stored\n  ingest resume --from 2026-12-30T10:00:00Z\n  ingest resume --from earliest --replace 5f3a09c1=ch4:9000",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			named := map[string]consumers.From{"stored": consumers.FromStored, "earliest": consumers.FromEarliest, "latest": consumers.FromLatest}
			var isNamed bool
			if how.From, isNamed = named[from]; !isNamed {
				if how.From = consumers.FromTime; (*cli.Moment)(&how.Time).Set(from) != nil {
					return cli.Usagef("--from is %q, and must be stored, earliest, latest, a time such as 2026-12-30T10:00:00Z or a duration such as 2h", from)
				}
				if how.Time.After(time.Now()) {
					return cli.Usagef("--from is in the future; to skip all that is not stored, say latest")
				}
			}
			replacements, err := parseReplacements(replace)
			if err != nil {
				return err
			}
			ingest.LimitMemory(app.Config.Ingest)
			service, err := ingest.New(app.Config, nil, app.Log)
			if err != nil {
				return err
			}
			defer service.Close()
			done, err := service.Resume(command.Context(), how, replacements...)
			if err != nil {
				return err
			}
			printResumed(command.OutOrStdout(), done)
			if done.Differing > 0 {
				return cli.Exit(cli.ExitData, errors.New("some batches were changed in ClickHouse, and still differ; 'saltline verify' names them"))
			}
			return nil
		},
	}
	command.Flags().StringVar(&from, "from", "", "stored, earliest, latest or a time")
	command.Flags().BoolVar(&how.DeleteUnlisted, "delete-unlisted", false, "delete the rows of batches that the ledger has lost, and store their records again")
	command.Flags().StringArrayVar(&replace, "replace", nil, "`ID=HOST:PORT` of a shard that is lost for good, and of the blank server that takes its place")
	_ = command.MarkFlagRequired("from") // It was just defined.
	return command
}

func parseReplacements(texts []string) (replacements []ingest.Replacement, err error) {
	for _, text := range texts {
		id, addr, _ := strings.Cut(text, "=")
		lost, err := strconv.ParseUint(id, 16, 32)
		if err != nil || addr == "" {
			return nil, cli.Usagef("--replace is %q, and must be the lost shard's id and the blank server's address, such as 5f3a09c1=ch4:9000", text)
		}
		replacements = append(replacements, ingest.Replacement{Lost: uint32(lost), Addr: addr})
	}
	return replacements, nil
}

func printResumed(out io.Writer, done consumers.Resumed) {
	for _, line := range []struct {
		what   string
		count  int64
		always bool
	}{
		{"batches checked", int64(done.Checked), true},
		{"batches repaired", int64(done.Repaired), true},
		{"rows restored", int64(done.RestoredRows), false},
		{"batches that still differ", int64(done.Differing), false},
		{"unlisted batches deleted", int64(done.Deleted), false},
		{"batches of which Kafka lost records", int64(done.Truncated), false},
		{"offsets stored from holes", done.Filled, false},
		{"offsets skipped", done.Skipped, true},
		{"offsets left for the members", done.Left, true},
	} {
		if line.always || line.count > 0 {
			fmt.Fprintf(out, "%12s  %s\n", humanize.Comma(line.count), line.what)
		}
	}
	for _, warning := range done.Warnings {
		fmt.Fprintf(out, "Warning: %s.\n", warning)
	}
	fmt.Fprintln(out, "Members can start now.")
}
