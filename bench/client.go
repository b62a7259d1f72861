package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// httpClient is one connection. It is much leaner than net/http's, whose cost
// on shared cores would pull every ratio towards 1.
type httpClient struct {
	net.Conn
	answers *bufio.Reader
	head    []byte
	prefix  int
}

func dialHTTP(ctx context.Context, address, path string) (*httpClient, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	head := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: ", path, address)
	return &httpClient{Conn: conn, answers: bufio.NewReader(conn), head: head, prefix: len(head)}, nil
}

// post fails unless the answer is a success.
func (c *httpClient) post(body []byte) error {
	c.head = append(strconv.AppendInt(c.head[:c.prefix], int64(len(body)), 10), "\r\n\r\n"...)
	if _, err := (&net.Buffers{c.head, body}).WriteTo(c.Conn); err != nil {
		return err
	}
	status, err := c.answers.ReadSlice('\n')
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(status, []byte("HTTP/1.1 2")) {
		rest, _ := c.answers.Peek(c.answers.Buffered())
		return fmt.Errorf("answered %s%s", status, rest)
	}
	for length := 0; ; {
		line, err := c.answers.ReadSlice('\n')
		if err != nil {
			return err
		}
		if value, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			length, _ = strconv.Atoi(string(bytes.TrimSpace(value)))
		} else if len(line) == len("\r\n") {
			_, err := c.answers.Discard(length)
			return err
		}
	}
}

func postAll(ctx context.Context, address, path string, bodies [][]byte, connections int) error {
	var taken atomic.Int64
	senders, ctx := errgroup.WithContext(ctx)
	for range connections {
		senders.Go(func() error {
			client, err := dialHTTP(ctx, address, path)
			if err != nil {
				return err
			}
			defer client.Close()
			for i := taken.Add(1); i <= int64(len(bodies)) && err == nil; i = taken.Add(1) {
				err = client.post(bodies[i-1])
			}
			return err
		})
	}
	return senders.Wait()
}
