package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/salting"
)

// printView writes a view for a terminal, with up to the given numbers of devices
// and partitions. If the partitions do not all fit, the busiest are shown.
func printView(w io.Writer, v *balance.View, devices, partitions int) error {
	fmt.Fprintf(w, "%s: %d partitions (%s), %s, %s values/s\n", v.Topic, len(v.Partitions), v.Strategy,
		english.Plural(len(v.Gateways), "gateway", ""), formatRate(v.Rate))
	fmt.Fprintf(w, "mode %s (%s)\n", v.Mode, v.ModeReason)
	if v.Rate > 0 {
		fmt.Fprintf(w, "busiest ÷ mean: %.2fx, and %.2fx unsalted\n", v.Imbalance, v.UnsaltedImbalance)
	}
	if auto := v.Predict(control.Change{Action: control.ActionMode, Mode: salting.ModeAuto}); auto.After < auto.Before {
		fmt.Fprintf(w, "'saltline salt mode auto' would make it %.2fx\n", auto.After)
	}
	for _, warning := range v.Warnings {
		fmt.Fprintln(w, "warning:", cli.Safe(warning))
	}
	fmt.Fprintln(w)
	if err := printHotDevices(w, v, devices); err != nil {
		return err
	}
	fmt.Fprintln(w)
	return printPartitions(w, v, partitions)
}

func printHotDevices(w io.Writer, v *balance.View, limit int) error {
	if len(v.Devices) == 0 {
		message := "No device is hot."
		if len(v.Gateways) == 0 {
			message = "No gateway is reporting. Start one with 'producer serve', or try 'producer simulate --hot 0.2'."
		}
		_, err := fmt.Fprintln(w, message)
		return err
	}
	table := cli.NewTable("DEVICE", "VALUES/S", "SHARE", "SALTS", "STATE", "REASON")
	for _, d := range v.Devices[:min(limit, len(v.Devices))] {
		salts := "-"
		if len(d.Salts) > 0 {
			salts = strconv.Itoa(len(d.Salts))
		}
		table.Row(d.ID, formatRate(d.Rate), fmt.Sprintf("%.1f%%", 100*d.Share), salts, string(d.State), d.Reason)
	}
	return printShortened(w, table, len(v.Devices)-limit, "more")
}

func printPartitions(w io.Writer, v *balance.View, limit int) error {
	shown := slices.Clone(v.Partitions)
	if len(shown) > limit {
		slices.SortStableFunc(shown, func(a, b balance.Partition) int { return cmp.Compare(b.Rate, a.Rate) })
		shown = shown[:limit]
	}
	longest := 1.0
	for _, p := range v.Partitions {
		longest = max(longest, p.Rate, p.UnsaltedRate)
	}
	table := cli.NewTable("PARTITION", "LAG", "VALUES/S", "LOAD", "UNSALTED", "UNSALTED LOAD")
	for _, p := range shown {
		lag := "-"
		if p.Lag != nil {
			lag = humanize.Comma(*p.Lag)
		}
		table.Row(strconv.Itoa(p.ID), lag, formatRate(p.Rate), bar(p.Rate/longest, "█"), formatRate(p.UnsaltedRate), bar(p.UnsaltedRate/longest, "░"))
	}
	return printShortened(w, table, len(v.Partitions)-limit, "less busy")
}

func printShortened(w io.Writer, table *cli.Table, omitted int, what string) error {
	err := table.Print(w)
	if omitted > 0 {
		fmt.Fprintf(w, "and %d %s\n", omitted, what)
	}
	return err
}

// bar is padded, so that the columns stand still from one frame to the next.
func bar(fraction float64, block string) string {
	const width = 20
	filled := min(width, int(math.Round(fraction*width)))
	return strings.Repeat(block, filled) + strings.Repeat(" ", width-filled)
}
