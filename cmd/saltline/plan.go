package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/admin/whatif"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/input/fleet"
)

type planFlags struct {
	fleet                     fleet.Flags
	file                      string
	readings, partitions, add int
	asJSON                    bool
}

func newPlanCommand(app *cli.App) *cobra.Command {
	f := planFlags{fleet: fleet.Flags{Options: fleet.Options{Values: 1}}}
	command := &cobra.Command{
		Use:   "plan",
		Short: "Compare key designs and hash strategies on your traffic",
		Long: `Compare key designs and hash strategies by imbalance, read fan-out and the devices that
move when partitions are added. It runs the gateways' own code, and changes nothing.

The traffic is the topic's latest records, or a --file, or a simulated fleet if any of
--devices, --skew and --hot is given. The last two need no Kafka.`,
		Example: `  saltline plan
  saltline plan --partitions 64 --add 16
  saltline plan --file device-ids.txt
  saltline plan --devices 100000 --hot 0.2 --partitions 16`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(app, command) },
	}
	flags := command.Flags()
	f.fleet.Register(flags)
	flags.StringVar(&f.file, "file", "", "`file` with the device id of one reading on each line; - is standard input")
	flags.IntVar(&f.readings, "readings", 1_000_000, "readings to take from the topic or the simulated fleet")
	flags.IntVar(&f.partitions, "partitions", 0, "partitions to plan for (default the topic's, or kafka.partitions)")
	flags.IntVar(&f.add, "add", 1, "partitions to add, for the share of devices that move")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	app.Bind(command, "topic", "kafka.topic")
	app.Bind(command, "strategy", "salting.strategy")
	return command
}

func (f *planFlags) run(app *cli.App, command *cobra.Command) error {
	const maxPartitions = 4096
	switch {
	case f.readings < 1 || f.readings > whatif.MaxReadings:
		return cli.Usagef("--readings must be from 1 to %d", whatif.MaxReadings)
	case command.Flags().Changed("partitions") && f.partitions < 1, f.partitions > maxPartitions, f.add < 1, f.add > maxPartitions:
		return cli.Usagef("--partitions and --add must be from 1 to %d", maxPartitions)
	}
	sample, partitions, err := f.sample(app, command)
	if err != nil {
		return err
	}
	partitions = cmp.Or(f.partitions, partitions, app.Config.Kafka.Partitions)
	comparison := sample.Compare(whatif.Question{
		Partitions: partitions, Grown: partitions + f.add,
		Strategy: app.Config.Salting.Placement(), Settings: app.Config.Salting.Planner(),
	})
	if f.asJSON {
		return json.NewEncoder(command.OutOrStdout()).Encode(comparison)
	}
	return printComparison(command.OutOrStdout(), comparison)
}

// sample returns the traffic and, if it is a topic's, the number of its partitions.
func (f *planFlags) sample(app *cli.App, command *cobra.Command) (sample *whatif.Sample, partitions int, err error) {
	flags := command.Flags()
	switch simulated := slices.ContainsFunc([]string{"devices", "skew", "hot", "hot-device", "seed"}, flags.Changed); {
	case simulated && flags.Changed("file"):
		return nil, 0, cli.Usagef("give either --file or a simulated fleet")
	case simulated:
		devices, err := f.fleet.Fleet(flags)
		if err != nil {
			return nil, 0, cli.Exit(cli.ExitUsage, err)
		}
		return whatif.FromFleet(devices, f.readings), 0, nil
	case flags.Changed("file"):
		err = withInput(command, f.file, func(input io.Reader) (err error) {
			sample, err = whatif.FromLines(input)
			return err
		})
		return sample, 0, err
	default:
		return whatif.FromTopic(command.Context(), app.Config.Kafka, f.readings)
	}
}

func printComparison(out io.Writer, c whatif.Comparison) error {
	count := func(n int) string { return humanize.Comma(int64(n)) }
	times := func(imbalance float64) string { return fmt.Sprintf("%.2fx", imbalance) }
	fmt.Fprintf(out, "%s readings of %s devices on %d partitions. The hottest, %s, makes %.1f%% of the load.\n\n",
		count(c.Readings), count(c.Devices), c.Partitions, cli.Safe(c.Hottest), 100*c.HotShare)

	designs := cli.NewTable("KEY (with "+c.Strategy+")", "IMBALANCE", "MEAN FAN-OUT", "MAX FAN-OUT", "DEVICES SPREAD")
	for _, d := range c.Designs {
		designs.Row(d.Name, times(d.Imbalance), fmt.Sprintf("%.3f", d.MeanFanOut), strconv.Itoa(d.MaxFanOut), count(d.Spread))
	}
	if err := designs.Print(out); err != nil {
		return err
	}
	fmt.Fprintln(out)
	strategies := cli.NewTable("HASH", "IMBALANCE", "WITH SALTS", "MEAN FAN-OUT", "DEVICES SPREAD", fmt.Sprintf("MOVED %d → %d", c.Partitions, c.Grown))
	for _, s := range c.Strategies {
		strategies.Row(s.Name, times(s.Plain.Imbalance), times(s.Planned.Imbalance),
			fmt.Sprintf("%.3f", s.Planned.MeanFanOut), count(s.Planned.Spread), fmt.Sprintf("%.1f%%", 100*s.Moved))
	}
	if err := strategies.Print(out); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out, "\nImbalance is the busiest partition ÷ the mean. Fan-out is the partitions to read for one\ndevice. A device that is spread loses its order; one that moves loses it once.")
	return err
}
