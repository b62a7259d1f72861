package watch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

const (
	// devicesPerQuery keeps a statement of the longest ids under maxQueryBytes.
	devicesPerQuery = 5000
	maxQueryBytes   = 16 << 20

	inScope = `(@device = '' OR device = @device) AND startsWith(device, @prefix) AND (@metric = '' OR metric = @metric)`
	inSpan  = `device IN @devices AND (@metric = '' OR metric = @metric) AND ts BETWEEN fromUnixTimestamp64Nano(@from) AND present`
	times   = `WITH fromUnixTimestamp64Nano(@present) AS present, fromUnixTimestamp64Nano(@start) AS start `
	past    = `ifNull(value < @low OR value > @high, false)`
	tagList = `arrayMap((name, text) -> concat(name, '=', text), mapKeys(tags), mapValues(tags))`

	// Each statement selects the fields of a finding.

	latestOfSilent = times + `
		SELECT device, emptyArrayString(), maxIf(ts, ts <= present) AS last, NULL::Nullable(Float64), true, toBool(max(ts) <= present)
		FROM %s.readings_latest WHERE ` + inScope + ` GROUP BY device HAVING last < start OR @device != ''`
	readingsOfSilent = times + `
		SELECT device, emptyArrayString(), max(ts) AS last, NULL::Nullable(Float64), toBool(last < start), true
		FROM %s.readings WHERE ` + inSpan + ` GROUP BY device`

	latestPastLimit = times + `
		SELECT device, ` + tagList + `, ts, value, true, toBool(ts <= start)
		FROM %s.readings_latest WHERE ` + inScope + ` AND (ts > present OR ` + past + `)`
	// Each value holds until the next. So a series is affected if it was past the limit at start, and has had no good value since.
	readingsPastLimit = times + `
		SELECT device, ` + tagList + `, max(ts), argMax(value, ts),
			toBool(maxIf(ts, ` + past + ` AND ts <= start) > maxIf(ts, NOT ` + past + `)), toBool(countIf(ts <= start OR NOT ` + past + `) > 0)
		FROM %s.readings WHERE ` + inSpan + ` AND value IS NOT NULL GROUP BY device, tags`
)

// finding is what a statement says of a device or a series.
type finding struct {
	Affected
	// affected counts only if certain is set. If not, it takes older readings to tell.
	affected, certain bool
}

func (f finding) key() string { return fmt.Sprintf("%q%q", f.Device, f.Tags) }

func (c check) silent(ctx context.Context) ([]Affected, error) {
	start := c.now.Add(-c.Silent)
	candidates, err := c.query(ctx, latestOfSilent, start)
	if err != nil {
		return nil, err
	}
	if c.Device != "" && len(candidates) == 0 {
		return []Affected{{Device: c.Device}}, nil // It has never sent anything.
	}
	candidates = slices.DeleteFunc(candidates, func(f finding) bool { return !f.Last.Before(start) })
	affected, onlyInFuture, err := c.lookBack(ctx, candidates, readingsOfSilent, start, c.now)
	return append(affected, onlyInFuture...), err
}

func (c check) pastLimit(ctx context.Context) ([]Affected, error) {
	start := c.present
	if c.For > 0 {
		start = c.now.Add(-c.For)
	}
	candidates, err := c.query(ctx, latestPastLimit, start)
	if err != nil {
		return nil, err
	}
	// A series that is still uncertain began after start.
	affected, _, err := c.lookBack(ctx, candidates, readingsPastLimit, start, start)
	return affected, err
}

// lookBack settles the uncertain candidates by their readings from ever longer before a time.
// Most devices send often, and so need only the first and cheapest look.
func (c check) lookBack(ctx context.Context, candidates []finding, statement string, start, before time.Time) (affected, uncertain []Affected, err error) {
	open := map[string]Affected{}
	for _, f := range candidates {
		if f.certain {
			affected = append(affected, f.Affected)
		} else {
			open[f.key()] = f.Affected
		}
	}
	for _, from := range []time.Time{before.Add(-2 * time.Minute), before.Add(-time.Hour), before.Add(-24 * time.Hour), time.Unix(0, 0)} {
		var devices []string
		for _, a := range open {
			devices = append(devices, a.Device)
		}
		slices.Sort(devices)
		for some := range slices.Chunk(slices.Compact(devices), devicesPerQuery) {
			findings, err := c.query(ctx, statement, start, clickhouse.Named("devices", some), clickhouse.Named("from", from.UnixNano()))
			if err != nil {
				return nil, nil, err
			}
			for _, f := range findings {
				if _, isOpen := open[f.key()]; isOpen && f.certain {
					if delete(open, f.key()); f.affected {
						affected = append(affected, f.Affected)
					}
				}
			}
		}
	}
	return affected, slices.Collect(maps.Values(open)), nil
}

func (c check) query(ctx context.Context, statement string, start time.Time, more ...any) (findings []finding, err error) {
	low, high := c.Limits()
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{
		"max_query_size": maxQueryBytes, "max_memory_usage": int64(c.Budget.Memory),
		// Whatever the user's profile says, a shard that is down must not pass for one with nothing to report.
		"skip_unavailable_shards": 0, "timeout_overflow_mode": "throw",
	}))
	rows, err := c.Conn.Query(ctx, fmt.Sprintf(statement, c.Database), append(more,
		clickhouse.Named("device", c.Device), clickhouse.Named("prefix", c.Prefix), clickhouse.Named("metric", c.Metric),
		clickhouse.Named("low", low), clickhouse.Named("high", high),
		clickhouse.Named("present", c.present.UnixNano()), clickhouse.Named("start", start.UnixNano()))...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var f finding
		if err := rows.Scan(&f.Device, &f.Tags, &f.Last, &f.Value, &f.affected, &f.certain); err != nil {
			return nil, err
		}
		if f.Last.Unix() == 0 { // The maximum of no rows.
			f.Last = time.Time{}
		}
		findings = append(findings, f)
	}
	return findings, rows.Err()
}
