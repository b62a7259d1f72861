package embedded

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	_ "unsafe" // for go:linkname

	"github.com/twmb/franz-go/pkg/kfake"
	"golang.org/x/sys/unix"
)

// fileSystem and brokerFile repeat the interfaces through which kfake reaches its files.
// kfake does not export them, so a test checks that they still match.
type fileSystem interface {
	OpenFile(path string, flag int, perm os.FileMode) (brokerFile, error)
	Rename(from, to string) error
	Remove(path string) error
	RemoveAll(path string) error
	MkdirAll(path string, perm os.FileMode) error
	ReadDir(path string) ([]os.DirEntry, error)
	ReadFile(path string) ([]byte, error)
	Stat(path string) (os.FileInfo, error)
}

type brokerFile interface {
	io.ReadWriteCloser
	io.Seeker
	Truncate(size int64) error
	Sync() error
}

//go:linkname withFileSystem github.com/twmb/franz-go/pkg/kfake.withFS
func withFileSystem(fileSystem) kfake.Opt

// brokerFiles is the [fileSystem] of a broker with a folder.
type brokerFiles struct {
	*disk

	mapping sync.Mutex
	// mapped are the segments that the broker is loading, and latest the last of each partition's folder.
	mapped [][]byte
	latest map[string][]byte
}

func (f *brokerFiles) option() kfake.Opt {
	// kfake calls OpenFile under its own name for the result's type, so the linker would drop
	// the method as unused. It keeps any that is looked up by name.
	_, _ = reflect.TypeOf(f).MethodByName("OpenFile")
	return withFileSystem(f)
}

func (*disk) ReadDir(path string) ([]os.DirEntry, error) { return os.ReadDir(path) }

func (*disk) Stat(path string) (os.FileInfo, error) { return os.Stat(path) }

func (d *disk) MkdirAll(path string, perm os.FileMode) error {
	return d.change(func() error { return os.MkdirAll(path, perm) })
}

// Remove deletes a segment whose records are no longer wanted, so a crash may undo it.
func (d *disk) Remove(path string) error {
	if err := d.checkpoint(); err != nil { // A replay must not bring back a part of the file.
		return err
	}
	return d.change(func() error { return os.RemoveAll(path) })
}

func (d *disk) RemoveAll(path string) error {
	return d.unlink(path, func() error { return os.RemoveAll(path) })
}

func (d *disk) Rename(from, to string) error {
	return d.unlink(to, func() error { return os.Rename(from, to) })
}

// unlink runs a step that removes or replaces path. The checkpoint before it keeps a replay
// from writing to the wrong file, and the one after it makes the step durable.
func (d *disk) unlink(path string, step func() error) error {
	if err := d.checkpoint(); err != nil {
		return err
	}
	err := d.change(func() error {
		if _, err := os.Stat(filepath.Dir(path)); err == nil {
			d.dirty[filepath.Dir(path)] = struct{}{}
		}
		return step()
	})
	if err != nil {
		return err
	}
	return d.checkpoint()
}

func (d *disk) OpenFile(path string, flag int, perm os.FileMode) (brokerFile, error) {
	if flag == os.O_RDONLY {
		return os.Open(path)
	}
	name, err := filepath.Rel(d.dir, path)
	if err != nil {
		return nil, err
	}
	f := &writtenFile{disk: d, name: name, appends: flag&os.O_APPEND != 0}
	return f, d.change(func() (err error) {
		if f.File, err = os.OpenFile(path, flag, perm); err != nil {
			return err
		}
		// The file may be new, and so may its folders.
		for ; name != "."; name = filepath.Dir(name) {
			d.dirty[filepath.Join(d.dir, filepath.Dir(name))] = struct{}{}
		}
		if f.appends {
			f.size, err = f.Seek(0, io.SeekEnd)
		}
		return err
	})
}

// writtenFile is either a log that is appended to, or a new file that will be renamed into place.
type writtenFile struct {
	*os.File
	disk    *disk
	name    string // relative to the broker's folder
	appends bool
	size    int64
}

func (f *writtenFile) Write(data []byte) (written int, err error) {
	d := f.disk
	err = d.change(func() error {
		n, err := f.File.Write(data[written:])
		if !f.appends || d.journal != nil {
			d.dirty[f.Name()] = struct{}{}
		}
		if f.appends && d.journal != nil && n > 0 {
			d.frame = addAppend(d.frame, f.name, f.size, data[written:written+n])
			d.appended.Add(1)
		}
		written, f.size = written+n, f.size+int64(n)
		return err
	})
	return written, err
}

func (f *writtenFile) Truncate(size int64) error {
	return f.disk.change(func() error { return f.File.Truncate(size) })
}

func (f *writtenFile) Sync() error { return f.disk.checkpoint() }

func (f *brokerFiles) ReadFile(path string) ([]byte, error) {
	switch filepath.Ext(path) {
	case segmentExtension:
		return f.mapSegment(path)
	case ".log":
		return f.readStateLog(path)
	}
	return os.ReadFile(path)
}

// mapSegment serves kfake's start, which holds on to every segment that it has read until it
// has read them all. Mapped, they take memory only while they are being looked at.
func (f *brokerFiles) mapSegment(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return nil, err
	}
	segment, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, &os.PathError{Op: "mmap", Path: path, Err: err}
	}
	f.mapping.Lock()
	defer f.mapping.Unlock()
	for _, earlier := range f.latest {
		_ = unix.Madvise(earlier, unix.MADV_DONTNEED) // A page that is still needed is read again.
	}
	f.mapped, f.latest[filepath.Dir(path)] = append(f.mapped, segment), segment
	return segment, nil
}

// unmapSegments is called once the broker has started, when it has only an index of them.
func (f *brokerFiles) unmapSegments() {
	for _, segment := range f.mapped {
		_ = unix.Munmap(segment) // It fails only for memory that is not mapped.
	}
	f.mapped = nil
	clear(f.latest)
}

// readStateLog reads the log of commits or of producers, and cuts off an entry that a crash tore.
// kfake would append after it, and at its next start lose all that follows it.
func (d *disk) readStateLog(path string) ([]byte, error) {
	const headerBytes = 4 + 4 // An entry starts with the length and the checksum of the rest.
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	whole, table := 0, crc32.MakeTable(crc32.Castagnoli)
	for rest := content; len(rest) >= headerBytes; rest = content[whole:] {
		size := headerBytes + int(binary.LittleEndian.Uint32(rest))
		if size == headerBytes || size > len(rest) || crc32.Checksum(rest[headerBytes:size], table) != binary.LittleEndian.Uint32(rest[4:]) {
			break
		}
		whole += size
	}
	if whole < len(content) {
		err = d.change(func() error { return os.Truncate(path, int64(whole)) })
	}
	return content[:whole], err
}
