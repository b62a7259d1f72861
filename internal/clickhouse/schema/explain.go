package schema

import (
	"errors"
	"fmt"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
)

// Explain adds what to do to the error of a statement on saltline's tables.
func Explain(database string, err error) error {
	refusal, refused := errors.AsType[*clickhouse.Exception](err)
	switch {
	case err == nil || errors.Is(err, cluster.ErrFrozen):
		return err
	case !refused:
		return fmt.Errorf("ClickHouse does not answer (start 'saltline up', or check clickhouse.dsn): %w", err)
	case proto.Error(refusal.Code) == proto.ErrUnknownDatabase || proto.Error(refusal.Code) == proto.ErrUnknownTable:
		return fmt.Errorf("database %s lacks saltline's tables: check clickhouse.database, or create them with 'ingest migrate'", database)
	}
	return fmt.Errorf("ClickHouse: %w", err)
}
