package whatif

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/saltline/saltline/internal/input/fleet"
)

// MaxReadings bounds the memory of a sample.
const MaxReadings = 10_000_000

// Sample is some readings of a fleet: who sent each, and how much work it was.
type Sample struct {
	devices  []device
	index    map[string]int32
	readings []sampled
}

type device struct {
	id     string
	weight float64
}

type sampled struct {
	device int32
	weight uint32
}

func (s *Sample) add(id string, weight uint32) {
	index, known := s.index[id]
	if !known {
		if s.index == nil {
			s.index = make(map[string]int32)
		}
		id, index = strings.Clone(id), int32(len(s.devices))
		s.index[id] = index
		s.devices = append(s.devices, device{id: id})
	}
	s.devices[index].weight += float64(weight)
	s.readings = append(s.readings, sampled{index, weight})
}

// FromFleet samples a number of readings of a simulated fleet.
func FromFleet(f *fleet.Fleet, readings int) *Sample {
	sample := new(Sample)
	for range readings {
		sample.add(f.NextDevice(), 1)
	}
	return sample
}

// FromLines takes each line as the device id of one reading.
func FromLines(r io.Reader) (*Sample, error) {
	sample, lines := new(Sample), bufio.NewScanner(r)
	for lines.Scan() {
		if len(sample.readings) == MaxReadings {
			return nil, fmt.Errorf("it has more than %d lines: give a sample of them, such as with shuf -n", MaxReadings)
		}
		if id := strings.TrimPrefix(lines.Text(), "\ufeff"); strings.TrimSpace(id) != "" {
			sample.add(id, 1)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("want one device id on each line: %w", err)
	}
	if len(sample.readings) == 0 {
		return nil, errors.New("it has no device ids: want one on each line, once for each reading")
	}
	return sample, nil
}
