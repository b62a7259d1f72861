package stack

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/support/pause"
)

const (
	// spacePollInterval is short enough that readings at full speed take only a few MB between two looks.
	spacePollInterval = 100 * time.Millisecond
	// maxReserve is ample for storing what the broker holds, and spares a large disk from idling 5%.
	maxReserve = 1_000_000_000
	// spaceToStart is what ClickHouse asks for before the smallest insert.
	spaceToStart = 1 << 20
)

// space is that of the disk that holds the data folder.
type space struct{ free, total uint64 }

// spaceOf takes a disk that does not tell its size for a large one. Failed writes are safe in any case.
func spaceOf(dir string) space {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return space{maxReserve, maxReserve}
	}
	return space{disk.Bavail * uint64(disk.Bsize), disk.Blocks * uint64(disk.Bsize)}
}

// reserve is left for ingest to store what has been acknowledged. It is 5% of
// a small disk, where 'saltline status' begins to warn.
func (s space) reserve() uint64 { return min(s.total/20, maxReserve) }

// refusal returns why readings are to be refused, or nil.
func (s space) refusal() error {
	if s.free >= s.reserve() {
		return nil
	}
	return fmt.Errorf("the disk is nearly full: %s is free, and readings are taken again from %s", humanize.Bytes(s.free), humanize.Bytes(s.reserve()))
}

// watchSpace has readings refused while the disk is nearly full, until ctx ends.
func (s *Stack) watchSpace(ctx context.Context) error {
	// The gateway refuses first, and can say why. The broker refuses other
	// producers once half of the reserve is gone.
	var (
		refusing bool
		blocked  *kfake.FaultHandle
	)
	for ; ctx.Err() == nil; _ = pause.For(ctx, spacePollInterval) {
		disk := spaceOf(s.folder.dir)
		refusal := disk.refusal()
		if publisher := s.publisher.Load(); publisher != nil {
			publisher.Suspend(refusal)
		}
		switch {
		case refusal != nil && !refusing:
			s.log.Error("refusing readings", "error", refusal, "folder", s.folder.dir)
		case refusal == nil && refusing:
			s.log.Info("the disk has space again", "folder", s.folder.dir)
		}
		refusing = refusal != nil

		switch block := disk.free < disk.reserve()/2; {
		case block && blocked == nil:
			blocked = s.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.Config.Kafka.Topic, Err: kerr.KafkaStorageError, Count: -1})
		case !block && blocked != nil:
			blocked.Remove()
			blocked = nil
		}
	}
	return nil
}

// withSpace repeats a step that fails on a full disk, once there is space again.
func (s *Stack) withSpace(ctx context.Context, step func() error) error {
	for {
		err := step()
		if !isDiskFull(err) {
			return err
		}
		s.log.Error("waiting for space on the disk", "folder", s.folder.dir, "error", err)
		for waiting := true; waiting; waiting = spaceOf(s.folder.dir).free < spaceToStart {
			if err := pause.For(ctx, restartPause); err != nil {
				return err
			}
		}
	}
}

// isDiskFull also looks at the text, which is all that there is of an error in ClickHouse's log.
func isDiskFull(err error) bool {
	return err != nil && (errors.Is(err, syscall.EDQUOT) || strings.Contains(strings.ToLower(err.Error()), syscall.ENOSPC.Error()))
}
