package fleet

import "strconv"

// sensor is one metric of a kind of device. Its numbers are in units of its
// last decimal, and are such that a value is at least 1.
type sensor struct {
	name     string
	decimals int
	lowest   uint64
	spread   uint64 // between one device and another
	swing    uint64 // of the slow drift
	jitter   uint64 // from one reading to the next
	period   uint64 // of the drift, in milliseconds
}

type kind struct {
	prefix  string
	sensors []sensor
}

const minute = 60_000

var (
	kinds = [...]kind{
		{"pump-", []sensor{
			{"temperature", 1, 450, 200, 80, 1, 10 * minute},
			{"rpm", 0, 1380, 100, 60, 4, 2 * minute},
			{"pressure", 2, 280, 200, 50, 2, 3 * minute},
			{"vibration", 1, 12, 25, 10, 2, minute},
		}},
		{"meter-", []sensor{
			{"temperature", 1, 240, 100, 60, 1, 30 * minute},
			{"voltage", 1, 2260, 50, 40, 3, 5 * minute},
			{"current", 2, 100, 1200, 600, 4, 2 * minute},
			{"frequency", 2, 4995, 1, 9, 2, minute},
		}},
		{"air-", []sensor{
			{"temperature", 1, 170, 50, 40, 1, 30 * minute},
			{"humidity", 1, 320, 200, 120, 2, 20 * minute},
			{"co2", 0, 420, 150, 400, 5, 15 * minute},
			{"battery", 2, 285, 40, 4, 1, 600 * minute},
		}},
	}
	modes     = [...]string{"eco", "normal", "boost", "standby"}
	sites     = [...]string{"north", "south", "harbour", "quarry", "depot"}
	firmwares = [...]string{"2.4.1", "2.5.0", "3.0.2"}
)

// sensorsFor repeats the kind's sensors as numbered channels until there are enough.
func (k kind) sensorsFor(count int) []sensor {
	sensors := make([]sensor, count)
	for i := range sensors {
		sensors[i] = k.sensors[i%len(k.sensors)]
		if channel := i/len(k.sensors) + 1; channel > 1 {
			sensors[i].name += "_" + strconv.Itoa(channel)
		}
	}
	return sensors
}

// appendValue appends the value of one series at a time. It drifts in straight
// lines between random levels, so it is a function of the time and needs no state.
func (s *sensor) appendValue(dst []byte, series, millis uint64) []byte {
	clock := millis + series>>40 // so that the series do not all turn at once
	leg, along := clock/s.period, clock%s.period
	from, to := below(mix(series+leg), s.swing), below(mix(series+leg+1), s.swing)
	value := s.lowest + below(series, s.spread) + (from*(s.period-along)+to*along)/s.period + below(mix(series^millis), s.jitter)

	dst = strconv.AppendUint(dst, value, 10)
	if s.decimals > 0 {
		dst = append(dst, 0)
		point := len(dst) - 1 - s.decimals
		copy(dst[point+1:], dst[point:])
		dst[point] = '.'
	}
	return dst
}

func mode(identity, millis uint64) string {
	const period = 15 * minute
	return modes[mix(identity+(millis+identity>>40)/period)%uint64(len(modes))]
}

// below scales random bits to a number under limit.
func below(random, limit uint64) uint64 { return random & 0xffffffff * limit >> 32 }

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
