package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/saltline/saltline/internal/format/textstream"
)

// rest prints each remaining row as its line and cells.
func rest(t *testing.T, scanner *Scanner) string {
	t.Helper()
	var rows []string
	for {
		switch row, err := scanner.Next(); {
		case errors.Is(err, io.EOF):
			return strings.Join(rows, " ")
		case errors.Is(err, ErrQuote):
			rows = append(rows, fmt.Sprintf("%d:!", row.Line))
		case err != nil:
			t.Fatal(err)
		default:
			rows = append(rows, fmt.Sprintf("%d:%s", row.Line, strings.Join(row.Cells, "|")))
		}
	}
}

func scan(text io.Reader) *Scanner { return NewScanner(textstream.NewStream(text), ',') }

var scanCases = map[string]string{
	"a,b\r\nc,d\re,f\ng,":           "1:a|b 2:c|d 3:e|f 4:g|",
	"a\n\n  \n,,\nb\n":              "1:a 5:b",
	` a , "b,c" ,"d""e"` + "\n":     `1:a|b,c|d"e`,
	"\"a\nb\",c\nd,e\n":             "1:a\nb|c 3:d|e",
	"5\" pipe,a\x00\x00\n":          `1:5" pipe|a`,
	"a,\"open\nb,c\n":               "1:! 2:b|c",
	"a,\"open\nb,\"shut\"\nc,d\n":   "1:! 2:b|shut 3:c|d",
	"\"a\"\"\",\"b\"\"\"\r\n\"\",c": `1:a"|b" 2:|c`,
}

func TestScanner(t *testing.T) {
	for text, want := range scanCases {
		if got := rest(t, scan(strings.NewReader(text))); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestScannerRefusesEndlessRow(t *testing.T) {
	_, err := scan(strings.NewReader(strings.Repeat("x", textstream.MaxRecordBytes+1))).Next()
	if !errors.Is(err, textstream.ErrTooLong) {
		t.Fatalf("got %v", err)
	}
}

func TestOpenFindsDelimiterAndHeader(t *testing.T) {
	for text, want := range map[string]string{
		"id,site\na,north\n":                            "id|site 2:a|north",
		"id;gain\na;1,5\nb;2,5\n":                       "id|gain 2:a|1,5 3:b|2,5",
		"id\tgain, dB, peak\na\t1\nb\t2\n":              "id|gain, dB, peak 2:a|1 3:b|2",
		"id   site\na  north\n":                         "id|site 2:a|north",
		"sep=|\nid|a,b,c\nx|1,2,3\n":                    "id|a,b,c 3:x|1,2,3",
		"Our fleet,\n\nid,site\na,north\nb,south\n":     "id|site 4:a|north 5:b|south",
		"id;a;b;;,,,,,\nx;1,5;2,5;;,,,\ny;1,5;2;;,,,,,": "id|a|b||,,,,, 2:x|1,5|2,5||,,, 3:y|1,5|2||,,,,,",
	} {
		scanner, layout, err := Open(textstream.NewStream(strings.NewReader(text)), Hints{})
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(layout.Header.Cells, "|") + " " + rest(t, scanner); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
	if _, _, err := Open(textstream.FromBytes([]byte("\n \n")), Hints{}); !errors.Is(err, ErrEmpty) {
		t.Errorf("an empty file gives %v", err)
	}
}

// FuzzScanner checks that rows do not depend on how the text arrives, and that what
// encoding/csv writes is read back.
func FuzzScanner(f *testing.F) {
	for text := range scanCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) > 4096 {
			return
		}
		whole, trickled := rest(t, scan(strings.NewReader(text))), rest(t, scan(iotest.OneByteReader(strings.NewReader(text))))
		if whole != trickled {
			t.Fatalf("%q at once, %q byte by byte", whole, trickled)
		}
		if _, _, err := Open(textstream.FromBytes([]byte(text)), Hints{}); err != nil && !errors.Is(err, ErrEmpty) {
			t.Fatal(err)
		}

		want := []string{"<" + text + ">", "end"}
		var written strings.Builder
		if err := csv.NewWriter(&written).WriteAll([][]string{want}); err != nil {
			t.Fatal(err)
		}
		if row, err := scan(strings.NewReader(written.String())).Next(); err != nil || !slices.Equal(row.Cells, want) {
			t.Fatalf("read back %q, %v", row.Cells, err)
		}
	})
}
