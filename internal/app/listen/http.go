package listen

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
)

// refusedHeadBytes is how much of a refused request is read.
const refusedHeadBytes = 16 << 10

// RefuseHTTP returns a Refuse that answers 503, with the JSON of what body makes of the reason.
func RefuseHTTP[Body any](body func(reason string) Body) func(net.Conn, string) {
	return func(conn net.Conn, reason string) {
		// Clients drop an answer that comes before their request.
		if _, err := http.ReadRequest(bufio.NewReader(io.LimitReader(conn, refusedHeadBytes))); err != nil {
			return
		}
		encoded, err := json.Marshal(body(reason))
		if err != nil {
			return
		}
		_ = (&http.Response{
			StatusCode: http.StatusServiceUnavailable, ProtoMajor: 1, ProtoMinor: 1, Close: true,
			Header: http.Header{"Retry-After": {"1"}, "Content-Type": {"application/json"}},
			Body:   io.NopCloser(bytes.NewReader(encoded)), ContentLength: int64(len(encoded)),
		}).Write(conn)
	}
}
