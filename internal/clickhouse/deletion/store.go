package deletion

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/reading"
)

const columns = "id, stage, at, who, why, device, metric, start, end, topic, topic_id, offsets"

// Load returns the [Latest] of the deletions that a server holds.
func Load(ctx context.Context, database string, server *cluster.Server) (deletions []Deletion, err error) {
	rows, err := server.Conn.Query(ctx, fmt.Sprintf("SELECT %s FROM %s.%s", strings.Replace(columns, "stage", "toInt8(stage)", 1), database, schema.DeletionsTable))
	if err != nil {
		return nil, server.WrapError(err)
	}
	defer rows.Close()
	for rows.Next() {
		var d Deletion
		if err := rows.Scan(&d.ID, (*int8)(&d.Stage), &d.At, &d.Who, &d.Why, &d.Device, &d.Metric, &d.Start, &d.End, &d.Topic, &d.TopicID, &d.Offsets); err != nil {
			return nil, server.WrapError(err)
		}
		deletions = append(deletions, d)
	}
	return Latest(deletions), server.WrapError(rows.Err())
}

// Save records the deletion's stage on a shard.
func (d Deletion) Save(ctx context.Context, database string, shard *cluster.Shard) error {
	return shard.Write(ctx, fmt.Sprintf("INSERT INTO %s.%s (%s) SELECT '%s', %d, fromUnixTimestamp64Milli(%d), %s, %s, %s, %s, %d, %d, %s, '%s', %s",
		database, schema.DeletionsTable, columns, d.ID, d.Stage, d.At.UnixMilli(), literal(d.Who), literal(d.Why), literal(d.Device), literal(d.Metric),
		d.Start, d.End, literal(d.Topic), d.TopicID, d.offsetsSQL()))
}

// literal keeps a user's text clear of any quoting. A mutation cannot take parameters.
func literal(text string) string { return "unhex('" + hex.EncodeToString([]byte(text)) + "')" }

func (d Deletion) offsetsSQL() string { return strings.ReplaceAll(fmt.Sprint(d.Offsets), " ", ", ") }

func (d Deletion) ofReadings() string {
	return fmt.Sprintf("device = %s AND ts >= fromUnixTimestamp64Nano(toInt64(%d)) AND ts < fromUnixTimestamp64Nano(toInt64(%d))", literal(d.Device), d.Start, d.End)
}

// ofHours takes in each hour that the deletion touches, as an archived one cannot be taken apart.
func (d Deletion) ofHours() string {
	return fmt.Sprintf("device = %s AND toInt64(hour) > %d AND toInt64(hour) <= %d", literal(d.Device), d.Start/1e9-3600, (d.End-1)/1e9)
}

func (d Deletion) ofLetters() string {
	patterns := d.letterPatterns()
	return fmt.Sprintf("(match(key, %s) OR match(source, %s) OR match(payload, %s))", literal(patterns[0]), literal(patterns[1]), literal(patterns[2]))
}

// Extent is what a deletion would remove.
type Extent struct {
	// Values are from First to Last.
	Values      uint64
	First, Last time.Time
	// ArchivedHours are those whose readings have expired, and whose figures are left.
	ArchivedHours, DeadLetters, Entries uint64
}

// Measure returns what the deletion would remove now.
func (d Deletion) Measure(ctx context.Context, c *cluster.Cluster, shards []*cluster.Shard) (e Extent, err error) {
	ofMetric, hasMetric := "true", "true"
	if d.Metric != "" {
		ofMetric, hasMetric = "metric = "+literal(d.Metric), "has(splitByChar(char(255), metrics), "+literal(d.Metric)+")"
	}
	query := fmt.Sprintf("SELECT count(), min(ts), max(ts) FROM %s.%s WHERE %s AND %s", c.Database, schema.Stored, d.ofReadings(), ofMetric)
	if err = c.Conn().QueryRow(ctx, query).Scan(&e.Values, &e.First, &e.Last); err == nil && d.isWhole() {
		query = fmt.Sprintf("SELECT count(), assumeNotNull((SELECT count() FROM %[1]s.devices WHERE device = %[2]s)) FROM %[1]s.%[3]s WHERE %[4]s",
			c.Database, literal(d.Device), schema.DeadLetters, d.ofLetters())
		err = c.Conn().QueryRow(ctx, query).Scan(&e.DeadLetters, &e.Entries)
	}
	for i := 0; i < len(shards) && err == nil; i++ {
		var hours uint64
		query := fmt.Sprintf("SELECT uniqExact(hour) FROM %s.%s WHERE %s AND %s", c.Database, schema.ArchiveTable, d.ofHours(), hasMetric)
		err = shards[i].WrapError(shards[i].Conn.QueryRow(ctx, query).Scan(&hours))
		e.ArchivedHours = max(e.ArchivedHours, hours)
	}
	return e, err
}

// Erase removes the rows of a deletion that is [Bounded] from a shard, and records it there as [Done]. It may be repeated.
// The shard's rows must all be converted, none may be moving, and no batch from before the deletion may still land.
// The batches of other topics are told by their ids.
func (d Deletion) Erase(ctx context.Context, database string, shard *cluster.Shard, batchAtTheTime uint64) error {
	server, err := shard.Synced(ctx, "batches", schema.ReadingsTable, schema.DeadLettersTable, schema.ArchiveTable, schema.DeletionsTable)
	if err != nil {
		return err
	}
	held, err := Load(ctx, database, server)
	if err != nil || slices.ContainsFunc(held, func(h Deletion) bool { return h.ID == d.ID && h.Stage == Done }) {
		return err
	}
	var statements []string
	alter := func(table, commands string) {
		statements = append(statements, "ALTER TABLE "+database+"."+table+" "+commands+schema.Mutating)
	}
	// A batch with later records knew of the deletion, and holds nothing that it covers.
	isLater := fmt.Sprintf("topic = %s AND (topic_id = '%s' OR empty(topic_id) OR empty(toUUID('%[2]s')))", literal(d.Topic), d.TopicID)
	isLater = fmt.Sprintf("if(%s, arrayExists((partition, end) -> end > %s[partition + 1], partitions, ends), batch > %d)",
		isLater, d.offsetsSQL(), batchAtTheTime)
	earlier := fmt.Sprintf(" AND batch NOT IN (SELECT batch FROM %s.batches WHERE %s)", database, isLater)
	if d.Metric == "" {
		alter(schema.ReadingsTable, "DELETE WHERE "+d.ofReadings()+earlier)
		alter(schema.ArchiveTable, "DELETE WHERE "+d.ofHours())
	} else {
		alter(schema.ReadingsTable, d.withoutMetric(d.ofReadings()+earlier))
		alter(schema.ArchiveTable, d.withoutFigures())
	}
	if d.isWhole() {
		alter(schema.DeadLettersTable, "DELETE WHERE "+d.ofLetters()+earlier)
		alter("devices_local", fmt.Sprintf("DELETE WHERE device = %s AND updated <= fromUnixTimestamp64Milli(%d)", literal(d.Device), d.At.UnixMilli()))
	}
	if err := server.Exec(ctx, statements...); err != nil {
		return err
	}
	d.Stage = Done
	return d.Save(ctx, database, shard)
}

// staying is, for each of a row's metrics, whether it is another than the deletion's.
func (d Deletion) staying() string {
	return "arrayMap(name -> name != " + literal(d.Metric) + ", splitByChar(char(255), arrayStringConcat(splitByChar(char(254), metrics))))"
}

// withoutMetric leaves the rows as if they had been sent without it. They may then equal each other, so they count as kept.
func (d Deletion) withoutMetric(condition string) string {
	return fmt.Sprintf(`DELETE WHERE %[1]s AND NOT has(%[2]s, 1),
		UPDATE metrics = arrayStringConcat(arrayFilter((name, stays) -> stays, splitByChar(char(255), metrics), %[2]s), char(255)),
			numbers = arrayFilter((number, stays) -> stays, numbers, arrayResize(%[2]s, length(numbers))),
			texts = arrayFilter((text, stays) -> stays, texts, arrayResize(%[2]s, -length(texts))),
			arrival = bitOr(arrival, %[3]d)
		WHERE %[1]s AND has(%[2]s, 0)`, condition, d.staying(), schema.NewArrival(0, reading.KeepRepeat, false).WithSequence(0))
}

// withoutFigures keeps the metric's place, marked and blank. Without it, the row could be taken for a copy of another.
func (d Deletion) withoutFigures() string {
	blank := func(column string) string {
		return fmt.Sprintf("%[1]s = arrayMap((figure, stays) -> if(stays, figure, 0), %[1]s, arrayResize(%[2]s, length(%[1]s)))", column, d.staying())
	}
	return fmt.Sprintf(`UPDATE metrics = arrayStringConcat(arrayMap(name -> if(name = %s, char(254) || name, name), splitByChar(char(255), metrics)), char(255)),
		%s, %s, %s WHERE %s AND has(%s, 0)`, literal(d.Metric), blank("lows"), blank("highs"), blank("totals"), d.ofHours(), d.staying())
}
