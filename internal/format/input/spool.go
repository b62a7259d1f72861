package input

import (
	"fmt"
	"io"
	"os"
)

// spool reads a pipe, and first replays whatever a look ahead has taken from it.
type spool struct {
	source   io.Reader
	file     *os.File // made by the first look ahead
	replayed int64
	size     int64
}

func (s *spool) Read(p []byte) (int, error) {
	if s.replayed == s.size {
		return s.source.Read(p)
	}
	n, err := s.file.ReadAt(p[:min(int64(len(p)), s.size-s.replayed)], s.replayed)
	s.replayed += int64(n)
	return n, err
}

// Write keeps text for replay.
func (s *spool) Write(text []byte) (int, error) {
	if s.file == nil {
		file, err := os.CreateTemp("", "saltline-send-")
		if err != nil {
			return 0, fmt.Errorf("keeping the input while looking ahead in it (set TMPDIR to a writable folder): %w", err)
		}
		s.file = file
		// Without a name the file goes away however the process ends.
		if err := os.Remove(file.Name()); err != nil {
			return 0, err
		}
	}
	n, err := s.file.Write(text)
	s.size += int64(n)
	return n, err
}

// ahead returns the text that Read has yet to return.
func (s *spool) ahead() io.Reader {
	return io.MultiReader(io.NewSectionReader(s.file, s.replayed, s.size-s.replayed), io.TeeReader(s.source, s))
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // its content is no longer wanted
	}
}
