package hotdetect

import (
	"cmp"
	"math"
)

// habitSigmas is how far past its usual unevenness a device must go to take a step.
const habitSigmas = 5

// track is what a [Tracker] knows of one device.
type track struct {
	home         int
	sum, squares float64 // of its rate, decaying
	share        float64
	// own is the decaying sum of the total rate since the device last took a
	// step. It is 0 while the device is in the mix.
	own float64

	// A device that sends in batches is out of line in most ticks. These
	// decaying sums learn that, so that its pauses are not taken for steps.
	ticks, deviations float64
	run               run
}

// run is the latest ticks, if they were all out of line on the same side.
type run struct {
	side       int
	first      bool // a device's first appearance says nothing of its habits
	ticks      float64
	from       float64 // the share before them
	deviations float64 // squared
	// These leave out the first tick, in which a step is only partly seen.
	rate, whole float64
}

func (d *track) accumulate(rate, decay float64) {
	d.sum = d.sum*decay + rate
	d.squares = d.squares*decay*decay + rate*rate
	d.own *= decay
	d.ticks *= decay
	d.deviations *= decay
}

// swing returns the standard deviation of the device's share from tick to tick.
func (d *track) swing() float64 { return math.Sqrt(ratio(d.deviations, d.ticks)) }

// follow takes in the device's share of one tick's whole rate. A run that its
// habits do not explain is a step, and its average starts over from there.
func (d *track) follow(share, whole, tolerance float64) {
	side := 0
	if math.Abs(share-d.share) > tolerance {
		side = cmp.Compare(share, d.share)
	}
	if side == 0 || side != d.run.side {
		if !d.run.first {
			d.ticks += d.run.ticks
			d.deviations += d.run.deviations
		}
		d.run = run{side: side, from: d.share, first: d.share == 0 && d.own == 0}
	} else {
		d.run.rate += share * whole
		d.run.whole += whole
	}
	d.run.ticks++
	d.run.deviations += (share - d.run.from) * (share - d.run.from)

	usual := d.swing() / math.Sqrt(d.run.ticks)
	switch level := ratio(d.run.rate, d.run.whole); {
	case d.run.whole > 0 && math.Abs(level-d.run.from) > habitSigmas*usual:
		d.share, d.own, d.run = level, d.run.whole, run{}
	case d.own > 0:
		d.own += whole
		d.share += (share - d.share) * whole / d.own
	}
}
