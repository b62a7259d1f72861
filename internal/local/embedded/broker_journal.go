package embedded

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

// JournalFile is the name of the write-ahead log in a broker's folder.
const JournalFile = "journal"

const (
	// journalBytes is how much is written between two checkpoints: about 100,000 readings.
	journalBytes = 8 << 20
	// journalMagic starts the file, and ends in the format's version.
	journalMagic = "saltwal1"
	// The header is the magic and a random generation.
	journalHeaderBytes = len(journalMagic) + 8
	// A frame starts with the length and the checksum of its appends.
	frameHeaderBytes = 4 + 4
	// An append starts with its offset in the file, and the lengths of the file's name and of the data.
	appendHeaderBytes = 8 + 2 + 4
)

// journal is a write-ahead log of appends to the broker's files. It makes appends to
// any number of files durable with one sync.
//
// The file keeps its size and is overwritten in place, so that a sync has no metadata
// to write. Each checksum covers the header's generation, which tells the frames since
// the last reset from what is left of older ones.
type journal struct {
	file *os.File
	seed uint32 // the header's checksum
	end  int
}

// newFrame returns an empty frame that reuses memory.
func newFrame(memory []byte) []byte { return append(memory[:0], make([]byte, frameHeaderBytes)...) }

// addAppend adds to a frame that data was written to the file of that name, relative to the broker's folder.
func addAppend(frame []byte, name string, offset int64, data []byte) []byte {
	frame = binary.LittleEndian.AppendUint64(frame, uint64(offset))
	frame = binary.LittleEndian.AppendUint16(frame, uint16(len(name)))
	frame = binary.LittleEndian.AppendUint32(frame, uint32(len(data)))
	return append(append(frame, name...), data...)
}

func (j *journal) fits(frame []byte) bool { return j.end+len(frame) <= journalBytes }

func (j *journal) isEmpty() bool { return j.end == journalHeaderBytes }

// add writes a frame that fits. The caller syncs the file.
func (j *journal) add(frame []byte) error {
	appends := frame[frameHeaderBytes:]
	binary.LittleEndian.PutUint32(frame, uint32(len(appends)))
	binary.LittleEndian.PutUint32(frame[4:], crc32.Update(j.seed, crc32.IEEETable, appends))
	if _, err := j.file.WriteAt(frame, int64(j.end)); err != nil {
		return err
	}
	j.end += len(frame)
	return nil
}

// reset discards every frame. The caller syncs the file.
func (j *journal) reset() error {
	header := make([]byte, journalHeaderBytes)
	rand.Read(header[copy(header, journalMagic):])
	j.seed, j.end = crc32.ChecksumIEEE(header), journalHeaderBytes
	_, err := j.file.WriteAt(header, 0)
	return err
}

// replayJournal repeats the appends in a folder's journal, up to the first frame that is
// not whole. Repeating one that did reach its file changes nothing.
func replayJournal(dir string) error {
	path := filepath.Join(dir, JournalFile)
	content, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case len(content) < journalHeaderBytes || content[0] == 0: // It was never reset, and so never used.
		return nil
	case !bytes.HasPrefix(content, []byte(journalMagic)):
		return fmt.Errorf("%s has a format that this saltline does not know: upgrade saltline", path)
	}
	seed := crc32.ChecksumIEEE(content[:journalHeaderBytes])
	for rest := content[journalHeaderBytes:]; len(rest) >= frameHeaderBytes; {
		size, checksum := int(binary.LittleEndian.Uint32(rest)), binary.LittleEndian.Uint32(rest[4:])
		if rest = rest[frameHeaderBytes:]; size > len(rest) || crc32.Update(seed, crc32.IEEETable, rest[:size]) != checksum {
			break
		}
		if err := replayFrame(dir, rest[:size]); err != nil {
			return err
		}
		rest = rest[size:]
	}
	return nil
}

func replayFrame(dir string, appends []byte) error {
	for len(appends) > 0 {
		offset := int64(binary.LittleEndian.Uint64(appends))
		nameEnd := appendHeaderBytes + int(binary.LittleEndian.Uint16(appends[8:]))
		end := nameEnd + int(binary.LittleEndian.Uint32(appends[10:]))
		path := filepath.Join(dir, string(appends[appendHeaderBytes:nameEnd]))
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			return err
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		_, err = file.WriteAt(appends[nameEnd:end], offset)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		appends = appends[end:]
	}
	return nil
}
