package textstream

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
)

func nextLine(stream *Stream) ([]byte, error) {
	for {
		window := stream.Window()
		if length, next := LineEnd(window, false); next > 0 {
			stream.Consume(next, 1)
			return window[:length], nil
		}
		if err := stream.Fill(); errors.Is(err, io.EOF) && len(stream.Window()) > 0 {
			last := stream.Window()
			stream.Consume(len(last), 0)
			return last, nil
		} else if err != nil {
			return nil, err
		}
	}
}

func open(ctx context.Context, t *testing.T, path string, options Options) *Stream {
	t.Helper()
	stream, err := Open(ctx, path, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stream.Close)
	return stream
}

func gzipped(t *testing.T, text string) []byte {
	t.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := io.WriteString(writer, text)
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func TestDecoding(t *testing.T) {
	for name, options := range map[string]Options{
		"UTF-8 mark": {Stdin: strings.NewReader("\ufeff°C\n")},
		"UTF-16":     {Stdin: strings.NewReader("\xff\xfe\xb0\x00C\x00\n\x00")},
		"named":      {Stdin: strings.NewReader("\xb0C\n"), Encoding: charmap.Windows1252},
		"gzip":       {Stdin: bytes.NewReader(gzipped(t, "°C\n"))},
	} {
		if line, err := nextLine(open(t.Context(), t, Stdin, options)); string(line) != "°C" {
			t.Errorf("%s: got %q, %v", name, line, err)
		}
	}
}

// expectLines reads lines that each hold their own number.
func expectLines(t *testing.T, stream *Stream, from, to int) {
	t.Helper()
	for n := from; n <= to; n++ {
		at := stream.Line()
		if line, err := nextLine(stream); at != n || string(line) != strconv.Itoa(n) {
			t.Fatalf("line %d is %q at %d, %v", n, line, at, err)
		}
	}
}

func TestLookingAheadConsumesNothing(t *testing.T) {
	const lines = 400_000
	var text strings.Builder
	for n := 1; n <= lines; n++ {
		fmt.Fprintln(&text, n)
	}
	file := filepath.Join(t.TempDir(), "numbers.gz")
	if err := os.WriteFile(file, gzipped(t, text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{file, Stdin} {
		stream := open(t.Context(), t, path, Options{Stdin: strings.NewReader(text.String())})
		for _, span := range [][2]int{{10, 250_000}, {100_000, lines}} {
			expectLines(t, stream, stream.Line(), span[0])
			ahead, err := stream.Ahead()
			if err != nil {
				t.Fatal(err)
			}
			expectLines(t, ahead, span[0]+1, span[1])
			ahead.Close()
		}
		expectLines(t, stream, stream.Line(), lines)
		if _, err := nextLine(stream); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last line: %v", err)
		}
	}
}

func TestHalfALineIsNotReturnedAfterCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	reader, writer := io.Pipe()
	stream := open(ctx, t, Stdin, Options{Stdin: reader, OnIdle: func() {
		cancel()
		_ = writer.Close()
	}})
	if _, err := io.WriteString(writer, "21"); err != nil {
		t.Fatal(err)
	}
	if line, err := nextLine(stream); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %q, %v", line, err)
	}
}

func TestCutOffGzipIsAnError(t *testing.T) {
	packed := gzipped(t, "1\n2")
	stream := open(t.Context(), t, Stdin, Options{Stdin: bytes.NewReader(packed[:len(packed)-4])})
	expectLines(t, stream, 1, 1)
	if line, err := nextLine(stream); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatalf("got %q, %v", line, err)
	}
}
