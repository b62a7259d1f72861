package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/support/pause"
)

const (
	// spacePollInterval is how often a write to a full disk is tried again.
	spacePollInterval = 100 * time.Millisecond
	// concurrentSyncs covers the two files of 16 partitions, so that a file system can serve them with one commit.
	concurrentSyncs = 32
)

// disk makes the broker's writes durable, and never lets the broker see one fail.
//
// kfake cannot recover from a failed write: it ignores the failure of a commit or a sync,
// and takes the retry of a failed batch for a duplicate. So a write to a full disk waits for
// space, and after any other failure nothing more is written or answered, as after a crash.
type disk struct {
	dir      string
	syncFile func(*os.File) error
	// alive ends with the first failure, and patient once writes are no longer to wait for space.
	alive, patient context.Context
	fail           context.CancelCauseFunc
	stopWaiting    context.CancelFunc

	// appended counts the appends so far, and durable those of them that are on disk.
	appended, durable atomic.Uint64

	// syncing is held while syncing. It is taken before changing.
	syncing sync.Mutex
	journal *journal // nil if appends need not be durable
	spare   []byte   // memory for the next frame

	// changing is held while anything in the folder changes.
	changing sync.Mutex
	frame    []byte              // the appends that the journal lacks
	dirty    map[string]struct{} // the files and folders that the next checkpoint syncs
}

// openDisk recovers a broker's folder. While the disk is too full for that, it waits until ctx ends.
func openDisk(ctx context.Context, options BrokerOptions) (*disk, error) {
	d := &disk{dir: filepath.Clean(options.Dir), syncFile: options.syncFile, frame: newFrame(nil), dirty: map[string]struct{}{}}
	if d.syncFile == nil {
		d.syncFile = syncData
	}
	d.alive, d.fail = context.WithCancelCause(context.Background())
	d.patient, d.stopWaiting = context.WithCancel(d.alive)
	defer context.AfterFunc(ctx, d.stopWaiting)()

	err := d.change(func() error { return errors.Join(os.MkdirAll(d.dir, 0o750), replayJournal(d.dir)) })
	if err == nil {
		// What a killed broker wrote last may be only in the page cache, and is about to be served.
		d.dirty[filepath.Dir(d.dir)] = struct{}{}
		err = filepath.WalkDir(d.dir, func(path string, _ fs.DirEntry, err error) error {
			d.dirty[path] = struct{}{}
			return err
		})
	}
	if err == nil {
		err = d.checkpoint()
	}
	if err == nil && options.NoSync {
		err = d.RemoveAll(filepath.Join(d.dir, JournalFile))
	} else if err == nil {
		err = d.openJournal()
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *disk) openJournal() error {
	d.journal = &journal{}
	err := d.change(func() (err error) {
		d.journal.file, err = os.OpenFile(filepath.Join(d.dir, JournalFile), os.O_WRONLY|os.O_CREATE, 0o600)
		d.dirty[d.dir] = struct{}{}
		return err
	})
	if err != nil {
		return err
	}
	err = d.change(func() error {
		info, err := d.journal.file.Stat()
		if err == nil && info.Size() < journalBytes {
			_, err = d.journal.file.WriteAt(make([]byte, journalBytes-info.Size()), info.Size())
		}
		return err
	})
	if err != nil {
		return err
	}
	return d.checkpoint()
}

// close leaves an empty journal, unless the disk has failed.
func (d *disk) close() {
	_ = d.checkpoint() // After a failure, the next start replays the journal.
	d.fail(fs.ErrClosed)
	if d.journal != nil {
		_ = d.journal.file.Close()
	}
}

// change is retry for a step that changes the broker's files.
func (d *disk) change(step func() error) error {
	return d.retry(func() error {
		d.changing.Lock()
		defer d.changing.Unlock()
		return step()
	})
}

// retry repeats a step for as long as it lacks space or file descriptors. Any other error fails the disk.
func (d *disk) retry(step func() error) error {
	for d.alive.Err() == nil {
		err := step()
		if err == nil {
			return nil
		}
		lacking := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EMFILE)
		if !lacking || pause.For(d.patient, spacePollInterval) != nil {
			d.fail(err)
		}
	}
	return context.Cause(d.alive)
}

// sync is never retried: after a failure, the kernel may have dropped the data and call the file clean.
func (d *disk) sync(file *os.File) error {
	if err := d.syncFile(file); err != nil {
		d.fail(fmt.Errorf("sync %s: %w", file.Name(), err))
	}
	return context.Cause(d.alive)
}

// awaitDurable returns once the first count appends are on disk. Callers that wait together share one sync.
func (d *disk) awaitDurable(count uint64) error {
	if d.durable.Load() >= count {
		return context.Cause(d.alive)
	}
	d.syncing.Lock()
	defer d.syncing.Unlock()
	if d.durable.Load() >= count {
		return context.Cause(d.alive)
	}
	d.changing.Lock()
	frame, appended := d.frame, d.appended.Load()
	d.frame, d.spare = newFrame(d.spare), frame
	d.changing.Unlock()

	if !d.journal.fits(frame) {
		return d.checkpointLocked()
	}
	if err := d.retry(func() error { return d.journal.add(frame) }); err != nil {
		return err
	}
	if err := d.sync(d.journal.file); err != nil {
		return err
	}
	d.durable.Store(appended)
	return nil
}

// checkpoint syncs the broker's own files, and then empties the journal.
func (d *disk) checkpoint() error {
	d.syncing.Lock()
	defer d.syncing.Unlock()
	return d.checkpointLocked()
}

func (d *disk) checkpointLocked() error {
	d.changing.Lock()
	dirty, appended := d.dirty, d.appended.Load()
	d.dirty, d.frame = map[string]struct{}{}, newFrame(d.frame)
	d.changing.Unlock()

	var syncs errgroup.Group
	syncs.SetLimit(concurrentSyncs)
	for path := range dirty {
		syncs.Go(func() error {
			var file *os.File
			if err := d.retry(func() (err error) { file, err = os.Open(path); return err }); err != nil {
				return err
			}
			defer file.Close()
			return d.sync(file)
		})
	}
	err := syncs.Wait()
	if err == nil && d.journal != nil && !d.journal.isEmpty() {
		if err = d.retry(d.journal.reset); err == nil {
			err = d.sync(d.journal.file)
		}
	}
	if err == nil {
		d.durable.Store(appended)
	}
	return context.Cause(d.alive)
}
