// Package sqltext runs one SQL statement and prints its result as text.
package sqltext

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"io"
	"reflect"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
)

// noTimeout stands in for the driver's 5 minutes: a statement takes as long as
// its user will wait.
const noTimeout = 365 * 24 * time.Hour

// Connect connects with saltline's database as the default one, unless the DSN
// names another or the database does not exist yet.
func Connect(ctx context.Context, cfg config.ClickHouse) (driver.Conn, error) {
	options, err := connect.ClickHouseOptions(cfg)
	if err != nil {
		return nil, err
	}
	options.ReadTimeout, options.DialTimeout = noTimeout, cmp.Or(options.DialTimeout, cluster.DialTimeout)
	if options.Auth.Database == "" {
		ours := *options
		ours.Auth.Database = cfg.Database
		conn, err := connect.OpenClickHouse(ctx, &ours)
		if refusal, ok := errors.AsType[*clickhouse.Exception](err); !ok || proto.Error(refusal.Code) != proto.ErrUnknownDatabase {
			return conn, err
		}
	}
	return connect.OpenClickHouse(ctx, options)
}

// Run runs a statement and prints any rows that it returns.
func Run(ctx context.Context, conn driver.Conn, statement string, format Format, w io.Writer) error {
	rows, err := conn.Query(ctx, statement)
	if err == io.EOF { //nolint:errorlint // bare, it means no result; wrapped, a lost connection
		return nil
	}
	if err != nil {
		return err
	}
	defer rows.Close()
	if len(rows.Columns()) == 0 {
		return rows.Close()
	}
	out := newPrinter(format, rows.Columns(), w)
	err = printRows(rows, out)
	return errors.Join(err, out.flush())
}

func printRows(rows driver.Rows, out printer) error {
	columns := rows.ColumnTypes()
	layouts := make([]string, len(columns))
	for i, column := range columns {
		layouts[i] = timeLayout(column.DatabaseTypeName())
	}
	targets, cells := make([]any, len(columns)), make([]cell, len(columns))
	emit := func(scan func(...any) error) error {
		// The driver leaves a target as it is for some nulls, so each row gets new ones.
		for i, column := range columns {
			targets[i] = reflect.New(cmp.Or(column.ScanType(), reflect.TypeFor[any]())).Interface()
		}
		if err := scan(targets...); err != nil {
			return err
		}
		for i, target := range targets {
			cells[i] = cellOf(reflect.ValueOf(target), layouts[i])
		}
		return out.row(cells)
	}
	for rows.Next() {
		if err := emit(rows.Scan); err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	if err := emit(rows.Totals); !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	return nil
}
