package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// result is one run of one contender.
type result struct {
	readings int
	took     time.Duration
	// cpu and peakMB are of the process under test, and serverCPU of ClickHouse. Each is 0 where it is not measured.
	cpu, serverCPU time.Duration
	peakMB         float64
}

func (r result) rate() float64 { return float64(r.readings) / r.took.Seconds() }

func (r result) String() string {
	text := fmt.Sprintf("%10s readings/s %6.2f s", humanize.Comma(int64(r.rate()/100)*100), r.took.Seconds())
	if r.cpu > 0 {
		text += fmt.Sprintf("  %5.2f s CPU", r.cpu.Seconds())
	}
	if r.peakMB > 0 {
		text += fmt.Sprintf(" %4.0f MB", r.peakMB)
	}
	if r.serverCPU > 0 {
		text += fmt.Sprintf("  %5.2f s CPU in ClickHouse", r.serverCPU.Seconds())
	}
	return text
}

// contender is one of the things compared.
type contender struct {
	name string
	run  func() (result, error)
}

// compare runs the contenders in turn, so that noise falls on all alike, and prints
// and returns the median run of each, with the highest memory of any.
func compare(runs int, contenders ...contender) ([]result, error) {
	all := make([][]result, len(contenders))
	for range runs {
		for i, s := range contenders {
			r, err := s.run()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
			all[i] = append(all[i], r)
		}
	}
	medians := make([]result, len(contenders))
	for i, results := range all {
		slices.SortFunc(results, func(a, b result) int { return cmp.Compare(a.took, b.took) })
		medians[i] = results[len(results)/2]
		for _, r := range results {
			medians[i].peakMB = max(medians[i].peakMB, r.peakMB)
		}
		fmt.Printf("  %-46s %s\n", contenders[i].name, medians[i])
	}
	return medians, nil
}

// target is what a figure must reach, and the goal beyond it, which may lie either way.
type target struct {
	must, goal float64
	unit       string
}

func (t target) report(what string, got float64) {
	direction := cmp.Compare(t.goal, t.must)
	verdict := "MISSED"
	if cmp.Compare(t.goal, got) != direction {
		verdict = "goal met"
	} else if cmp.Compare(t.must, got) != direction {
		verdict = "met"
	}
	fmt.Printf("> %-46s %7.2f%s  must %g%[3]s, goal %[5]g%[3]s: %[6]s\n", what, got, t.unit, t.must, t.goal, verdict)
}
