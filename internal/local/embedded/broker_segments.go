package embedded

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// kfake keeps a partition's record batches in files that are named after their first
// offset, each beside an index with an entry of a fixed size for each batch.
const (
	segmentExtension = ".dat"
	indexExtension   = ".idx"
	indexEntryBytes  = 15
)

// Segment is one file of a partition's log. Disk and memory are given back a segment at a time.
type Segment struct {
	// Start is the offset of its first record.
	Start          int64
	Bytes, Batches int64
	Modified       time.Time
}

// Segments lists those of a partition, oldest first. A broker with no folder has none.
func (b *Broker) Segments(topic string, partition int32) ([]Segment, error) {
	if b.disk == nil {
		return nil, nil
	}
	dir := filepath.Join(b.disk.dir, "partitions", fmt.Sprintf("%s-%d", url.PathEscape(topic), partition))
	entries, err := os.ReadDir(dir)
	if err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	var segments []Segment
	for _, entry := range entries {
		name, isSegment := strings.CutSuffix(entry.Name(), segmentExtension)
		start, err := strconv.ParseInt(name, 10, 64)
		if !isSegment || err != nil {
			continue
		}
		data, dataErr := entry.Info()
		index, indexErr := os.Stat(filepath.Join(dir, name+indexExtension))
		if dataErr == nil && indexErr == nil { // Otherwise it is just being made or deleted.
			segments = append(segments, Segment{start, data.Size(), index.Size() / indexEntryBytes, data.ModTime()})
		}
	}
	slices.SortFunc(segments, func(a, b Segment) int { return cmp.Compare(a.Start, b.Start) })
	return segments, nil
}
