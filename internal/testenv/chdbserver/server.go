// Package chdbserver lets the tests run on older versions of ClickHouse. PyPI's chdb
// releases hold those engines but open no port, so this package speaks the native
// protocol for them and hands each statement to the engine.
//
// It is one server with no users, no cluster and no compression. It runs one
// statement at a time, and cannot cancel one.
package chdbserver

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing/iotest"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
)

// revision is the oldest of the protocol that has query parameters.
const revision = int(proto.FeatureParameters)

var (
	// blockInsert matches an INSERT whose rows follow in blocks. It captures the table and the columns.
	blockInsert = regexp.MustCompile(`(?is)^\s*INSERT INTO\s+([\w.]+)\s*(?:\(([^)]*)\))?[^()]*(?:VALUES|FORMAT Native)\s*$`)
	// syncDrop would wait for ever on 24.8, whose in-process engine does not run the task that removes dropped tables.
	syncDrop  = regexp.MustCompile(`^(DROP TABLE .*) SYNC\b`)
	selection = regexp.MustCompile(`(?is)^(\s|--[^\n]*\n)*(SELECT|WITH)\b`)
)

// Start serves the chdb release that pip installed in packageDir, on a loopback
// address that it returns, until the process ends. The data folder dir is then deleted.
func Start(packageDir, dir string) (addr string, err error) {
	e, err := startEngine(packageDir, dir)
	if err != nil {
		return "", fmt.Errorf("start the chdb in %s: %w", packageDir, err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0") //nolint:noctx // It lasts as long as the process.
	if err != nil {
		return "", err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_ = (&session{engine: e, conn: conn, in: newStream(conn)}).serve() // The client reports a broken connection.
			}()
		}
	}()
	return listener.Addr().String(), nil
}

// stream is a reader that keeps the bytes that were decoded from it.
type stream struct {
	*proto.Reader
	read bytes.Buffer
}

func newStream(r io.Reader) *stream {
	s := new(stream)
	// One byte at a time, so that the decoder's buffer never reads ahead.
	s.Reader = proto.NewReader(iotest.OneByteReader(io.TeeReader(bufio.NewReader(r), &s.read)))
	return s
}

// copyBlock copies a block between the Native format and the protocol, which has one more
// byte before each column's data. A column is decoded only to find its end.
func (s *stream) copyBlock(out *proto.Buffer, toClient bool) (rows int, err error) {
	columns, columnsErr := s.Int()
	rows, err = s.Int()
	if err := cmp.Or(columnsErr, err); err != nil {
		return 0, err
	}
	out.PutInt(columns)
	out.PutInt(rows)
	for range columns {
		name, nameErr := s.Str()
		kind, kindErr := s.Str()
		decoder, err := column.Type(kind).Column(name, &column.ServerContext{Timezone: time.UTC})
		out.PutString(name)
		out.PutString(kind)
		if toClient {
			out.PutBool(false)
		} else if err == nil {
			_, err = s.Bool()
		}
		s.read.Reset()
		if prefixed, ok := decoder.(column.CustomSerialization); ok && rows > 0 && err == nil {
			err = prefixed.ReadStatePrefix(s.Reader)
		}
		if rows > 0 && err == nil {
			err = decoder.Decode(s.Reader, rows)
		}
		if err := cmp.Or(nameErr, kindErr, err); err != nil {
			return 0, fmt.Errorf("column %s: %w", name, err)
		}
		out.PutRaw(s.read.Bytes())
	}
	return rows, nil
}

// session is one client's connection.
type session struct {
	*engine
	conn net.Conn
	in   *stream
	out  proto.Buffer
	// database is the one that the client asked for as its default.
	database string
}

func (s *session) serve() error {
	for {
		code, err := s.in.UVarInt()
		if err != nil {
			return err
		}
		switch proto.ClientCode(code) {
		case proto.ClientCodeHello:
			err = s.greet()
		case proto.ClientCodePing:
			proto.ServerCodePong.Encode(&s.out)
		case proto.ClientCodeQuery:
			err = s.answer()
		default:
			return fmt.Errorf("unexpected packet %d", code)
		}
		if err != nil {
			s.out.Reset()
			exception := proto.Exception{Name: "DB::Exception", Message: err.Error()}
			_, _ = fmt.Sscanf(exception.Message, "Code: %d", (*int)(&exception.Code)) // Only the engine's errors have one.
			proto.ServerCodeException.Encode(&s.out)
			exception.EncodeAware(&s.out, revision)
		}
		if err := s.flush(); err != nil {
			return err
		}
	}
}

func (s *session) flush() error {
	defer s.out.Reset()
	_, err := s.conn.Write(s.out.Buf)
	return err
}

func (s *session) greet() error {
	var hello proto.ClientHello
	if err := hello.Decode(s.in.Reader); err != nil {
		return err
	}
	s.database = cmp.Or(hello.Database, "default")
	if s.database != "default" { // Other handshakes do not wait for the statement that is running.
		if _, err := s.run(s.database, proto.Query{}, "SELECT 1", "TSV"); err != nil {
			return err
		}
	}
	answer := proto.ServerHello{Name: "ClickHouse", Major: s.major, Minor: s.minor, Revision: revision, Timezone: "UTC"}
	answer.EncodeAware(&s.out, revision)
	if err := s.flush(); err != nil {
		return err
	}
	_, err := s.in.Str() // The client's quota key.
	return err
}

func (s *session) answer() error {
	var query proto.Query
	if err := query.DecodeAware(s.in.Reader, revision); err != nil {
		return err
	}
	if query.Compression != proto.CompressionDisabled {
		return s.conn.Close()
	}
	external, blocks, err := s.receive()
	if err != nil {
		return err
	}
	if len(blocks) > 0 { // The engine takes no external table, so a file stands in.
		path, err := s.save(blocks)
		if err != nil {
			return err
		}
		defer os.Remove(path)
		query.Body = strings.ReplaceAll(query.Body, "FROM "+external, "FROM file('"+path+"', Native)")
	}
	if strings.Contains(query.Body, "FROM system.numbers") {
		return s.holdLock(query)
	}
	if match := blockInsert.FindStringSubmatch(query.Body); match != nil {
		return s.answerInsert(query, match[1], cmp.Or(match[2], "*"))
	}
	output, err := s.run(s.database, query, syncDrop.ReplaceAllString(query.Body, "$1"), "Native")
	if err == nil && len(output.body) == 0 && selection.MatchString(query.Body) {
		output.body, err = s.header(s.database, query, query.Body)
	}
	if err != nil {
		return err
	}
	proto.ServerCodeProgress.Encode(&s.out)
	proto.Progress{Rows: output.rowsRead}.EncodeAware(&s.out, revision)
	defer proto.ServerCodeEndOfStream.Encode(&s.out)
	return s.reply(output.body)
}

// holdLock stands in for the endless query of a lock, which would keep the engine from all others. It excludes nobody.
func (s *session) holdLock(query proto.Query) error {
	header, err := s.header(s.database, query, "SELECT 0")
	if err == nil {
		err = cmp.Or(s.reply(header), s.flush())
	}
	if err == nil {
		_, _ = s.in.UVarInt() // The client cancels.
	}
	return errors.Join(err, s.conn.Close())
}

func (s *session) answerInsert(query proto.Query, table, columns string) error {
	header, err := s.header(s.database, query, fmt.Sprintf("SELECT %s FROM %s", columns, table))
	if err != nil {
		return err
	}
	if err := cmp.Or(s.reply(header), s.flush()); err != nil {
		return err
	}
	_, blocks, err := s.receive()
	if err == nil && len(blocks) > 0 {
		err = s.insert(s.database, query, fmt.Sprintf("%s (%s)", table, columns), blocks)
	}
	proto.ServerCodeEndOfStream.Encode(&s.out)
	return err
}

// reply queues Native blocks for the client.
func (s *session) reply(blocks []byte) error {
	for source := newStream(bytes.NewReader(blocks)); ; {
		var block proto.Buffer
		if _, err := source.copyBlock(&block, true); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		proto.ServerCodeData.Encode(&s.out)
		s.out.PutString("") // The name of a temporary table.
		proto.BlockInfo{BucketNum: -1}.Encode(&s.out)
		s.out.PutRaw(block.Buf)
	}
}

// receive reads blocks up to the empty one that ends them, and returns them in the Native format, with their table's name if they have one.
func (s *session) receive() (table string, _ []byte, _ error) {
	var blocks proto.Buffer
	for {
		if code, err := s.in.UVarInt(); err != nil || proto.ClientCode(code) != proto.ClientCodeData {
			return "", nil, errors.Join(err, s.conn.Close())
		}
		size := len(blocks.Buf)
		name, nameErr := s.in.Str()
		table = cmp.Or(table, name)
		infoErr := new(proto.BlockInfo).Decode(s.in.Reader)
		rows, err := s.in.copyBlock(&blocks, false)
		if err := cmp.Or(nameErr, infoErr, err); err != nil || rows == 0 {
			return table, blocks.Buf[:size], err
		}
	}
}
