package demo

import (
	"fmt"
	"io"
	"math"
	"strings"
)

const barWidth = 28

// load counts the readings on each partition, and those of the hot device among them.
type load []struct{ all, hot int }

func (l load) mean() float64 {
	total := 0
	for _, partition := range l {
		total += partition.all
	}
	return max(1, float64(total)) / float64(len(l))
}

// imbalance is the busiest partition's load over the mean.
func (l load) imbalance() float64 {
	busiest := 0
	for _, partition := range l {
		busiest = max(busiest, partition.all)
	}
	return float64(busiest) / l.mean()
}

// style is how to emphasize text: with colour, or not at all.
type style struct{ colour bool }

func (s style) paint(code, text string) string {
	if !s.colour || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

func (s style) bold(text string) string  { return s.paint("1", text) }
func (s style) faint(text string) string { return s.paint("2", text) }
func (s style) hot(text string) string   { return s.paint("31", text) }
func (s style) cool(text string) string  { return s.paint("36", text) }
func (s style) good(text string) string  { return s.paint("1;32", text) }

// drawLoads draws two loads side by side, on one scale.
func drawLoads(w io.Writer, s style, before, after load) {
	full := max(before.imbalance(), after.imbalance(), 1)
	bar := func(l load, partition int) (drawn string, blank int) {
		cells := func(readings int) int { return int(math.Round(float64(readings) / l.mean() / full * barWidth)) }
		all, hot := cells(l[partition].all), cells(l[partition].hot)
		return fmt.Sprintf("%5.2f %s%s", float64(l[partition].all)/l.mean(),
			s.cool(strings.Repeat("▒", all-hot)), s.hot(strings.Repeat("█", hot))), barWidth - all
	}
	const column = len("00.00 ") + barWidth
	fmt.Fprintln(w, s.bold(fmt.Sprintf("  partition   %-*s  %s", column, "before salting", "after salting")))
	for partition := range before {
		left, blank := bar(before, partition)
		right, _ := bar(after, partition)
		fmt.Fprintf(w, "  %9d  %s%*s  %s\n", partition, left, blank, "", right)
	}
	fmt.Fprintln(w, s.bold(fmt.Sprintf("    busiest  %5.2f%*s  %5.2f", before.imbalance(), barWidth+1, "", after.imbalance())))
	fmt.Fprintf(w, "\n  %s %s   %s %s\n", s.hot("█"), hotDevice, s.cool("▒"), "the other devices   "+s.faint("(1.00 is the mean load of a partition)"))
}
