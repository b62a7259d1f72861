// Package deletion removes a device's readings for good. A [Deletion] is kept on every shard,
// where members read it and so leave out the same readings when they meet their records again.
package deletion

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/reading"
)

// Stage is how far a deletion has got.
type Stage int8

// The stages.
const (
	// Announced means that members leave the readings out from their next batch on.
	Announced Stage = iota + 1
	// Bounded means that Offsets also cover the batches that were under way by then.
	Bounded
	// Done means that a shard's rows are gone.
	Done
)

// Deletion is one request to delete.
type Deletion struct {
	ID    uuid.UUID `json:"id"`
	Stage Stage     `json:"stage"`
	At    time.Time `json:"at"`
	Who   string    `json:"who"`
	Why   string    `json:"why"`

	Device string `json:"device"`
	// Metric is empty for all.
	Metric string `json:"metric"`
	// The readings' own times are from Start up to End, in Unix nanoseconds.
	Start int64 `json:"start"`
	End   int64 `json:"end"`

	// Offsets hold, for each partition of the topic, the first record that came after the deletion.
	Topic   string    `json:"topic"`
	TopicID uuid.UUID `json:"topic_id"`
	Offsets []int64   `json:"offsets"`
}

// Forever is the End of a deletion that has none: the last whole hour that a DateTime64 can hold in nanoseconds.
const Forever = (1<<63 - 1) / int64(time.Hour) * int64(time.Hour)

// isWhole reports whether all of the device goes, with its dead letters and its entry in the view devices.
func (d Deletion) isWhole() bool { return d.Metric == "" && d.Start == 0 && d.End == Forever }

// Latest keeps the furthest stage of each deletion, with its first offsets if two processes have bounded it, and puts the oldest first.
func Latest(deletions []Deletion) []Deletion {
	slices.SortFunc(deletions, func(a, b Deletion) int {
		return cmp.Or(a.At.Compare(b.At), slices.Compare(a.ID[:], b.ID[:]), cmp.Compare(b.Stage, a.Stage), slices.Compare(a.Offsets, b.Offsets))
	})
	return slices.CompactFunc(deletions, func(a, b Deletion) bool { return a.ID == b.ID })
}

const formatVersion = 1

type message struct {
	Version int `json:"version"`
	Deletion
}

// Encode returns the deletion as Kafka keeps it, where it outlasts a restore of the database.
func (d Deletion) Encode() []byte {
	text, _ := json.Marshal(message{formatVersion, d}) // None of its types can fail.
	return text
}

// Decode undoes [Deletion.Encode].
func Decode(text []byte) (Deletion, error) {
	var m message
	err := json.Unmarshal(text, &m)
	if err == nil && m.Version != formatVersion {
		err = fmt.Errorf("the deletion has format version %d, and this release reads version %d", m.Version, formatVersion)
	}
	return m.Deletion, err
}

// letterPatterns match the key, the source and the payload of the device's dead letters. Nobody could read
// those, so this goes by what names it: a key, a token, a level of the topic, or a field such as device_id, host or SenML's bn.
func (d Deletion) letterPatterns() [3]string {
	const field = `(?i:(?:dev|host|sensor|entity)\w*|id|bn)`
	device := regexp.QuoteMeta(d.Device)
	return [3]string{
		`^` + device + `(\|\d+\|\d+)?$`,
		`(device|key)="` + device + `" |[:/]` + device + `(/|$)`,
		`"` + field + `"\s*:\s*("` + device + `[:/]?"|` + device + `[\s,}])|\b` + field + `=` + device + `([\s,&]|$)`,
	}
}

// Filter applies deletions to the records of one topic. A nil one has none. It never changes.
type Filter struct {
	// byDevice holds no Offsets for the deletions that were made while another topic was stored.
	byDevice   map[string][]Deletion
	generation uint64
}

// NewFilter takes what [Latest] returns.
func NewFilter(deletions []Deletion, name string, id uuid.UUID) *Filter {
	if len(deletions) == 0 {
		return nil
	}
	f := &Filter{byDevice: map[string][]Deletion{}}
	for _, d := range deletions {
		if d.Topic != name || !topic.SameID(d.TopicID, id) {
			d.Offsets = nil
		}
		f.byDevice[d.Device], f.generation = append(f.byDevice[d.Device], d), f.generation+uint64(d.Stage)
	}
	return f
}

// Generation goes up with each deletion and each of its stages.
func (f *Filter) Generation() uint64 {
	if f == nil {
		return 0
	}
	return f.generation
}

func (f *Filter) of(device string) []Deletion {
	if f == nil {
		return nil
	}
	return f.byDevice[device]
}

// Agrees reports whether two filters know the same of a device.
func (f *Filter) Agrees(other *Filter, device string) bool {
	return slices.EqualFunc(f.of(device), other.of(device), func(a, b Deletion) bool {
		return a.ID == b.ID && a.Stage == b.Stage && len(a.Offsets) == len(b.Offsets)
	})
}

// precedes reports whether a record came before the deletion.
func precedes(record *kgo.Record, d *Deletion) bool {
	if d.Offsets == nil {
		return !record.Timestamp.After(d.At)
	}
	return int(record.Partition) < len(d.Offsets) && record.Offset < d.Offsets[record.Partition]
}

// Apply takes the deleted values out of a record's reading, and reports whether any are left.
func (f *Filter) Apply(record *kgo.Record, r *reading.Reading) bool {
	for _, d := range f.of(r.Device) {
		if nanos := r.Time.UnixNano(); precedes(record, &d) && d.Start <= nanos && nanos < d.End {
			r.Values = slices.DeleteFunc(r.Values, func(v reading.Value) bool { return d.Metric == "" || v.Name == d.Metric })
		}
	}
	return len(r.Values) > 0
}

// DeletesLetter reports whether a record's dead letter is deleted.
func (f *Filter) DeletesLetter(record *kgo.Record, source string) bool {
	if f == nil {
		return false
	}
	texts := [3]string{string(record.Key), source, string(record.Value)}
	for _, deletions := range f.byDevice {
		for _, d := range deletions {
			if d.isWhole() && precedes(record, &d) && d.namesDevice(texts) {
				return true
			}
		}
	}
	return false
}

func (d Deletion) namesDevice(texts [3]string) bool {
	for i, pattern := range d.letterPatterns() {
		// The first test spares most letters the compiling of a pattern.
		if strings.Contains(texts[i], d.Device) && regexp.MustCompile(pattern).MatchString(texts[i]) {
			return true
		}
	}
	return false
}
