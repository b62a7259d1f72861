package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/ClickHouse/clickhouse-go/v2/lib/proto"
)

// ErrTooOld means that a server is older than any that the schema and the statements are tested on.
var ErrTooOld = errors.New("saltline needs ClickHouse 24.8 or later")

var minimumVersion = proto.Version{Major: 24, Minor: 8}

// CheckVersion returns an error that wraps [ErrTooOld] if the server is not supported. Above the
// minimum, a setting that some servers lack is looked up in system tables.
func (s *Server) CheckVersion(ctx context.Context) error {
	version, err := versionOf(ctx, s.Conn)
	if err == nil && !proto.CheckMinVersion(minimumVersion, version) {
		err = fmt.Errorf("it is version %s, and %w", version, ErrTooOld)
	}
	return s.WrapError(err)
}

// IsOld reports whether a server is from before 25.5, the first that is known to lack two faults of 24.8: it drops
// rows from a large LIMIT when it reads in order, and it cannot move a filter past another to a table's index.
func IsOld(ctx context.Context, conn driver.Conn) (bool, error) {
	version, err := versionOf(ctx, conn)
	return !proto.CheckMinVersion(proto.Version{Major: 25, Minor: 5}, version), err
}

func versionOf(ctx context.Context, conn driver.Conn) (proto.Version, error) {
	var version string
	err := conn.QueryRow(ctx, "SELECT version()").Scan(&version)
	return proto.ParseVersion(version), err
}
