package query

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/clickhouse/schema"
)

// ClickHouse sums up each series and step, and figures.go works out what needs the neighbouring steps.
// Both sources of a summary have the same columns. Only raw readings can give the last four.
const (
	// fromRaw takes the step, the last four columns, the table, and the times that are wanted.
	fromRaw = `
		SELECT toString(device) AS id, toString(metric) AS name, %[1]s AS step, ` + tagMap + ` AS labels,
			count() AS part_count, count(value) AS part_numbers, min(value) AS part_min, max(value) AS part_max, sum(value) AS part_sum, %[2]s
		FROM %[3]s WHERE ` + ofSeries + ` AND (%[4]s) GROUP BY device, metric, step, tags`
	fromHours = `
		SELECT toString(device) AS id, toString(metric) AS name, %[1]s AS step, tags AS labels,
			count AS part_count, numbers AS part_numbers, min AS part_min, max AS part_max, sum AS part_sum, %[2]s
		FROM %[3]s WHERE ` + ofSeries + ` AND hour >= {hours_start:Int64} AND hour < {hours_end:Int64}`

	// Readings with equal times are taken in order of value.
	rawPoint   = `(toUnixTimestamp64Nano(ts), assumeNotNull(value)), isNotNull(value)`
	noEnds     = `(toInt64(0), toFloat64(0)) AS part_first, (toInt64(0), toFloat64(0)) AS part_last`
	rawEnds    = `minIf(` + rawPoint + `) AS part_first, maxIf(` + rawPoint + `) AS part_last`
	noSpans    = `, toFloat64(0) AS part_increase, toFloat64(0) AS part_integral`
	rawPoints  = `arraySort(groupArrayIf(` + rawPoint + `))`
	rawBetween = `, arraySum((now, change) -> if(change < 0, now, change), ` + rawPoints + `.2, arrayDifference(` + rawPoints + `.2)) AS part_increase,
		arraySum((held, span) -> held * (span / 1e9), arrayPopBack(` + rawPoints + `.2), arrayPopFront(arrayDifference(` + rawPoints + `.1))) AS part_integral`

	// selectSummaries takes the sources, the metric's place in a position, a condition on that position, and a limit.
	// A step has at most one part from raw readings, except at a range's ends, where the last four columns are not used.
	selectSummaries = `
		SELECT id, name, step, sipHash64(labels) AS series, labels, sum(part_count), sum(part_numbers),
			ifNull(min(part_min), 0), ifNull(max(part_max), 0), ifNull(sum(part_sum), 0),
			(minIf(part_first, part_numbers > 0) AS first).1, first.2, (maxIf(part_last, part_numbers > 0) AS last).1, last.2, sum(part_increase), sum(part_integral)
		FROM (%[1]s) GROUP BY id, name, step, labels HAVING %[3]s ORDER BY id, %[2]s step, series, name %[4]s`

	// selectNeighbourHours finds the hours of each series' nearest numbers outside the range, so that only those need be read.
	selectNeighbourHours = `
		SELECT groupUniqArrayArray([before, after]) FROM (
			SELECT toInt64(maxIf(hour, hour < {first_hour:Int64})) AS before, toInt64(minIf(hour, hour > {last_hour:Int64})) AS after
			FROM %s WHERE ` + ofSeries + ` AND numbers > 0 GROUP BY device, metric, tags)`
)

// usesNeighbours reports whether a step's figures can depend on readings outside it.
func (p plan) usesNeighbours() bool {
	return p.Fill != "" || slices.ContainsFunc(p.aggregates, aggregate.spansSteps)
}

// hourly returns the part of the range that the hourly figures answer for. If there is none, both are the range's end.
func (p plan) hourly() (start, end int64) {
	start, end = ceilTo(p.Start, hour), floorTo(p.End, hour)
	// No reading is a year ahead, and a zone's offsets go on for ever.
	if p.Step == "" || start >= end || slices.ContainsFunc(p.aggregates, aggregate.needsRaw) || !p.grid.holdsWholeHours(start, min(end, p.Now+366*day)) {
		return p.End, p.End
	}
	return start, end
}

func (l *lookup) summariesSQL() string {
	var sources []string
	start, end := l.hourly()
	if start < end {
		sources = append(sources, fmt.Sprintf(fromHours, l.grid.indexSQL("toDateTime64(hour, 0, 'UTC')"), noEnds+noSpans, l.route.Table(schema.Hourly)))
	}
	step, ends, spans := l.grid.indexSQL("ts"), noEnds, noSpans
	var times []string
	for _, span := range l.rawSpans() {
		times = append(times, fmt.Sprintf("ts >= fromUnixTimestamp64Nano(toInt64(%d)) AND ts < fromUnixTimestamp64Nano(toInt64(%d))", span[0], span[1]))
	}
	if l.usesNeighbours() {
		const before, after = "ts < fromUnixTimestamp64Nano({start:Int64})", "ts >= fromUnixTimestamp64Nano({end:Int64})"
		step = fmt.Sprintf("multiIf(%s, toInt64(%d), %s, toInt64(%d), %s)", before, stepBefore, after, stepAfter, step)
		times = append(times, "toStartOfHour(ts) IN {hours:Array(UInt32)} AND isNotNull(value) AND ("+before+" OR "+after+")")
	}
	if l.usesNeighbours() || slices.ContainsFunc(l.aggregates, aggregate.needsRaw) {
		ends = rawEnds
	}
	if slices.ContainsFunc(l.aggregates, aggregate.spansSteps) {
		spans = rawBetween
	}
	if len(times) > 0 || len(sources) == 0 {
		sources = append(sources, fmt.Sprintf(fromRaw, step, ends+spans, l.route.Table(schema.Stored), cmp.Or(strings.Join(times, " OR "), "false")))
	}
	metric, order := "name", "name,"
	if l.Wide {
		metric, order = "''", ""
	}
	// With neighbours, a page needs its series from their start.
	from, rows := "(id, "+metric+") >= ({after_device:String}, {after_metric:String})", ""
	if !l.usesNeighbours() {
		from = "(id, " + metric + ", step, series, toUInt64(0)) >= " + cursorTuple
		rows = fmt.Sprintf("LIMIT %d", (l.Limit+2)*max(1, len(l.WideMetrics)))
	}
	return fmt.Sprintf(selectSummaries, strings.Join(sources, " UNION ALL "), order, from, rows)
}

// rawSpans returns the parts of the range that raw readings must answer for.
func (p plan) rawSpans() [][2]int64 {
	start, end := p.hourly()
	return slices.DeleteFunc([][2]int64{{p.Start, start}, {end, p.End}}, func(span [2]int64) bool { return span[0] >= span[1] })
}

func (l *lookup) readSteps(ctx context.Context, out *pager) error {
	start, end := l.hourly()
	parameters := []any{clickhouse.Named("hours_start", start/second), clickhouse.Named("hours_end", end/second)}
	if l.usesNeighbours() {
		hours, err := l.neighbourHours(ctx)
		if err != nil {
			return err
		}
		parameters = append(parameters, clickhouse.Named("hours", hours))
	}
	out.page.Columns = l.stepColumns()
	group := stepGroup{plan: &l.plan, out: out, members: map[seriesKey]*series{}}
	err := l.each(ctx, l.summariesSQL(), parameters, func(rows driver.Rows) (bool, error) {
		var (
			at   position
			tags map[string]string
			s    summary
		)
		err := rows.Scan(&at.Device, &at.Metric, &s.step, &at.Series, &tags, &s.count, &s.numbers, &s.min, &s.max, &s.sum,
			&s.first.at, &s.first.value, &s.last.at, &s.last.value, &s.increase, &s.integral)
		if err == nil {
			err = group.add(at, tags, s)
		}
		return !out.isFull(), err
	})
	if err == nil {
		group.flush()
	}
	return err
}

// neighbourHours returns Unix seconds.
func (l *lookup) neighbourHours(ctx context.Context) (hours []int64, err error) {
	first, last := floorTo(l.Start, hour)/second, floorTo(l.End, hour)/second
	bounds := []any{clickhouse.Named("first_hour", first), clickhouse.Named("last_hour", last)}
	err = l.each(ctx, fmt.Sprintf(selectNeighbourHours, l.route.Table(schema.Hourly)), bounds, func(rows driver.Rows) (bool, error) {
		return true, rows.Scan(&hours)
	})
	for _, edge := range []int64{first, last} {
		hours = append(hours, min(max(edge, 0), math.MaxUint32))
	}
	return hours, err
}

func (p plan) stepColumns() []Column {
	metrics, columns := []string{""}, []Column{deviceColumn, metricColumn, timeColumn}
	if p.Wide {
		metrics, columns = p.WideMetrics, []Column{deviceColumn, timeColumn}
	}
	for _, metric := range metrics {
		for _, a := range p.aggregates {
			column := Column{string(a), numberType}
			if a == aggCount {
				column.kind = countType
			}
			if p.Wide && len(p.aggregates) > 1 {
				column.Name = metric + "_" + string(a)
			} else if p.Wide {
				column.Name = metric
			}
			columns = append(columns, column)
		}
	}
	return withUniqueNames(append(columns, tagsColumn))
}

type seriesKey struct {
	metric string
	hash   uint64
}

// stepGroup gathers the summaries that some rows depend on, and then makes those rows. That is one
// metric of a device, or all if the rows are wide; and one step, or all if they use their neighbours.
type stepGroup struct {
	*plan
	out     *pager
	key     position
	members map[seriesKey]*series
	size    int
}

func (g *stepGroup) add(at position, tags map[string]string, s summary) error {
	key := position{Device: at.Device}
	if !g.Wide {
		key.Metric = at.Metric
	}
	if !g.usesNeighbours() {
		key.Time = s.step
	}
	if key != g.key {
		g.flush()
		g.key = key
	}
	if g.size++; g.size > maxSteps {
		return fmt.Errorf("%w: device %q has over %d steps; ask for one metric, a shorter time or a longer step", ErrTooCostly, at.Device, maxSteps)
	}
	id := seriesKey{at.Metric, at.Series}
	if g.members[id] == nil {
		g.members[id] = &series{plan: g.plan, metric: at.Metric, hash: at.Series, tags: tags}
	}
	g.members[id].add(s)
	return nil
}

func (g *stepGroup) flush() {
	members := make([]*series, 0, len(g.members))
	for _, s := range g.members {
		members = append(members, s)
	}
	slices.SortFunc(members, func(a, b *series) int { return cmp.Compare(a.hash, b.hash) })
	step := int64(stepBefore + 1)
	if g.key.Device == g.After.Device && g.key.Metric == g.After.Metric {
		step = max(step, g.After.Time)
	}
	for ; !g.out.isFull(); step++ {
		var present []*series
		if step, present = nextStep(members, step); step == stepAfter {
			break
		}
		// The series that have the same tags share a row.
		for len(present) > 0 && !g.out.isFull() {
			n := 1
			for n < len(present) && present[n].hash == present[0].hash {
				n++
			}
			g.out.add(position{Device: g.key.Device, Metric: g.key.Metric, Time: step, Series: present[0].hash}, g.row(step, present[:n]))
			present = present[n:]
		}
	}
	clear(g.members)
	g.size = 0
}

// nextStep returns the first step from this one on in which any series has a row, and those that do.
func nextStep(members []*series, from int64) (step int64, present []*series) {
	step = stepAfter
	for _, s := range members {
		if next := s.nextRow(from); next < step {
			step, present = next, append(present[:0], s)
		} else if next == step {
			present = append(present, s)
		}
	}
	return step, present
}

func (g *stepGroup) row(step int64, members []*series) Row {
	row := newRecord(g.out.page.Columns, g.key.Device, members[0].tags)
	firstFigure := 2
	if !g.Wide {
		row.values[1], firstFigure = textCell(g.key.Metric), 3
	}
	row.values[firstFigure-1] = cell{time: time.Unix(0, g.grid.start(step)).In(g.zone)}
	for _, s := range members {
		place, hasColumn := slices.BinarySearch(g.WideMetrics, s.metric)
		if g.Wide && !hasColumn {
			continue
		}
		for i, figure := range s.figures(step) {
			row.values[firstFigure+place*len(g.aggregates)+i] = numberCell(&figure)
		}
	}
	return row
}
