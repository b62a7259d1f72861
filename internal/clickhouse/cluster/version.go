package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/ClickHouse/clickhouse-go/v2/lib/proto"
)

// ErrTooOld means that a server is older than any that the schema and the statements are tested on.
var ErrTooOld = errors.New("saltline needs ClickHouse 24.8 or later")

var minimumVersion = proto.Version{Major: 24, Minor: 8}

// CheckVersion returns an error that wraps [ErrTooOld] if the server is not supported. Above the
// minimum nothing goes by the version: a setting that some servers lack is looked up in system tables.
func (s *Server) CheckVersion(ctx context.Context) error {
	var version string
	if err := s.Conn.QueryRow(ctx, "SELECT version()").Scan(&version); err != nil {
		return s.WrapError(err)
	}
	if !proto.CheckMinVersion(minimumVersion, proto.ParseVersion(version)) {
		return s.WrapError(fmt.Errorf("it is version %s, and %w", version, ErrTooOld))
	}
	return nil
}
