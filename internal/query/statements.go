package query

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// A statement selects rows in order of position, from the cursor's on. What users write is only
// ever a parameter. A filter that is not wanted is a constant condition, which ClickHouse drops.

const (
	ofDevices = `({fleet:Bool} OR device IN {devices:Array(String)}) AND ({prefix:String} = '' OR startsWith(device, {prefix:String}))`
	ofSeries  = ofDevices + ` AND ({all_metrics:Bool} OR metric IN {metrics:Array(String)})`
	inRange   = `ts >= fromUnixTimestamp64Nano({start:Int64}) AND ts < fromUnixTimestamp64Nano({end:Int64})`
	// inHours lets through the hours that the range touches.
	inHours     = `hour > intDiv({start:Int64}, 1000000000) - 3600 AND hour <= intDiv({end:Int64} - 1, 1000000000)`
	cursorTuple = `({after_device:String}, {after_metric:String}, {after_time:Int64}, {after_series:UInt64}, {after_content:UInt64})`
	tagMap      = `JSONExtract(tags, 'Map(String, String)')`
	limit       = ` LIMIT {rows:UInt64}`

	selectFirstSeries = `SELECT device, metric FROM %s WHERE ` + ofSeries + ` AND ` + inHours + ` ORDER BY device, metric LIMIT 1`

	// selectValues takes the table, which series are wanted, and their order.
	selectValues = `
		SELECT toUnixTimestamp64Nano(ts) AS at, sipHash64(tags) AS series, sipHash64(isNull(value), ifNull(value, 0), text) AS content,
			device, metric, ts, value, text, ` + tagMap + `
		FROM %s WHERE ` + inRange + ` AND (device, metric, at, series, content) >= ` + cursorTuple + ` AND %s
		ORDER BY %s ts, series, content` + limit
	ofOneSeries   = `device = {one_device:String} AND metric = {one_metric:String} AND ts >= fromUnixTimestamp64Nano({one_start:Int64})`
	ofLaterSeries = ofSeries + ` AND (device, metric) > ({one_device:String}, {one_metric:String})`

	selectLatest = `
		SELECT toInt64(0) AS at, sipHash64(tags) AS series, toUInt64(0) AS content, device, metric, ts, value, text, tags
		FROM %s WHERE ` + ofSeries + ` AND (device, metric, at, series, content) >= ` + cursorTuple + `
		ORDER BY device, metric, series` + limit

	selectWide = `
		SELECT sipHash64(tags) AS series, sipHash64(toString(values), toString(texts)) AS content, device, ts, values, texts, tags
		FROM %s WHERE ` + ofDevices + ` AND ` + inRange + ` AND hasAny(arrayConcat(mapKeys(values), mapKeys(texts)), {metrics:Array(String)})
			AND (device > {after_device:String} OR ts >= fromUnixTimestamp64Nano({after_time:Int64}))
			AND (device, '', toUnixTimestamp64Nano(ts), series, content) >= ` + cursorTuple + `
		ORDER BY device, ts, series, content` + limit
	// The metrics of a wide result, and whether each needs a column of text.
	selectWideMetrics     = `SELECT metric, toBool(max(isNull(value) OR text != '')) FROM %s WHERE ` + ofSeries + ` AND ` + inRange + ` GROUP BY metric ORDER BY metric`
	selectWideStepMetrics = `SELECT metric, false FROM %s WHERE ` + ofSeries + ` AND numbers > 0 AND ({any_time:Bool} OR ` + inHours + `) GROUP BY metric ORDER BY metric`

	selectMetrics = `SELECT metric FROM %s WHERE ` + ofDevices + ` AND metric >= {after_metric:String} GROUP BY metric ORDER BY metric` + limit

	// selectDevices takes the hourly view, the view of imported devices, and a search in each.
	selectDevices = `
		WITH ids AS (
			SELECT device FROM (
				SELECT toString(device) AS device FROM (
					SELECT DISTINCT device FROM %[1]s WHERE ` + ofDevices + ` AND device >= {after_device:String} AND %[3]s ORDER BY device` + limit + `)
				UNION DISTINCT
				SELECT device FROM %[2]s WHERE ` + ofDevices + ` AND device >= {after_device:String} AND %[4]s
			) ORDER BY device` + limit + `)
		SELECT device, name, site, attributes FROM %[2]s AS known RIGHT JOIN ids USING (device) ORDER BY device`
)

// hasEveryWord is the condition that a text holds each word of the search, whatever the case and accents.
func hasEveryWord(text string) string {
	// Unicode does not split the stroke off ø, ł and đ. ASCII, as most ids are, takes the quick way.
	const fold = `if(length(%[1]s) = lengthUTF8(%[1]s), lower(%[1]s),
		translateUTF8(replaceRegexpAll(normalizeUTF8NFD(lowerUTF8(toValidUTF8(%[1]s))), '\\pM', ''), 'øłđı', 'oldi'))`
	return fmt.Sprintf("NOT has(multiSearchAllPositions(%s, splitByWhitespace(%s)), 0)", fmt.Sprintf(fold, text), fmt.Sprintf(fold, "{search:String}"))
}

// parameters returns those that any statement may use.
func (l *lookup) parameters() []any {
	metrics := l.WideMetrics
	if metrics == nil && l.Metric != "" {
		metrics = []string{l.Metric}
	}
	return []any{
		clickhouse.Named("fleet", l.devices == nil), clickhouse.Named("devices", append([]string{}, l.devices...)), clickhouse.Named("prefix", l.Within.Prefix),
		clickhouse.Named("all_metrics", metrics == nil), clickhouse.Named("metrics", append([]string{}, metrics...)), clickhouse.Named("search", l.Search),
		clickhouse.Named("start", l.Start), clickhouse.Named("end", l.End), clickhouse.Named("zone", l.zone.String()),
		clickhouse.Named("after_device", l.After.Device), clickhouse.Named("after_metric", l.After.Metric), clickhouse.Named("after_time", l.After.Time),
		clickhouse.Named("after_series", l.After.Series), clickhouse.Named("after_content", l.After.Content),
		// Those given already come again, and one row more tells whether there is a next page.
		clickhouse.Named("rows", uint64(l.Seen)+uint64(l.Limit)+1),
	}
}

// readValues first reads the series that the page starts in, which comes in the table's own order and so is
// read no further than needed. Later series have to be sorted out of the whole range, but only once for each.
func (l *lookup) readValues(ctx context.Context, out *pager) error {
	out.page.Columns = valueColumns
	one, alone := l.After, len(l.devices) == 1 && l.Metric != ""
	if l.Cursor == "" {
		one = position{Time: l.Start}
		if alone {
			one.Device, one.Metric = l.devices[0], l.Metric
		} else if err := l.scan(ctx, fmt.Sprintf(selectFirstSeries, l.route.Table(schema.Hourly)), nil, &one.Device, &one.Metric); err != nil {
			return err
		}
	}
	parameters := []any{clickhouse.Named("one_device", one.Device), clickhouse.Named("one_metric", one.Metric), clickhouse.Named("one_start", one.Time)}
	// A cursor is the caller's to change, so its device is checked like any other.
	if slices.Contains(l.devices, one.Device) {
		if err := l.addValues(ctx, out, fmt.Sprintf(selectValues, l.route.Table(schema.Stored), ofOneSeries, "device,"), parameters); err != nil {
			return err
		}
	}
	if alone || out.isFull() {
		return nil
	}
	return l.addValues(ctx, out, fmt.Sprintf(selectValues, l.route.Table(schema.Stored), ofLaterSeries, "device, metric,"), parameters)
}

func (l *lookup) readLatest(ctx context.Context, out *pager) error {
	out.page.Columns = valueColumns
	return l.addValues(ctx, out, fmt.Sprintf(selectLatest, l.route.Table(schema.Latest)), nil)
}

func (l *lookup) addValues(ctx context.Context, out *pager, statement string, parameters []any) error {
	return l.each(ctx, statement, parameters, func(rows driver.Rows) (bool, error) {
		var (
			at position
			v  Value
		)
		err := rows.Scan(&at.Time, &at.Series, &at.Content, &v.Device, &v.Metric, &v.Time, &v.Value, &v.Text, &v.Tags)
		at.Device, at.Metric, v.Time = v.Device, v.Metric, v.Time.In(l.zone)
		return out.add(at, &v), err
	})
}

// findWideMetrics fixes the columns of a wide result, on its first page.
func (l *lookup) findWideMetrics(ctx context.Context) error {
	statement := fmt.Sprintf(selectWideMetrics, l.route.Table(schema.Stored))
	if l.Step != "" {
		statement = fmt.Sprintf(selectWideStepMetrics, l.route.Table(schema.Hourly))
	}
	metrics := []string{} // Nil would select every metric.
	err := l.each(ctx, statement, []any{clickhouse.Named("any_time", l.usesNeighbours())}, func(rows driver.Rows) (bool, error) {
		var (
			metric string
			isText bool
		)
		err := rows.Scan(&metric, &isText)
		if metrics = append(metrics, metric); isText {
			l.WideTexts = append(l.WideTexts, metric)
		}
		return len(metrics) <= maxWideMetrics, err
	})
	if l.WideMetrics = metrics; len(metrics) > maxWideMetrics {
		return fmt.Errorf("%w: a wide result can have %d metrics, and these devices have more; ask for fewer devices, or leave out wide", ErrTooCostly, maxWideMetrics)
	}
	return err
}

func (l *lookup) readWide(ctx context.Context, out *pager) error {
	columns := []Column{deviceColumn, timeColumn}
	for _, metric := range l.WideMetrics {
		column := Column{metric, numberType}
		if slices.Contains(l.WideTexts, metric) {
			column.kind = optionalTextType
		}
		columns = append(columns, column)
	}
	out.page.Columns = withUniqueNames(append(columns, tagsColumn))
	return l.each(ctx, fmt.Sprintf(selectWide, l.route.Table(schema.Wide)), nil, func(rows driver.Rows) (bool, error) {
		var (
			at          position
			ts          time.Time
			values      map[string]*float64
			texts, tags map[string]string
		)
		err := rows.Scan(&at.Series, &at.Content, &at.Device, &ts, &values, &texts, &tags)
		row := newRecord(out.page.Columns, at.Device, tags)
		at.Time, row.values[1] = ts.UnixNano(), cell{time: ts.In(l.zone)}
		for i, metric := range l.WideMetrics {
			c := numberCell(values[metric])
			if text, has := texts[metric]; row.columns[2+i].kind == optionalTextType && (has || c.present) {
				if !has {
					text = c.format(numberType)
				}
				c = textCell(text)
			}
			row.values[2+i] = c
		}
		return out.add(at, row), err
	})
}

func (l *lookup) readMetrics(ctx context.Context, out *pager) error {
	out.page.Columns = []Column{metricColumn}
	return l.each(ctx, fmt.Sprintf(selectMetrics, l.route.Table(schema.Hourly)), nil, func(rows driver.Rows) (bool, error) {
		var m Metric
		err := rows.Scan(&m.Metric)
		return out.add(position{Metric: m.Metric}, &m), err
	})
}

func (l *lookup) readDevices(ctx context.Context, out *pager) error {
	out.page.Columns = deviceColumns
	statement := fmt.Sprintf(selectDevices, l.route.Table(schema.Hourly), l.database+".devices", hasEveryWord("device"), hasEveryWord("concat(device, ' ', name, ' ', site)"))
	return l.each(ctx, statement, nil, func(rows driver.Rows) (bool, error) {
		var d Device
		err := rows.Scan(&d.Device, &d.Name, &d.Site, &d.Attributes)
		return out.add(position{Device: d.Device}, &d), err
	})
}
