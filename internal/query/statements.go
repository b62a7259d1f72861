package query

import (
	"fmt"
	"math"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// Each statement selects a row's position and then its columns, from the cursor's
// position on and in that order. What users write is only ever a parameter. A
// filter that is not wanted is a constant condition, which ClickHouse drops.

const (
	ofMetric = `device = {device:String} AND ({metric:String} = '' OR metric = {metric:String})`
	// inRange also lets the sort key skip the pages before.
	inRange = `ts >= fromUnixTimestamp64Nano({start:Int64}) AND ts < fromUnixTimestamp64Nano({end:Int64})
		AND (metric > {name:String} OR metric = {name:String} AND ts >= fromUnixTimestamp64Nano({time:Int64}))`
	cursorTuple = `({name:String}, {time:Int64}, {series:UInt64}, {content:UInt64})`
	tagMap      = `JSONExtract(tags, 'Map(String, String)')`
	limit       = ` LIMIT {rows:UInt64}`

	selectValues = `
		SELECT metric, toUnixTimestamp64Nano(ts) AS at, sipHash64(tags) AS series, sipHash64(isNull(value), ifNull(value, 0), text) AS content,
			device, metric, ts, value, text, ` + tagMap + `
		FROM %s WHERE ` + ofMetric + ` AND ` + inRange + ` AND (metric, at, series, content) >= ` + cursorTuple + `
		ORDER BY device, metric, ts, series, content` + limit

	// stepsOf takes the time in nanoseconds, the count, min, max and mean, the tags as a map, the table, and its filter.
	stepsOf = `
		SELECT metric, %[1]s - positiveModulo(%[1]s, {step:Int64}) AS at, sipHash64(tags) AS series, toUInt64(0) AS content,
			device, metric, fromUnixTimestamp64Nano(at, 'UTC'), %[2]s, if(isFinite(%[3]s AS mean), mean, NULL), %[4]s
		FROM %[5]s WHERE ` + ofMetric + ` AND %[6]s
		GROUP BY device, metric, at, tags HAVING (metric, at, series, content) >= ` + cursorTuple + `
		ORDER BY metric, at, series` + limit

	// The view readings_latest reads all of a device's rows, which a hot device has too many of. The rollup tells which few to read.
	// A reading from the future counts only in a series that has no other. If one ends the present hour, that hour's rows are read.
	selectLatest = `
		WITH fromUnixTimestamp64Nano({present:Int64}, 'UTC') AS present
		SELECT metric, toInt64(0) AS at, sipHash64(tags) AS series, toUInt64(0) AS content,
			device, metric, (argMax((ts, value, text), (ts <= present, ts)) AS latest).1, latest.2, latest.3, ` + tagMap + `
		FROM %[1]s WHERE device = {device:String} AND (metric, ts) GLOBAL IN (
			SELECT metric, max(last_ts) FROM %[2]s WHERE ` + ofMetric + ` AND metric >= {name:String} GROUP BY metric, tags, last_ts <= present
			UNION ALL
			SELECT metric, max(ts) FROM %[1]s WHERE device = {device:String} AND ts BETWEEN toStartOfHour(present) AND present AND metric GLOBAL IN (
				SELECT metric FROM %[2]s WHERE ` + ofMetric + ` AND hour = toStartOfHour(present) AND last_ts > present)
			GROUP BY metric, tags)
		GROUP BY device, metric, tags HAVING (metric, at, series, content) >= ` + cursorTuple + `
		ORDER BY metric, series` + limit

	byNameAlone = `toInt64(0) AS at, toUInt64(0) AS series, toUInt64(0) AS content`

	selectMetrics = `
		SELECT metric, ` + byNameAlone + `, metric
		FROM %s WHERE ({device:String} = '' OR device = {device:String}) AND metric >= {name:String}
		GROUP BY metric ORDER BY metric` + limit

	// A device's name and site are searched too, so those that were imported are found in their own table.
	selectDevices = `
		WITH ` + fold + ` AS fold, splitByWhitespace(fold({search:String})) AS words, ids AS (
			SELECT device FROM (
				SELECT DISTINCT toString(device) AS device FROM (
					SELECT DISTINCT device FROM %[1]s
					WHERE ` + ofDevices + ` AND NOT has(multiSearchAllPositions(fold(device), words), 0) ORDER BY device` + limit + `)
				UNION DISTINCT
				SELECT device FROM %[2]s
				WHERE ` + ofDevices + ` AND NOT has(multiSearchAllPositions(fold(concat(device, ' ', name, ' ', site)), words), 0)
			) ORDER BY device` + limit + `)
		SELECT device, ` + byNameAlone + `, device, name, site, attributes
		FROM %[2]s AS known RIGHT JOIN ids USING (device) ORDER BY device`
	ofDevices = `device >= {name:String} AND ({device:String} = '' OR device = {device:String})`
	// fold drops case and accents. Unicode does not split the stroke off ø, ł and đ. ASCII, as most ids are, takes the quick way.
	fold = `(s -> if(length(s) = lengthUTF8(s), lower(s),
		translateUTF8(replaceRegexpAll(normalizeUTF8NFD(lowerUTF8(toValidUTF8(s))), '\\pM', ''), 'øłđı', 'oldi')))`
)

// statement is how to get and read the rows of a plan.
type statement struct {
	sql     string
	columns []string
	newRow  func() Row
}

func (p plan) statement(route schema.Route, database string) statement {
	stored := route.Table(schema.Stored)
	values := statement{columns: []string{"device", "metric", "ts", "value", "text", "tags"}, newRow: func() Row { return new(Value) }}
	steps := statement{columns: []string{"device", "metric", "ts", "count", "min", "max", "avg", "tags"}, newRow: func() Row { return new(Step) }}
	switch {
	case p.Kind == Devices:
		sql := fmt.Sprintf(selectDevices, stored, database+".devices")
		return statement{sql, []string{"device", "name", "site", "attributes"}, func() Row { return new(Device) }}
	case p.Kind == Metrics:
		return statement{fmt.Sprintf(selectMetrics, stored), []string{"metric"}, func() Row { return new(Metric) }}
	case p.Kind == Latest:
		values.sql = fmt.Sprintf(selectLatest, stored, route.Table(schema.Hourly))
		return values
	case p.step == 0:
		values.sql = fmt.Sprintf(selectValues, stored)
		return values
	case p.inWholeHours():
		const hour = "toInt64(hour) * 1000000000"
		steps.sql = fmt.Sprintf(stepsOf, hour, "sum(count), min(min), max(max)", "sum(sum) / sum(numbers)", "tags",
			route.Table(schema.Hourly), hour+" >= {start:Int64} AND "+hour+" < {end:Int64} AND metric >= {name:String}")
	default:
		steps.sql = fmt.Sprintf(stepsOf, "toUnixTimestamp64Nano(ts)", "count(), min(value), max(value)", "avg(value)", tagMap, stored, inRange)
	}
	return steps
}

// inWholeHours reports whether the hourly rollup gives the same steps as the rows would.
func (p plan) inWholeHours() bool {
	const hour = int64(time.Hour)
	return p.step%time.Hour == 0 && p.Start >= 0 && p.Start%hour == 0 && (p.End%hour == 0 || p.End == math.MaxInt64)
}

func (p plan) parameters() []any {
	return []any{
		clickhouse.Named("device", p.Device), clickhouse.Named("metric", p.Metric), clickhouse.Named("search", p.Search),
		clickhouse.Named("start", p.Start), clickhouse.Named("end", p.End), clickhouse.Named("step", int64(p.step)),
		clickhouse.Named("present", time.Now().Add(ClockSkew).UnixNano()),
		clickhouse.Named("name", p.after.Name), clickhouse.Named("time", p.after.Time),
		clickhouse.Named("series", p.after.Series), clickhouse.Named("content", p.after.Content),
		// Those given already come again, and one row more tells whether there is a next page.
		clickhouse.Named("rows", p.seen+uint64(p.Limit)+1),
	}
}
