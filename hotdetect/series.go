package hotdetect

import (
	"math"
	"slices"
)

const (
	// burstTicks is the most ticks that a burst of 5 s touches, and one for a late report.
	burstTicks = 12
	// stepSigmas is how many standard errors a change of share must have. It is
	// high because each tick tests hundreds of devices at every earlier tick.
	stepSigmas = 5
	// jumpSize is the least change from one tick to the next, as a part of the larger, that is a jump.
	jumpSize = 0.2
)

// series holds a rate for each tick of a [Tracker]'s history, oldest first.
type series []float64

func (s series) sum() (sum float64) {
	for _, rate := range s {
		sum += rate
	}
	return sum
}

// third returns the third highest rate.
func (s series) third() float64 {
	var top [3]float64
	for _, rate := range s {
		for i := range top {
			top[i], rate = max(top[i], rate), min(top[i], rate)
		}
	}
	return top[2]
}

// beyondBurst returns the sum without the busiest burstTicks in a row. That is
// nothing for one burst, however large, and nearly all for a steady rate.
func (s series) beyondBurst() float64 {
	var burst, busiest float64
	for i, rate := range s {
		if burst += rate; i >= burstTicks {
			burst -= s[i-burstTicks]
		}
		busiest = max(busiest, burst)
	}
	return s.sum() - busiest
}

// brief reports whether the sum rests on just one or two ticks.
func (s series) brief() bool {
	var squares float64
	for _, rate := range s {
		squares += rate * rate
	}
	// sum²/squares is the number of equal ticks that the sum amounts to. The rest over 2 is for rounding.
	return s.sum()*s.sum() <= 2.05*squares
}

// chance tells changes of a share from the chance with which readings arrive.
type chance struct {
	// quantum is the rate that one reading adds to its tick.
	quantum float64
	// smallest is the least change of share that matters.
	smallest float64
}

// noise returns the standard error of a share of a sum of rates.
func (c chance) noise(share, whole float64) float64 { return math.Sqrt(ratio(share*c.quantum, whole)) }

// sigmas returns by how many standard errors the shares a/ofA and b/ofB differ, or 0 if too little to matter.
func (c chance) sigmas(a, ofA, b, ofB float64) float64 {
	change := math.Abs(ratio(a, ofA) - ratio(b, ofB))
	if ofA <= 0 || ofB <= 0 || change < c.smallest {
		return 0
	}
	return ratio(change, c.noise((a+b)/(ofA+ofB), ofA*ofB/(ofA+ofB)))
}

// batched reports whether a device has jumped up, down and up again, or the
// other way round. Both its rate and its share must jump: a stall changes only
// the first, and another device's batch only the second.
func (c chance) batched(device, whole series) bool {
	last, direction, turns := -1, 0.0, 0
	for i := range device {
		if whole[i] == 0 {
			continue
		}
		if last >= 0 {
			jump := jumpBetween(device[last], device[i])
			if jump != 0 && jump != direction && jump == jumpBetween(device[last]/whole[last], device[i]/whole[i]) &&
				c.sigmas(device[last], whole[last], device[i], whole[i]) > stepSigmas {
				direction = jump
				turns++
			}
		}
		last = i
	}
	return turns >= 3
}

// jumpBetween returns 1 for a jump up, -1 for one down, and otherwise 0.
func jumpBetween(before, after float64) float64 {
	if math.Abs(after-before) <= jumpSize*max(before, after) {
		return 0
	}
	return math.Copysign(1, after-before)
}

// sinceBatches returns the tick from which a device has sent batches of about
// its largest size or, if its next is overdue, the tick after its last.
func (s series) sinceBatches() int {
	// A quarter lets one batch count beside a tick into which a stall put several.
	least := slices.Max(s) / 4
	first, last, longestPause := -1, -1, 0
	for i, rate := range s {
		switch {
		case rate < least:
			continue
		case first < 0:
			first = i
		default:
			longestPause = max(longestPause, i-last)
		}
		last = i
	}
	// Half as long again allows for jitter, and one tick for where in a tick a batch falls.
	if len(s)-1-last > longestPause*3/2+1 {
		return last + 1
	}
	// Half a pause makes the average as often too low, before a batch, as too high after one.
	return max(0, first-longestPause/2)
}

// sinceStep returns the tick from which a device's share has been as it is now,
// which is 0 if it has taken no step. It cuts at the clearest step until none is left.
func (c chance) sinceStep(device, whole series) (since int) {
	for {
		all, ofAll := device[since:].sum(), whole[since:].sum()
		cut, clearest := since, float64(stepSigmas)
		var before, ofBefore float64
		for i := since; i < len(device)-2; i++ { // One tick by itself is no step.
			before, ofBefore = before+device[i], ofBefore+whole[i]
			if sigmas := c.sigmas(before, ofBefore, all-before, ofAll-ofBefore); sigmas > clearest {
				cut, clearest = i+1, sigmas
			}
		}
		if cut == since {
			return since
		}
		since = cut
	}
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}
