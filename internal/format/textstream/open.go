package textstream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Options say how a file is opened. The zero value reads UTF-8.
type Options struct {
	// Encoding is that of a file with no byte-order mark.
	Encoding encoding.Encoding
	// Stdin is read when the path is Stdin.
	Stdin io.Reader
	// Progress, if set, is increased by the bytes read from the file, before decompression.
	Progress *atomic.Int64
	// OnIdle, if set, is called from within Fill when a pipe has gone quiet.
	OnIdle func()
}

// origin is where a Stream's text comes from.
type origin struct {
	reader *asyncReader
	reopen func() (*Stream, error) // for a regular file
	spool  *spool                  // for anything else
	close  func()
}

// Open opens a file, which may be gzipped. Cancelling ctx makes Fill return its error.
func Open(ctx context.Context, path string, options Options) (*Stream, error) {
	raw, regular, closeFile := options.Stdin, false, func() {}
	if path != Stdin {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		info, err := file.Stat()
		raw, regular = file, err == nil && info.Mode().IsRegular()
		closeFile = func() { _ = file.Close() } // nothing was written
	}
	if options.Progress != nil {
		raw = countingReader{raw, options.Progress}
	}

	ctx, cancel := context.WithCancel(ctx)
	from := &origin{reader: startAsyncReader(ctx, func() (io.Reader, error) { return decode(raw, options.Encoding) })}
	stream := NewStream(from.reader)
	stream.origin = from
	if regular {
		from.reopen = func() (*Stream, error) { return Open(ctx, path, Options{Encoding: options.Encoding}) }
	} else {
		from.reader.live, from.reader.onIdle = true, options.OnIdle
		from.spool = &spool{source: from.reader}
		stream.source = from.spool
	}
	from.close = func() {
		cancel()
		closeFile()
		if from.spool != nil {
			from.spool.close()
		}
	}
	return stream, nil
}

// Close releases the file.
func (s *Stream) Close() {
	if s.origin != nil {
		s.origin.close()
	}
}

// Live reports whether the text comes from a pipe, which may be slow and may never end.
func (s *Stream) Live() bool { return s.origin != nil && s.origin.spool != nil }

// Ahead returns a second Stream that starts at the window. Close it before using s again.
// What it reads from a pipe is kept in a temporary file until s gets there.
func (s *Stream) Ahead() (*Stream, error) {
	var ahead *Stream
	switch {
	case s.err != nil:
		ahead = &Stream{buf: s.Window(), err: s.err}
	case s.origin == nil:
		return nil, errors.New("this input can be read only once")
	case s.Live():
		ahead = NewStream(io.MultiReader(bytes.NewReader(s.Window()), s.origin.spool.ahead()))
	default:
		var err error
		if ahead, err = s.origin.reopen(); err != nil {
			return nil, err
		}
		if _, err := io.CopyN(io.Discard, ahead.source, s.consumed); err != nil {
			ahead.Close()
			return nil, fmt.Errorf("reading the file a second time: %w", err)
		}
	}
	ahead.line = s.line
	return ahead, nil
}

func decode(raw io.Reader, charset encoding.Encoding) (io.Reader, error) {
	buffered := bufio.NewReaderSize(raw, readBytes)
	raw = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" { // a read error comes again with the next read
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		raw = unzipped
	}
	if charset == nil {
		charset = encoding.Nop
	}
	return transform.NewReader(raw, unicode.BOMOverride(charset.NewDecoder())), nil
}

type countingReader struct {
	io.Reader
	count *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.count.Add(int64(n))
	return n, err
}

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
