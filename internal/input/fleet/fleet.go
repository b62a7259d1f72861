// Package fleet simulates devices: pumps, meters and air sensors whose values
// drift as real ones do. The same options and times give the same readings,
// and memory does not grow with the number of devices.
package fleet

import (
	"errors"
	"math/bits"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/reading"
)

// Options describe a fleet.
type Options struct {
	Devices int
	// Skew is the exponent of Zipf's law: the device of rank n sends in
	// proportion to 1/n^Skew. With 0, all send alike.
	Skew float64
	// Values is the number of values in each reading.
	Values int
	// Text makes the last value a string, and Tags adds a site and a firmware tag.
	Text, Tags bool
	// Random draws each sender by chance. Otherwise each device reports at
	// nearly regular intervals, as most real ones do.
	Random bool
	Seed   uint64
}

// Validate reports the first option that is out of range.
func (o Options) Validate() error {
	switch {
	case o.Devices < 1:
		return errors.New("a fleet needs at least 1 device")
	case !(o.Skew >= 0 && o.Skew <= 10):
		return errors.New("the skew must be from 0 to 10")
	case o.Values < 1 || o.Values > 10_000:
		return errors.New("a reading needs from 1 to 10000 values")
	}
	return nil
}

// Fleet makes readings. One goroutine may draw them while others call [Fleet.SetHot].
type Fleet struct {
	options Options
	ranks   zipf
	sensors [len(kinds)][]sensor
	hot     atomic.Pointer[hotDevice]
	random  *rand.Rand
	turn    uint64
	hotDue  float64
	text    []byte // what the last reading's strings borrow
}

type hotDevice struct {
	id    string
	kind  int
	share float64
}

// New returns a fleet for valid options.
func New(options Options) *Fleet {
	f := &Fleet{options: options, ranks: newZipf(options.Devices, options.Skew), random: rand.New(rand.NewPCG(options.Seed, 0))}
	f.turn = f.random.Uint64() >> 1
	for kind := range kinds {
		f.sensors[kind] = kinds[kind].sensorsFor(options.Values)
	}
	f.SetHot("", 0)
	return f
}

// Device returns the id of the device of a rank, from 0: pump-0, meter-1, air-2, pump-3...
func Device(rank int) string { return string(appendDevice(nil, rank)) }

func appendDevice(dst []byte, rank int) []byte {
	return strconv.AppendInt(append(dst, kinds[rank%len(kinds)].prefix...), int64(rank), 10)
}

// SetHot gives a share of all readings, from 0 to 1, to one device, which need
// not be of the fleet. It replaces the hot device before; a share of 0 leaves none.
func (f *Fleet) SetHot(device string, share float64) {
	hot := &hotDevice{id: device, share: share}
	for kind := range kinds {
		if strings.HasPrefix(device, kinds[kind].prefix) {
			hot.kind = kind
		}
	}
	f.hot.Store(hot)
}

// NextDevice returns the sender of the next reading, without making the
// reading. The id is valid until the next draw.
func (f *Fleet) NextDevice() string {
	device, _ := f.draw()
	return device
}

// Next fills r with the next reading, taken at the given time. Its strings are
// valid until the next draw.
func (f *Fleet) Next(r *reading.Reading, at time.Time) {
	r.Reset()
	device, kind := f.draw()
	r.Device, r.Time = device, at
	identity, millis := partitioner.Hash(device)^f.options.Seed, uint64(at.UnixMilli())
	for i := range f.sensors[kind] {
		sensor, start := &f.sensors[kind][i], len(f.text)
		f.text = sensor.appendValue(f.text, mix(identity+uint64(i)), millis)
		r.Values = append(r.Values, reading.Value{Name: sensor.name, Text: borrow.String(f.text[start:])})
	}
	if f.options.Text {
		r.Values[len(r.Values)-1] = reading.Text("mode", mode(identity, millis))
	}
	if f.options.Tags {
		r.Tags = append(r.Tags,
			reading.Tag{Name: "firmware", Value: firmwares[identity>>8%uint64(len(firmwares))]},
			reading.Tag{Name: "site", Value: sites[identity%uint64(len(sites))]})
	}
}

func (f *Fleet) draw() (device string, kind int) {
	f.text = f.text[:0]
	if hot := f.hot.Load(); hot.share > 0 && f.hotTurn(hot.share) {
		return hot.id, hot.kind
	}
	rank := f.nextRank()
	f.text = appendDevice(f.text, rank)
	return borrow.String(f.text), rank % len(kinds)
}

func (f *Fleet) hotTurn(share float64) bool {
	if f.options.Random {
		return f.random.Float64() < share
	}
	if f.hotDue += share; f.hotDue < 1 {
		return false
	}
	f.hotDue--
	return true
}

func (f *Fleet) nextRank() int {
	f.turn++
	// Steps of the golden ratio come back to any part of a range at nearly even intervals.
	position := f.turn * 0x9e3779b97f4a7c15
	if f.options.Random {
		position = f.random.Uint64()
	}
	switch {
	case f.options.Skew > 0:
		return f.ranks.at(float64(position>>11) / (1 << 53))
	case f.options.Random:
		rank, _ := bits.Mul64(position, uint64(f.options.Devices))
		return int(rank)
	default:
		return int(f.turn % uint64(f.options.Devices))
	}
}
