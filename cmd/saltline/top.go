package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/app/cli"
)

func newTopCommand(app *cli.App) *cobra.Command {
	var once, asJSON bool
	var devices int
	var interval time.Duration
	command := &cobra.Command{
		Use:   "top",
		Short: "Show hot devices, partition load and lag",
		Long: `Show the hottest devices of all gateways, with their salts and the reason, and each
partition's load and lag. Rates are in values a second.

On a terminal the view is live until Ctrl-C. With --once or --json, or into a pipe,
it is printed once; add --interval to have it printed again and again.`,
		Example: `  saltline top
  saltline top --once
  saltline top --json | jq .imbalance`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if interval < 100*time.Millisecond || devices < 1 {
				return cli.Usagef("--interval must be at least 100ms, and --devices at least 1")
			}
			return withSalting(app, command, func(ctx context.Context, cluster *balance.Cluster) error {
				out := command.OutOrStdout()
				if cli.IsTerminal(out) && !once && !asJSON {
					return showLive(ctx, out, cluster, devices, interval)
				}
				return repeat(ctx, interval, func() (bool, error) {
					view, err := cluster.View(ctx)
					if err == nil && asJSON {
						err = json.NewEncoder(out).Encode(view)
					} else if err == nil {
						err = printView(out, &view, devices, math.MaxInt)
					}
					return command.Flags().Changed("interval"), err
				})
			})
		},
	}
	flags := command.Flags()
	flags.BoolVar(&once, "once", false, "print the view once")
	flags.BoolVar(&asJSON, "json", false, "print the view as one line of JSON")
	flags.IntVar(&devices, "devices", 10, "most devices to show; JSON has them all")
	flags.DurationVar(&interval, "interval", time.Second, "time between views")
	command.MarkFlagsMutuallyExclusive("once", "interval")
	app.Bind(command, "topic", "kafka.topic")
	return command
}

// repeat calls frame at each interval for as long as it asks to be, or until ctx ends.
func repeat(ctx context.Context, interval time.Duration, frame func() (again bool, err error)) error {
	for ticks := time.Tick(interval); ; {
		if again, err := frame(); !again || err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

// showLive redraws the view on the terminal's alternate screen.
func showLive(ctx context.Context, out io.Writer, cluster *balance.Cluster, devices int, interval time.Duration) error {
	const (
		enter      = "\x1b[?1049h\x1b[?25l\x1b[?7l" // the other screen, no cursor, no wrapping
		leave      = "\x1b[?7h\x1b[?25h\x1b[?1049l"
		home       = "\x1b[H"
		clearLine  = "\x1b[2K"
		clearBelow = "\x1b[J"
		otherLines = 13 // the summary, headings and gaps
	)
	view, err := cluster.View(ctx)
	if err != nil {
		return err
	}
	fmt.Fprint(out, enter)
	defer fmt.Fprint(out, leave)
	return repeat(ctx, interval, func() (bool, error) {
		_, height, err := term.GetSize(int(os.Stdout.Fd()))
		if err != nil {
			return false, err
		}
		var frame bytes.Buffer
		if next, err := cluster.View(ctx); err == nil {
			view = next
		} else {
			fmt.Fprintf(&frame, "as of %s; since then: %s\n", view.At.Local().Format(time.TimeOnly), cli.Safe(err.Error()))
		}
		rows := max(2, height-otherLines-len(view.Warnings))
		shown := min(devices, len(view.Devices), max(rows/2, rows-len(view.Partitions)))
		if err := printView(&frame, &view, shown, rows-shown); err != nil {
			return false, err
		}
		_, err = fmt.Fprint(out, home, clearLine, strings.ReplaceAll(frame.String(), "\n", "\n"+clearLine), clearBelow)
		return true, err
	})
}
