package hotdetect

const (
	// StandOut is how many times the fleet's average a device must send to be
	// hot. An even fleet has no hot device, however its homes happen to fall.
	StandOut = 3
	// DominantShare of all traffic is enough in a fleet too small to stand out
	// from. It is half as much again as each of 20 equal devices has.
	DominantShare = 0.075
)

// Rates is the traffic of a topic, in weight per second.
type Rates struct {
	Total float64
	// Unsalted is each partition's rate if no device were salted.
	Unsalted []float64
	// Actual is each partition's rate as measured over the last few ticks. A
	// planner has no use for it; it shows people how well the plan works.
	Actual []float64
	// Noise is the standard error of a partition's unsalted rate.
	Noise float64
	// Typical is the mean rate of the devices that have sent lately.
	Typical float64
	// Devices holds the heaviest devices, heaviest first.
	Devices []Device
}

// Device is the rate of one heavy device.
type Device struct {
	ID   string
	Rate float64
	// Noise is the standard error of Rate.
	Noise float64
	// Burst is true until the device is known to send more than the rest of the
	// fleet, rather than to be taking its turn at a burst or an upload.
	Burst bool
}

// Hottest returns up to limit of the heaviest devices, leaving out those with
// less than a twentieth of a partition's mean rate, or less than 1 a second.
func (r Rates) Hottest(limit int) []Device {
	floor := max(1, ratio(r.Total, float64(len(r.Unsalted)))/20)
	count := 0
	for count < min(limit, len(r.Devices)) && r.Devices[count].Rate >= floor {
		count++
	}
	return r.Devices[:count]
}

// Imbalance returns the busiest of the loads divided by their mean, or 1 if
// there is no load.
func Imbalance(loads []float64) float64 {
	var total, busiest float64
	for _, load := range loads {
		total += load
		busiest = max(busiest, load)
	}
	if total == 0 {
		return 1
	}
	return busiest * float64(len(loads)) / total
}

// Weight returns the work that a reading causes: one for each value, as each
// becomes a row, and one for each KiB, so that long texts count too.
func Weight(values, bytes int) uint32 { return uint32(values + bytes>>10) }
