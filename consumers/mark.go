package consumers

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	markFormat = 1
	// owingFormat is that of a mark with debts, which a release that would not pay them must refuse.
	owingFormat = 2
)

// Mark is a partition's committed offset, with what its metadata says.
type Mark struct {
	// Offset is where the records that may not be stored yet begin.
	Offset int64 `json:"-"`
	// Format is 0 if another program made the commit.
	Format  int       `json:"saltline"`
	TopicID uuid.UUID `json:"topic"`
	// Epoch promises that no batch of an earlier one is still to be written for this partition.
	Epoch Epoch `json:"epoch"`
	// Stored is the partition's last batch that is known to be stored, but for what is owed.
	Stored BatchID `json:"stored,omitzero"`
	// Floor is below the id of every later batch of the partition. It moves on
	// daily, so that an idle partition does not make a new owner search the whole ledger.
	Floor BatchID `json:"floor,omitzero"`
	// Leader is one more than the leader epoch of the last record read, or 0 if
	// that is unknown. It tells a log that lost its end and has grown again.
	Leader int32 `json:"leader,omitzero"`
	// Resume is set while [Resume] works on the partition.
	Resume Resumption `json:"resume,omitzero"`
	// Pending is the batch that starts at Offset, if one does.
	Pending Pending `json:"pending,omitzero"`
	// Owed is what shards may lack of the offsets before Offset.
	Owed []Debt `json:"owed,omitempty"`
}

// Pending is one partition's share of an intent. Sharing it out keeps the
// metadata far below the brokers' limit, however many partitions a batch spans.
type Pending struct {
	Batch BatchID `json:"batch"`
	End   int64   `json:"end"`
	// Partitions is how many partitions carry the intent.
	Partitions int    `json:"partitions"`
	Terms      string `json:"terms"`
}

// Resumption keeps members away until a resume has ended, and tells its next run where it began.
type Resumption struct {
	Active bool  `json:"active"`
	From   int64 `json:"from"`
}

// IsPending reports whether the mark is part of an intent.
func (m Mark) IsPending() bool { return m.Pending.Batch != 0 }

func (m Mark) equal(other Mark) bool {
	own, _ := m.metadata()
	others, _ := other.metadata()
	return m.Offset == other.Offset && m.isOurs() == other.isOurs() && own == others
}

func (m Mark) isOurs() bool { return m.Format != 0 }

// reach is the offset after the last record that may be stored.
func (m Mark) reach() int64 { return max(m.Offset, m.Pending.End) }

// confirmed is the mark once its pending batch is stored.
func (m Mark) confirmed() Mark {
	m.Offset, m.Stored, m.Pending = m.Pending.End, m.Pending.Batch, Pending{}
	return m
}

func (m Mark) metadata() (string, error) {
	if m.Format = markFormat; len(m.Owed) > 0 {
		m.Format = owingFormat
	}
	text, err := json.Marshal(m)
	return string(text), err
}

// ParseMark reads a commit. Of one that another program made, it keeps only the offset.
func ParseMark(offset int64, metadata string) (Mark, error) {
	var head struct {
		Format int `json:"saltline"`
	}
	if json.Unmarshal([]byte(metadata), &head) != nil || head.Format == 0 {
		return Mark{Offset: offset}, nil // Other programs commit what they like.
	}
	if head.Format > owingFormat {
		return Mark{}, fmt.Errorf("its commit has format %d, and this release reads up to %d: upgrade this program", head.Format, owingFormat)
	}
	mark := Mark{Offset: offset}
	err := json.Unmarshal([]byte(metadata), &mark)
	return mark, err
}

// FetchMarks returns the group's commit for each partition that has one. Those
// made for an earlier life of the topic are left out.
func FetchMarks(ctx context.Context, client *kgo.Client, group string, topic Topic) (map[int32]Mark, error) {
	commits, err := kadm.NewClient(client).FetchOffsets(ctx, group)
	if err == nil {
		err = commits.Error()
	}
	if err != nil && !isGroupUnknown(err) {
		return nil, fmt.Errorf("fetch the offsets of group %s: %w", group, err)
	}
	marks := map[int32]Mark{}
	for partition, commit := range commits[topic.Name] {
		mark, err := ParseMark(commit.At, commit.Metadata)
		if err != nil {
			return nil, &StopError{fmt.Errorf("partition %d: %w", partition, err)}
		}
		if commit.At >= 0 && topic.hasID(mark.TopicID) {
			marks[partition] = mark
		}
	}
	return marks, nil
}
