package reading

import (
	"fmt"
	"hash/maphash"
	"math/bits"
	"slices"
)

// DeviceKeys lists the names that stand for the device in every format, the preferred first.
func DeviceKeys() []string { return slices.Clone(deviceKeys) }

// TimeKeys lists the names that stand for the time in every format, the preferred first.
func TimeKeys() []string { return slices.Clone(timeKeys) }

// A change to these lists changes the rows that a record gives: see [Decoder.Legacy].
var (
	deviceKeys = []string{"device", "device_id", "deviceId", "DeviceId", "DeviceID", "deviceID"}
	timeKeys   = []string{"ts", "timestamp", "Timestamp", "TimeStamp", "timeStamp", "time"}
)

// mergeRepeats keeps one of each value that is given twice, and refuses two
// different values under one name: neither is known to be the right one.
func mergeRepeats(r *Reading) error {
	if !mayRepeatName(r.Values) {
		return nil
	}
	seen, kept := make(map[string]Value, len(r.Values)), r.Values[:0]
	for _, v := range r.Values {
		if first, repeated := seen[v.Name]; !repeated {
			seen[v.Name], kept = v, append(kept, v)
		} else if first != v {
			return fmt.Errorf("value %s is given twice, as %s and as %s", quote(v.Name), quote(first.Text), quote(v.Text))
		}
	}
	r.Values = kept
	return nil
}

var nameSeed = maphash.MakeSeed()

// mayRepeatName spares nearly all readings the map of mergeRepeats. It never misses a repeat.
func mayRepeatName(values []Value) bool {
	// Up to here, comparing all pairs is cheaper than hashing, as most names differ in length.
	const few = 12
	if len(values) <= few {
		for i := range values {
			for j := range i {
				if values[i].Name == values[j].Name {
					return true
				}
			}
		}
		return false
	}
	// An open-addressed set of the names' hashes, at most half full. Zero marks a free slot.
	slots := make([]uint32, 256)
	if len(values) > len(slots)/2 {
		slots = make([]uint32, 2<<bits.Len(uint(len(values))))
	}
	for i := range values {
		hash := maphash.String(nameSeed, values[i].Name)
		mark, mask := uint32(hash>>32)|1, uint64(len(slots)-1)
		for ; slots[hash&mask] != 0; hash++ {
			if slots[hash&mask] == mark {
				return true
			}
		}
		slots[hash&mask] = mark
	}
	return false
}
