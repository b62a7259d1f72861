package main

import (
	"bufio"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/saltline/saltline/internal/input/fleet"
	"github.com/saltline/saltline/reading"
)

// workload is a number of readings of one shape. It gives the same ones each time.
type workload struct {
	name                      string
	readings, devices, values int
	partitions, shards        int
	// text makes one value a string and adds two tags.
	text              bool
	rfc3339, shuffled bool
	// span is the time that the readings cover. Zero has each device report every 10 s.
	span time.Duration
}

var firstReading = time.Date(2025, 1, 1, 1, 0, 0, 0, time.UTC)

func standard(readings int) workload {
	return workload{name: "standard", readings: readings, devices: 50_000, values: 4, partitions: 16, shards: 1}
}

// all yields readings in order of time, in whole milliseconds with some jitter.
// Each is valid until the next.
func (w workload) all() iter.Seq[*reading.Reading] {
	return func(yield func(*reading.Reading) bool) {
		devices := fleet.New(fleet.Options{Devices: w.devices, Values: w.values, Text: w.text, Tags: w.text, Seed: 1})
		random := rand.New(rand.NewPCG(1, 1))
		step := 10 * time.Second / time.Duration(w.devices)
		if w.span > 0 {
			step = w.span / time.Duration(w.readings)
		}
		var r reading.Reading
		for i := range w.readings {
			jitter := time.Duration(random.IntN(50)) * time.Millisecond
			devices.Next(&r, firstReading.Add(time.Duration(i)*step+jitter).Truncate(time.Millisecond))
			if w.shuffled {
				random.Shuffle(len(r.Values), func(a, b int) { r.Values[a], r.Values[b] = r.Values[b], r.Values[a] })
			}
			if !yield(&r) {
				return
			}
		}
	}
}

// totals are what the table must hold afterwards.
type totals struct {
	rows uint64
	sum  float64
}

func (t *totals) add(r *reading.Reading) {
	for _, value := range r.Values {
		number, _, _ := value.Stored()
		t.rows, t.sum = t.rows+1, t.sum+number
	}
}

func (t totals) compare(stored totals) error {
	if stored.rows != t.rows || math.Abs(stored.sum-t.sum) > 1e-9*math.Abs(t.sum) {
		return fmt.Errorf("stored %d values that sum to %f, but sent %d that sum to %f", stored.rows, stored.sum, t.rows, t.sum)
	}
	return nil
}

func (w workload) totals() (t totals) {
	for r := range w.all() {
		t.add(r)
	}
	return t
}

// appendJSON writes a reading as this workload's senders would.
func (w workload) appendJSON(dst []byte, r *reading.Reading) []byte {
	if !w.rfc3339 && !w.shuffled {
		return r.AppendJSON(dst)
	}
	dst = append(appendFields(append(dst, `{"values":{`...), r, `"`, `":`), `},"ts":`...)
	if w.rfc3339 {
		dst = append(r.Time.AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
	} else {
		dst = strconv.AppendInt(dst, r.Time.UnixNano(), 10)
	}
	return append(strconv.AppendQuote(append(dst, `,"device":`...), r.Device), '}')
}

func (w workload) appendJSONLine(dst []byte, r *reading.Reading) []byte {
	return append(w.appendJSON(dst, r), '\n')
}

func appendInfluxLine(dst []byte, r *reading.Reading) []byte {
	dst = append(append(dst, "fleet,device="...), r.Device...)
	for _, tag := range r.Tags {
		dst = append(dst, ","+tag.Name+"="+tag.Value...)
	}
	dst = append(appendFields(append(dst, ' '), r, "", "="), ' ')
	return append(strconv.AppendInt(dst, r.Time.UnixNano(), 10), '\n')
}

func appendFields(dst []byte, r *reading.Reading, beforeName, afterName string) []byte {
	for i, value := range r.Values {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(append(append(dst, beforeName...), value.Name...), afterName...)
		if value.Kind == reading.KindText {
			dst = strconv.AppendQuote(dst, value.Text)
		} else {
			dst = append(dst, value.Text...)
		}
	}
	return dst
}

const csvHeader = "device,time,first,second,third,fourth\n"

func appendCSVLine(dst []byte, r *reading.Reading) []byte {
	dst = r.Time.AppendFormat(append(append(dst, r.Device...), ','), time.RFC3339Nano)
	for _, value := range r.Values {
		dst = append(append(dst, ','), value.Text...)
	}
	return append(dst, '\n')
}

func (w workload) writeFile(path, header string, format func([]byte, *reading.Reading) []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	_, _ = out.WriteString(header) // Flush reports the first error.
	for r := range w.all() {
		_, _ = out.Write(format(out.AvailableBuffer(), r))
	}
	return errors.Join(out.Flush(), file.Close())
}

// render writes the readings out beforehand, so many to a chunk.
func (w workload) render(perChunk int, format func([]byte, *reading.Reading) []byte) (chunks [][]byte) {
	// Chunks share large buffers, which keeps this process's collector out of the measurement.
	const bufferBytes = 64 << 20
	var buffer, chunk []byte
	count := 0
	for r := range w.all() {
		chunk = format(chunk, r)
		if count++; count%perChunk == 0 || count == w.readings {
			if len(buffer)+len(chunk) > cap(buffer) {
				buffer = make([]byte, 0, max(bufferBytes, len(chunk)))
			}
			buffer = append(buffer, chunk...)
			chunks, chunk = append(chunks, buffer[len(buffer)-len(chunk):]), chunk[:0]
		}
	}
	return chunks
}
