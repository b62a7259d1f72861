package query

import (
	"context"
	"fmt"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/clickhouse/schema"
)

const (
	// selectShortestRetention gives 0 if nothing was ever set to expire.
	selectShortestRetention = `SELECT toInt64(min(seconds)) FROM %s.retentions WHERE seconds > 0`
	countInHours            = `SELECT sum(count) FROM %s WHERE ` + ofSeries + ` AND hour >= {from:Int64} AND hour < {to:Int64}`
	countInReadings         = `SELECT count() FROM %s WHERE ` + ofSeries + `
		AND ts >= fromUnixTimestamp64Nano({from:Int64} * 1000000000) AND ts < fromUnixTimestamp64Nano({to:Int64} * 1000000000)`

	expiredReadings = "Raw readings in this time have expired, and the answer lacks them. Their hourly figures remain: " +
		"ask for count, min, max, avg or sum in steps of whole hours, in a time zone that is whole hours from UTC."
	catchingUp  = "A shard is catching up after an outage or a backfill, and the answer may have gaps until it is done. 'saltline status' shows what is owed."
	expiredEdge = "The range starts or ends inside an hour whose raw readings have expired, and the answer lacks that part of an hour. " +
		"Give from and to as whole hours of UTC to have every reading counted."
)

// expiryNotice says so if the answer needs raw readings that have expired: those that the hourly figures count, and that are not there.
func (l *lookup) expiryNotice(ctx context.Context) (string, error) {
	spans := l.rawSpans()
	if len(spans) == 0 {
		return "", nil
	}
	var retention int64
	if err := l.route.Conn.QueryRow(ctx, fmt.Sprintf(selectShortestRetention, l.database)).Scan(&retention); err != nil || retention == 0 {
		return "", err
	}
	for _, span := range spans {
		from, to := floorTo(span[0], hour)/second, min(ceilTo(span[1], hour), floorTo(l.Now-retention*second, hour))/second
		if from >= to {
			continue
		}
		// In this order, a reading that arrives between the two counts cannot look like a lost one.
		var counted, stored uint64
		bounds := []any{clickhouse.Named("from", from), clickhouse.Named("to", to)}
		if err := l.scan(ctx, fmt.Sprintf(countInHours, l.route.Table(schema.Hourly)), bounds, &counted); err != nil {
			return "", err
		}
		if err := l.scan(ctx, fmt.Sprintf(countInReadings, l.route.Table(schema.Stored)), bounds, &stored); err != nil {
			return "", err
		}
		if start, end := l.hourly(); stored < counted && start < end {
			return expiredEdge, nil
		} else if stored < counted {
			return expiredReadings, nil
		}
	}
	return "", nil
}

// CatchUpNotice says so if the view [schema.CatchingUp], under the given name, lists a shard.
func CatchUpNotice(ctx context.Context, conn driver.Conn, view string) (string, error) {
	var shards uint64
	if err := conn.QueryRow(ctx, "SELECT count() FROM "+view).Scan(&shards); err != nil || shards == 0 {
		return "", err
	}
	return catchingUp, nil
}
