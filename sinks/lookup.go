package sinks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/ext"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/support/borrow"
)

// probesAtOnce bounds the memory of a lookup, here and on the server.
const probesAtOnce = 1 << 16

// probe asks for the stored readings that bear on one of a batch's. Its device and tags are ranks.
type probe struct {
	nanos        int64
	content      uint64
	device, tags uint32
	replaces     bool
}

type pointKey struct {
	device, tags uint64 // Hashes.
	nanos        int64
}

// lookup reads the stored readings that bear on a batch.
type lookup struct {
	sink   *ClickHouse
	id     consumers.BatchID
	layout cluster.Layout
	// shards are those that have answered every lookup so far.
	shards []*cluster.Shard

	devices, tags wordList
	tagHashes     []uint64
	facts         []deviceFacts
}

func (n *lookup) keyOf(q probe) pointKey {
	return pointKey{n.facts[q.device].hash, n.tagHashes[q.tags], q.nanos}
}

// mayHold reports whether a shard can have rows of a device.
func (n *lookup) mayHold(shard shardmap.ShardID, device uint32) bool {
	home := holders(n.layout, n.facts[device].home)
	return n.facts[device].roams || home[0] == shard || home[1] == shard
}

// ask runs a query on each shard, with the table "wanted" holding the probes that it may have rows for. It calls row on one goroutine at a time.
func (n *lookup) ask(ctx context.Context, probes []probe, query func(*cluster.Shard) (string, error), row func(*cluster.Shard, driver.Rows) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, insertDeadline)
	defer cancel()
	var scanning sync.Mutex
	n.shards, err = n.sink.onEach(ctx, n.shards, func(ctx context.Context, shard *cluster.Shard) error {
		wanted, err := n.wanted(shard.ID(), probes)
		if err != nil || wanted.Block().Rows() == 0 {
			return err
		}
		text, err := query(shard)
		if err != nil {
			return err
		}
		server, err := shard.Synced(ctx, schema.ReadingsTable, schema.ValuesTable, schema.ReplacedTable)
		if err != nil {
			return err
		}
		rows, err := server.Conn.Query(clickhouse.Context(ctx, clickhouse.WithExternalTable(wanted)), text)
		if err != nil {
			return server.WrapError(err)
		}
		for err == nil && rows.Next() {
			scanning.Lock()
			err = row(shard, rows)
			scanning.Unlock()
		}
		return server.WrapError(errors.Join(err, rows.Err(), rows.Close()))
	})
	return err
}

func (n *lookup) wanted(shard shardmap.ShardID, probes []probe) (*ext.Table, error) {
	count := len(probes)
	devices, nanos, contents, replacing := make([]string, 0, count), make([]int64, 0, count), make([]uint64, 0, count), make([]bool, 0, count)
	for _, q := range probes {
		if n.mayHold(shard, q.device) {
			devices, nanos = append(devices, borrow.String(n.devices.word(q.device))), append(nanos, q.nanos)
			contents, replacing = append(contents, q.content), append(replacing, q.replaces)
		}
	}
	table, err := ext.NewTable("wanted", ext.Column("device", "String"), ext.Column("nanos", "Int64"), ext.Column("content", "UInt64"), ext.Column("replaces", "Bool"))
	for i, values := range []any{devices, nanos, contents, replacing} {
		if err == nil {
			_, err = table.Block().Columns[i].Append(values)
		}
	}
	return table, err
}

// atPoints is the condition for the rows at the probes' devices and times. The span is
// far cheaper to test than the points, and rules out most rows that share a granule with one.
func atPoints(probes []probe) string {
	byTime := func(a, b probe) int { return cmp.Compare(a.nanos, b.nanos) }
	return fmt.Sprintf(`ts >= fromUnixTimestamp64Nano(toInt64(%d), 'UTC') AND ts <= fromUnixTimestamp64Nano(toInt64(%d), 'UTC')
		AND (device, ts) IN (SELECT device, fromUnixTimestamp64Nano(nanos, 'UTC') FROM wanted)`, slices.MinFunc(probes, byTime).nanos, slices.MaxFunc(probes, byTime).nanos)
}

// copies takes probes whose content is a [sortedRows.digest], and returns the digests
// of those that have an equal row that is the first of its kind or has no number.
func (n *lookup) copies(ctx context.Context, probes []probe) (map[uint64]bool, error) {
	query := func(shard *cluster.Shard) (string, error) {
		source, err := schema.ReadingsOn(n.sink.options.Database, atPoints(probes), n.sink.notices.isConverting(shard), false)
		return fmt.Sprintf(`SELECT groupUniqArray(%s AS digest) FROM %s WHERE bitAnd(arrival, 65534) IN (0, 65534) AND digest IN (SELECT content FROM wanted)`, digestSQL, source), err
	}
	found := make(map[uint64]bool, len(probes))
	err := n.ask(ctx, probes, query, func(_ *cluster.Shard, rows driver.Rows) error {
		var digests []uint64
		err := rows.Scan(&digests)
		for _, digest := range digests {
			found[digest] = true
		}
		return err
	})
	return found, err
}

// selectVersions takes a table and the asking batch. A device whose clock has stopped has ever more rows at one point. So it leaves out
// those that neither equal a wanted reading nor can replace it or be replaced by it, and all but the first of the equal ones that are hidden.
const selectVersions = `WITH length(splitByChar(char(254), metrics)) <= length(splitByChar(char(255), metrics)) AS is_shown
	SELECT xxHash64(device) AS device_hash, xxHash64(toString(tags)) AS tags_hash, toUnixTimestamp64Nano(ts) AS at, batch, arrival, ` + contentSQL + ` AS content, toString(metrics), slot
	FROM %s WHERE content IN (SELECT content FROM wanted) OR is_shown AND (bitAnd(arrival, 1) OR at IN (SELECT nanos FROM wanted WHERE replaces))
	ORDER BY bitShiftRight(arrival, 40), batch * (bitShiftRight(arrival, 40) = 0), arrival
	LIMIT 1 BY if(is_shown OR batch = %d, intHash64(rowNumberInAllBlocks()), cityHash64(device_hash, tags_hash, at, content, bitAnd(arrival, 65535)))`

// versions returns the stored readings that bear on the probes.
func (n *lookup) versions(ctx context.Context, probes []probe) (map[pointKey][]version, error) {
	// Reading the list is a third of the cost. It only saves listing and counting a value again, which takes a correction to matter.
	withListed := slices.ContainsFunc(probes, func(q probe) bool { return q.replaces })
	query := func(shard *cluster.Shard) (string, error) {
		source, err := schema.ReadingsOn(n.sink.options.Database, atPoints(probes), n.sink.notices.isConverting(shard), withListed)
		return fmt.Sprintf(selectVersions, source, n.id), err
	}
	type row struct {
		pointKey
		batch, content uint64
		arrival        schema.Arrival
	}
	var (
		points, places = make(map[pointKey][]version, len(probes)), map[row]int{}
		hasCopies      = len(n.shards) > 1
		key            pointKey
		v              version
	)
	targets := []any{&key.device, &key.tags, &key.nanos, &v.batch, (*uint64)(&v.arrival), &v.content, &v.metrics, &v.slot}
	err := n.ask(ctx, probes, query, func(shard *cluster.Shard, rows driver.Rows) error {
		err := rows.Scan(targets...)
		// In a move, two shards have the same row.
		if v.shard = shard.ID(); hasCopies {
			same := row{key, v.batch, v.content, v.arrival}
			if i, seen := places[same]; seen && points[key][i].shard != v.shard {
				if known := &points[key][i]; known.metrics != v.metrics {
					known.metrics = strings.ReplaceAll(v.metrics, replacedMark, "") // One of them has yet to be told.
				}
				return err
			}
			places[same] = len(points[key])
		}
		points[key] = append(points[key], v)
		return err
	})
	return points, err
}

// newest returns, by its hash, each device's last stored time among those from an hour on.
func (n *lookup) newest(ctx context.Context, probes []probe, hour time.Time) (map[uint64]int64, error) {
	// In this form, the tables' hourly projections can answer.
	query := func(shard *cluster.Shard) (string, error) {
		selectFrom := func(table string) string {
			return fmt.Sprintf(`SELECT xxHash64(toString(device)), toUnixTimestamp64Nano(max(ts)) FROM %s.%s
				WHERE device IN (SELECT device FROM wanted) AND toStartOfHour(ts) >= %d GROUP BY device`, n.sink.options.Database, table, hour.Unix())
		}
		if n.sink.notices.isConverting(shard) {
			return selectFrom(schema.ValuesTable) + " UNION ALL " + selectFrom(schema.ReadingsTable), nil
		}
		return selectFrom(schema.ReadingsTable), nil
	}
	newest := map[uint64]int64{}
	var (
		device uint64
		nanos  int64
	)
	err := n.ask(ctx, probes, query, func(_ *cluster.Shard, rows driver.Rows) error {
		err := rows.Scan(&device, &nanos)
		newest[device] = max(newest[device], nanos)
		return err
	})
	return newest, err
}

func (rows *sortedRows) probe(e *entry) probe {
	return probe{nanos: e.nanos, content: rows.content(e), device: e.device, tags: e.tags, replaces: e.arrival.Replaces()}
}

func (rows *sortedRows) version(e *entry, id consumers.BatchID) version {
	return version{batch: uint64(id), arrival: e.arrival, content: rows.content(e), metrics: borrow.String(rows.shapes.word(e.shape)), arriving: e}
}
