package stack

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/embedded"
)

// A data folder holds these, and the settings file.
const (
	manifestFile  = "folder.json"
	lockFile      = "lock"
	kafkaDir      = "kafka"
	clickHouseDir = "clickhouse"

	// These matter only while a stack runs, and are cleared when the folder is next opened.
	controlFile  = "control.json"
	snapshotsDir = "backup-snapshots"

	// restoreDir is a copy of a backup that is about to replace the data. Its previousLink
	// names the folder that the data then moves to, which starts with previousPrefix.
	restoreDir      = "staged-restore"
	previousLink    = "previous"
	previousPrefix  = "before-restore-"
	restoreLockFile = "restore.lock"

	// The copy has these names while it is made or discarded, and once it has begun to replace the data.
	partialRestoreDir = restoreDir + ".partial"
	swappingDir       = restoreDir + ".swapping"
)

// folderVersion numbers the layout of a data folder and its manifest.
const folderVersion = 1

type manifest struct {
	Version   int                `json:"version"`
	Shards    int                `json:"shards"`
	Passwords embedded.Passwords `json:"passwords"`
}

// folder is a data folder that this process alone has open.
type folder struct {
	manifest
	dir  string
	lock *flock.Flock
}

var errInUse = errors.New("another 'saltline up' is running")

// openFolder locks dir, which it creates if need be. shards may raise the number
// that the folder has, and 0 keeps it. Nothing is recorded before save.
func openFolder(dir string, shards int) (*folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder (choose another with --data): %w", err)
	}
	f := &folder{dir: dir, lock: flock.New(filepath.Join(dir, lockFile))}
	locked, err := f.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data folder (choose another with --data): %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("%w on %s: stop it, or start this one with another --data and --free-ports", errInUse, dir)
	}
	if IsDataFolder(dir) {
		err = errors.Join(os.RemoveAll(f.path(controlFile)), os.RemoveAll(f.path(snapshotsDir)))
	}
	if err == nil {
		err = f.swapInRestored()
	}
	if err == nil {
		err = f.read()
	}
	if err == nil && shards != 0 && shards < f.Shards {
		err = fmt.Errorf("%s has %d shards, and starting fewer would hide their rows: leave out --shards, or choose another --data", dir, f.Shards)
	}
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	f.Shards = max(f.Shards, shards)
	return f, nil
}

func (f *folder) read() error {
	err := readJSON(f.path(manifestFile), &f.manifest)
	if errors.Is(err, fs.ErrNotExist) {
		for _, name := range []string{kafkaDir, clickHouseDir} {
			if _, err := os.Stat(f.path(name)); err == nil {
				return fmt.Errorf("%s exists but %s does not, so this is not saltline's data folder: choose another with --data", f.path(name), manifestFile)
			}
		}
		f.manifest = manifest{Version: folderVersion, Shards: 1, Passwords: embedded.NewPasswords()}
		return nil
	}
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return err
	}
	// A later version may not decode, and is refused for what it is.
	switch {
	case f.Version > folderVersion:
		return fmt.Errorf("%s has format version %d, and this saltline knows only up to %d: upgrade saltline", f.dir, f.Version, folderVersion)
	case err != nil || f.Version < 1 || f.Shards < 1 || f.Passwords.Writer == "" || f.Passwords.Analyst == "":
		return fmt.Errorf("%s is damaged: restore it, or choose another --data", f.path(manifestFile))
	}
	return nil
}

func (f *folder) save() error { return writeJSON(f.path(manifestFile), f.manifest) }

// pointSettingsAt makes the folder's settings file name the running servers, and
// keeps whatever else its user put there.
func (f *folder) pointSettingsAt(cfg config.Config) error {
	content, err := os.ReadFile(f.path(config.FileName))
	if errors.Is(err, fs.ErrNotExist) {
		content = []byte("# 'saltline up' rewrites the addresses, names and passwords here at each start,\n# and keeps any other settings that you add.\nkafka:\n")
	} else if err != nil {
		return err
	}
	content, err = cfg.Patch(content, "kafka.brokers", "kafka.topic", "kafka.group",
		"clickhouse.dsn", "clickhouse.password", "clickhouse.database", "clickhouse.cluster")
	if err != nil {
		return fmt.Errorf("%s: %w", f.path(config.FileName), err)
	}
	return writeFile(f.path(config.FileName), content)
}

// writeFile replaces a file whole or not at all. A new one is readable by its owner alone.
func writeFile(path string, content []byte) error {
	return renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

func writeJSON[T any](path string, value T) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(path, append(content, '\n'))
}

func readJSON[T any](path string, value *T) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(content, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) close() error { return f.lock.Close() }
