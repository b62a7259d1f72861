package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
)

// concurrentCopies hides the wait for each file's sync. Most of ClickHouse's files are tiny.
const concurrentCopies = 8

// entry is a file, a folder or a symbolic link in a data folder.
type entry struct {
	Path     string `json:"path"` // relative to the data folder
	IsFolder bool   `json:"folder,omitzero"`
	Link     string `json:"link,omitzero"`
	// Size is how much of the file counts. A server may have appended to it since.
	Size     int64     `json:"size,omitzero"`
	Modified time.Time `json:"modified,omitzero"`
	// Checksum is the XXH64 of a file that has been copied.
	Checksum string `json:"xxh64,omitzero"`
}

func (e entry) isFile() bool { return !e.IsFolder && e.Link == "" }

// list returns the named parts of a data folder and all within them, each folder before its content.
func list(dir string, names ...string) (entries []entry, err error) {
	for _, name := range names {
		err = errors.Join(err, fs.WalkDir(os.DirFS(dir), name, func(path string, found fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			next := entry{Path: path, IsFolder: found.IsDir()}
			switch {
			case next.IsFolder:
			case found.Name() == "server.log" || found.Name() == "status":
				return nil // ClickHouse's log and lock are rewritten in place, and hold no data.
			case found.Type() == fs.ModeSymlink:
				next.Link, err = os.Readlink(filepath.Join(dir, path))
			default:
				var info fs.FileInfo
				if info, err = found.Info(); err == nil {
					next.Size, next.Modified = info.Size(), info.ModTime().UTC()
				}
			}
			entries = append(entries, next)
			return err
		}))
	}
	return entries, err
}

// linkFiles gives the files of one folder a second name in another.
func linkFiles(from, to string, entries []entry) (err error) {
	for _, e := range entries {
		if e.IsFolder {
			err = os.Mkdir(filepath.Join(to, e.Path), 0o700)
		} else if e.isFile() {
			err = os.Link(filepath.Join(from, e.Path), filepath.Join(to, e.Path))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyEntries copies into an empty folder, and syncs it all. It checks the checksums
// that the entries have, and sets those that they lack.
func copyEntries(ctx context.Context, from, to string, entries []entry) error {
	// The entries of a backup could name any path, and a Root writes only within its folder.
	target, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer target.Close()
	folders := []string{filepath.Dir(to), to}
	for _, e := range entries {
		if e.IsFolder {
			err, folders = target.Mkdir(e.Path, 0o700), append(folders, filepath.Join(to, e.Path))
		} else if !e.isFile() {
			err = target.Symlink(e.Link, e.Path)
		}
		if err != nil {
			return err
		}
	}
	copies, copying := errgroup.WithContext(ctx)
	copies.SetLimit(concurrentCopies)
	for i := range entries {
		if entries[i].isFile() && copying.Err() == nil {
			copies.Go(func() error { return copyFile(from, target, &entries[i]) })
		}
	}
	if err := cmp.Or(copies.Wait(), ctx.Err()); err != nil {
		return err
	}
	for _, folder := range folders {
		copies.Go(func() error { return syncFolder(folder) })
	}
	return copies.Wait()
}

func copyFile(from string, target *os.Root, e *entry) error {
	in, err := os.Open(filepath.Join(from, e.Path))
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := target.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	hash := xxhash.New()
	copied, err := io.Copy(io.MultiWriter(out, hash), io.LimitReader(in, e.Size))
	if err := errors.Join(err, target.Chtimes(e.Path, e.Modified, e.Modified), out.Sync(), out.Close()); err != nil {
		return err
	}
	checksum := fmt.Sprintf("%016x", hash.Sum64())
	if copied < e.Size || e.Checksum != "" && e.Checksum != checksum {
		return fmt.Errorf("%s is damaged: its size or checksum is not the one recorded", in.Name())
	}
	e.Checksum = checksum
	return nil
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
