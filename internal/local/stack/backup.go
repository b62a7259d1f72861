package stack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	// A backup holds a copy of the data folder in backupDataDir, and backupFile, which is written last.
	backupFile    = "backup.json"
	backupDataDir = "data"
	backupVersion = 1
)

// Backup describes a whole copy of a data folder.
type Backup struct {
	Version int `json:"version"`
	// Taken is a moment before which all that was acknowledged is in the backup.
	Taken   time.Time `json:"taken"`
	Entries []entry   `json:"entries"`

	dir string
}

// Bytes is the size of the backup's files.
func (b Backup) Bytes() (total uint64) {
	for _, e := range b.Entries {
		total += uint64(e.Size)
	}
	return total
}

// IsDataFolder reports whether a stack has ever run on dir.
func IsDataFolder(dir string) bool { return exists(filepath.Join(dir, manifestFile)) }

// TakeBackup copies a data folder into a new or empty folder, whether or not a stack runs on it.
func TakeBackup(ctx context.Context, dataDir, dir string) (Backup, error) {
	if !IsDataFolder(dataDir) {
		return Backup{}, fmt.Errorf("%s is not a data folder of 'saltline up': name one with --data", dataDir)
	}
	if content, _ := os.ReadDir(dir); len(content) > 0 {
		return Backup{}, fmt.Errorf("%s is not empty: give each backup a new folder", dir)
	}
	source, release, err := holdSnapshot(ctx, dataDir)
	if err != nil {
		return Backup{}, err
	}
	defer release() //nolint:errcheck // It has only been read.

	backup, copyDir := Backup{backupVersion, source.Taken, source.Entries, dir}, filepath.Join(dir, backupDataDir)
	// Of two backups into one folder, only one gets past this.
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Mkdir(copyDir, 0o700)); err != nil {
		return Backup{}, err
	}
	if err := copyEntries(ctx, filepath.Join(dataDir, source.Dir), copyDir, backup.Entries); err != nil {
		return Backup{}, errors.Join(fmt.Errorf("no backup was made: %w", err), os.RemoveAll(copyDir))
	}
	return backup, errors.Join(writeJSON(filepath.Join(dir, backupFile), backup), syncFolder(dir), syncFolder(filepath.Dir(dir)))
}

// holdSnapshot returns the files of a data folder, which stay as they are until release is called.
func holdSnapshot(ctx context.Context, dir string) (taken snapshot, release func() error, err error) {
	stopped, err := openFolder(dir, 0)
	switch {
	case err == nil:
		taken.Taken, release = time.Now().UTC(), stopped.close
		taken.Entries, err = list(dir, clickHouseDir, manifestFile, config.FileName, kafkaDir)
	case errors.Is(err, errInUse):
		answer, askErr := askStack(ctx, dir, "/snapshot")
		if askErr != nil {
			return taken, nil, askErr
		}
		release, err = answer.Close, json.NewDecoder(answer).Decode(&taken)
	default:
		return taken, nil, err
	}
	if err != nil {
		return taken, nil, errors.Join(err, release())
	}
	return taken, release, nil
}

// OpenBackup reads the description of the backup in dir.
func OpenBackup(dir string) (Backup, error) {
	backup := Backup{dir: dir}
	err := readJSON(filepath.Join(dir, backupFile), &backup)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return backup, fmt.Errorf("%s has no %s, so it is not a backup, or one that was not finished", dir, backupFile)
	case backup.Version > backupVersion:
		return backup, fmt.Errorf("%s has format version %d, and this saltline knows only up to %d: upgrade saltline", dir, backup.Version, backupVersion)
	}
	return backup, err
}

// Restored says what a restore did.
type Restored struct {
	// Previous is where the data folder's earlier data is now, or "" if it had none.
	Previous string
	// Restarted is set if a stack ran on the folder. It now runs on the restored data.
	Restarted bool
}

// Restore puts the backup in place of a data folder's data. It changes nothing until it has
// a whole, checked copy beside that data. A stack that runs on the folder then starts again.
func (b Backup) Restore(ctx context.Context, dataDir string) (done Restored, err error) {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return done, err
	}
	restoring := flock.New(filepath.Join(dataDir, restoreLockFile))
	defer restoring.Close()
	if locked, err := restoring.TryLock(); !locked {
		return done, errors.Join(fmt.Errorf("another restore into %s is under way", dataDir), err)
	}
	// Opening the folder refuses one that is not saltline's, and finishes a restore that was cut short.
	// A damaged manifest is no obstacle, since it is about to be replaced.
	if stopped, err := openFolder(dataDir, 0); err == nil {
		_ = stopped.close()
	} else if !IsDataFolder(dataDir) || exists(filepath.Join(dataDir, swappingDir)) {
		return done, err
	}
	if IsDataFolder(dataDir) {
		done.Previous = filepath.Join(dataDir, previousPrefix+time.Now().UTC().Format("20060102T150405.000Z"))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, unstage(dataDir))
		}
	}()
	if err := b.stage(ctx, dataDir, done.Previous); err != nil {
		return Restored{}, fmt.Errorf("nothing was restored: %w", err)
	}
	stopped, err := openFolder(dataDir, 0)
	if err == nil {
		return done, stopped.close()
	}
	if done.Restarted = errors.Is(err, errInUse); !done.Restarted {
		return done, err
	}
	return done, restart(ctx, dataDir)
}

// stage leaves a copy of the backup for the next [openFolder] to swap in, with a link that tells it where the present data goes.
func (b Backup) stage(ctx context.Context, dataDir, previous string) error {
	copyDir := filepath.Join(dataDir, partialRestoreDir)
	defer os.RemoveAll(copyDir)
	if err := errors.Join(os.RemoveAll(copyDir), os.Mkdir(copyDir, 0o700)); err != nil {
		return err
	}
	if previous != "" {
		if err := os.Symlink(filepath.Base(previous), filepath.Join(copyDir, previousLink)); err != nil {
			return err
		}
	}
	if err := copyEntries(ctx, filepath.Join(b.dir, backupDataDir), copyDir, b.Entries); err != nil {
		return err
	}
	if !IsDataFolder(copyDir) {
		return fmt.Errorf("%s lists no %s", filepath.Join(b.dir, backupFile), manifestFile)
	}
	if err := (&folder{dir: copyDir}).read(); err != nil {
		return err
	}
	return errors.Join(os.Rename(copyDir, filepath.Join(dataDir, restoreDir)), syncFolder(dataDir))
}

// unstage keeps a failed restore from taking effect later. It renames the copy first, as
// a swap does, so that only one of them gets it. A swap that has begun must be finished.
func unstage(dataDir string) error {
	if exists(filepath.Join(dataDir, swappingDir)) {
		return errors.New("the data is partly replaced, and 'saltline up' finishes that when it starts")
	}
	discarded := filepath.Join(dataDir, partialRestoreDir)
	if err := os.Rename(filepath.Join(dataDir, restoreDir), discarded); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(os.RemoveAll(discarded), syncFolder(dataDir))
}

// restart has a running stack start again, and waits until its servers are up on the staged data.
func restart(ctx context.Context, dataDir string) error {
	staged := filepath.Join(dataDir, restoreDir)
	answer, err := askStack(ctx, dataDir, "/restart")
	if err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	_ = answer.Close()
	ctx, cancel := context.WithTimeout(ctx, restartTimeout)
	defer cancel()
	for exists(staged) || !exists(filepath.Join(dataDir, controlFile)) {
		if err := pause.For(ctx, readyPollInterval); err != nil {
			return fmt.Errorf("wait for 'saltline up' to start on the restored data (see its log): %w", err)
		}
	}
	return nil
}

// restartTimeout is the 5 minutes that ClickHouse has for starting, and one for the stop before.
const restartTimeout = 6 * time.Minute

// swapInRestored replaces the folder's data by what a restore has staged, if anything. After a crash it goes on where it was.
func (f *folder) swapInRestored() error {
	staged := f.path(swappingDir)
	if !exists(staged) {
		if err := os.Rename(f.path(restoreDir), staged); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
	previous, _ := os.Readlink(filepath.Join(staged, previousLink)) // There is none for a new folder.
	slog.Info("replacing the data by a restored backup", "folder", f.dir, "earlier_data", previous)
	for _, name := range []string{kafkaDir, clickHouseDir, manifestFile, config.FileName} {
		// The present settings stay, since the stack may be running with them.
		if !exists(filepath.Join(staged, name)) || name == config.FileName && exists(f.path(name)) {
			continue
		}
		if previous != "" && exists(f.path(name)) {
			if err := errors.Join(os.MkdirAll(f.path(previous), 0o700), os.Rename(f.path(name), filepath.Join(f.path(previous), name))); err != nil {
				return err
			}
		}
		if err := os.Rename(filepath.Join(staged, name), f.path(name)); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(staged), syncFolder(f.dir))
}
