package reshard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
)

const (
	stagingPrefix = "shard_staging_"
	// copyTries allows for rows that an operator deletes in the middle of a copy.
	copyTries = 3
)

var errCopyDiffers = errors.New("the copy differs from the original")

// slottedTable is a table whose rows are placed by slot.
type slottedTable struct {
	name string
	// hasBatches is set if ingest writes to it, and so copies the new rows of moving slots itself.
	hasBatches bool
}

func slottedTables() []slottedTable {
	return []slottedTable{{schema.ReadingsTable, true}, {schema.DeadLettersTable, true}, {schema.ArchiveTable, false}}
}

// writtenBefore is the condition for the rows of some slots that were written under maps older than a version.
func (t slottedTable) writtenBefore(slots []shardmap.Slot, version uint16) string {
	if !t.hasBatches {
		return schema.SlotIn(slots)
	}
	return fmt.Sprintf("%s AND bitAnd(batch, %d) < %d", schema.SlotIn(slots), consumers.MaxEpoch, version)
}

// chunk is what is copied at once: one table partition's rows of one transfer. No more are written.
type chunk struct {
	from, to  *cluster.Shard
	table     slottedTable
	partition schema.PartitionID
	condition string
	rows      uint64
}

func (r *run) copyAll(ctx context.Context) error {
	if err := r.syncAll(ctx); err != nil {
		return err
	}
	chunks, err := r.listChunks(ctx)
	if err != nil {
		return err
	}
	r.entry.RowsCopied, r.entry.RowsToCopy = 0, 0
	for _, p := range chunks {
		r.entry.RowsToCopy += p.rows
	}
	for _, p := range chunks {
		err := errCopyDiffers
		for try := 0; try < copyTries && errors.Is(err, errCopyDiffers); try++ {
			err = r.copyChunk(ctx, p)
		}
		if err != nil {
			return fmt.Errorf("copy partition %s of %s from %s to %s: %w", p.partition, p.table.name, p.from.Addr, p.to.Addr, err)
		}
		r.entry.RowsCopied += p.rows
		if err := r.progress(ctx, fmt.Sprintf("copied partition %s from %s to %s", p.partition, p.from.Addr, p.to.Addr)); err != nil {
			return err
		}
	}
	if err := r.copyShared(ctx); err != nil {
		return err
	}
	return r.syncAll(ctx)
}

// copyShared brings the tables that are not placed by slot to the shards that join, and saves them from those that leave.
func (r *run) copyShared(ctx context.Context) error {
	// Since the announcement, ingest has listed replaced values on both shards.
	for _, transfer := range r.moving.Transfers() {
		if err := schema.CopyShared(ctx, r.Cluster, r.shard(transfer.From), r.shard(transfer.To), schema.ReplacedTable); err != nil {
			return err
		}
	}
	final := r.final()
	for _, member := range r.members {
		before, after := len(r.moving.SlotsOf(member.ID())), len(final.SlotsOf(member.ID()))
		if before == 0 && after > 0 {
			// Since the announcement, ingest has written to this shard's ledger too.
			tables := []string{"batches", "salted_devices", "shard_maps", "devices_local", "retentions", schema.RoamingTable, schema.DeletionsTable}
			if err := schema.CopyShared(ctx, r.Cluster, r.shard(r.moving.Owners[0]), member.Shard, tables...); err != nil {
				return err
			}
		}
		if before == 0 || after > 0 {
			continue
		}
		for _, owner := range final.Shards() {
			if err := schema.CopyShared(ctx, r.Cluster, member.Shard, r.shard(owner), "replayed_letters"); err != nil {
				return err
			}
		}
	}
	return nil
}

// syncAll has every replica catch up, since a query across the cluster may pick any.
func (r *run) syncAll(ctx context.Context) error {
	for _, member := range r.members {
		for _, replica := range member.Replicas {
			if err := member.Sync(ctx, replica, schema.ReadingsTable, schema.DeadLettersTable, schema.ArchiveTable, schema.ReplacedTable, "batches", "salted_devices"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) listChunks(ctx context.Context) (chunks []chunk, err error) {
	for _, transfer := range r.moving.Transfers() {
		for _, table := range slottedTables() {
			from, condition := r.shard(transfer.From), table.writtenBefore(transfer.Slots, r.moving.Version)
			counts, err := r.countByPartition(ctx, from, table.name, condition)
			if err != nil {
				return nil, err
			}
			for _, partition := range slices.Sorted(maps.Keys(counts)) {
				chunks = append(chunks, chunk{from, r.shard(transfer.To), table, partition, condition, counts[partition]})
			}
		}
	}
	return chunks, nil
}

func (r *run) countByPartition(ctx context.Context, shard *cluster.Shard, table, condition string) (map[schema.PartitionID]uint64, error) {
	server, err := shard.Synced(ctx, table)
	if err != nil {
		return nil, err
	}
	var rows []struct {
		Partition string `ch:"id"`
		Count     uint64 `ch:"n"`
	}
	query := fmt.Sprintf("SELECT toString(_partition_id) AS id, count() AS n FROM %s.%s WHERE %s GROUP BY _partition_id", r.Cluster.Database, table, condition)
	if err := server.Conn.Select(ctx, &rows, query); err != nil {
		return nil, server.WrapError(err)
	}
	counts := map[schema.PartitionID]uint64{}
	for _, row := range rows {
		counts[schema.PartitionID(row.Partition)] = row.Count
	}
	return counts, nil
}

// checksum sums the rows' hashes, so a row that is doubled does not cancel out.
type checksum struct{ rows, hashes uint64 }

func (r *run) checksum(ctx context.Context, server *cluster.Server, table string, p chunk) (sum checksum, err error) {
	query := fmt.Sprintf("SELECT count(), sum(cityHash64(*)) FROM %s.%s WHERE %s", r.Cluster.Database, table, p.where())
	err = server.Conn.QueryRow(ctx, query).Scan(&sum.rows, &sum.hashes)
	return sum, server.WrapError(err)
}

func (p chunk) where() string {
	return fmt.Sprintf("_partition_id = '%s' AND %s", p.partition, p.condition)
}

// copyChunk makes the target hold exactly the source's rows, whatever an earlier try left there.
func (r *run) copyChunk(ctx context.Context, p chunk) error {
	source := p.from.Replicas[0]
	target, err := p.to.Synced(ctx, p.table.name)
	if err != nil {
		return err
	}
	want, err := r.checksum(ctx, source, p.table.name, p)
	if err != nil {
		return err
	}
	held, err := r.checksum(ctx, target, p.table.name, p)
	if err != nil || held == want {
		return err
	}
	if held.rows > 0 {
		if err := r.deleteRows(ctx, target, p.table.name, "IN PARTITION ID '"+string(p.partition)+"' WHERE "+p.condition); err != nil {
			return err
		}
	}
	staging, err := r.stage(ctx, target, p)
	if err != nil {
		return err
	}
	if held, err = r.checksum(ctx, target, staging, p); err != nil {
		return err
	}
	if held == want {
		attach := fmt.Sprintf("ALTER TABLE %[1]s.%s ATTACH PARTITION ID '%s' FROM %[1]s.%[4]s", r.Cluster.Database, p.table.name, p.partition, staging)
		if err := target.Exec(ctx, attach); err != nil {
			return err
		}
		// A replicated table passes over parts that it has seen before.
		if held, err = r.checksum(ctx, target, p.table.name, p); err != nil {
			return err
		}
	}
	if err := target.Exec(ctx, schema.DropTable(r.Cluster.Database, staging)); err != nil || held == want {
		return err
	}
	return fmt.Errorf("%w: it has %d rows, and should have %d", errCopyDiffers, held.rows, want.rows)
}

// stage has the target fetch a chunk into a new table, as an INSERT SELECT that
// fails can leave rows behind, or go on with nobody waiting for it.
func (r *run) stage(ctx context.Context, target *cluster.Server, p chunk) (staging string, err error) {
	staging = stagingPrefix + rand.Text()
	if err := schema.CreateLike(ctx, r.Cluster.Database, target, staging, p.table.name); err != nil {
		return "", err
	}
	return staging, target.Exec(ctx, fmt.Sprintf("INSERT INTO %s.%s SELECT * FROM %s SETTINGS max_network_bandwidth = %d",
		r.Cluster.Database, staging, schema.OnShard(r.Cluster, p.from.ID(), p.table.name, p.where()), r.Bandwidth))
}

// dropStaging also fences an earlier mover.
func (r *run) dropStaging(ctx context.Context) error {
	for _, server := range cluster.ServersOf(r.members) {
		if err := schema.DropStaging(ctx, r.Cluster.Database, server, stagingPrefix, ""); err != nil {
			return err
		}
	}
	return nil
}

// checkArrived is the last look before the originals go, in case a new owner has lost rows since the copy.
func (r *run) checkArrived(ctx context.Context) error {
	for _, transfer := range r.moving.Transfers() {
		for _, table := range slottedTables() {
			from, to, condition := r.shard(transfer.From), r.shard(transfer.To), table.writtenBefore(transfer.Slots, r.final().Version)
			originals, err := r.countByPartition(ctx, from, table.name, condition)
			if err != nil {
				return err
			}
			copies, err := r.countByPartition(ctx, to, table.name, condition)
			if err != nil {
				return err
			}
			for partition, rows := range originals {
				if copies[partition] < rows {
					return fmt.Errorf("%s has %d of the %d rows that moved to it in partition %s, so nothing is deleted: the originals are in %s on %s",
						to.Addr, copies[partition], rows, partition, table.name, from.Addr)
				}
			}
		}
	}
	return nil
}

// deleteUnowned uses one mutation for each table, since every mutation visits all of a table's parts.
func (r *run) deleteUnowned(ctx context.Context, shard *cluster.Shard, m *shardmap.Map) error {
	condition := "NOT (" + schema.SlotIn(m.SlotsOf(shard.ID())) + ")"
	for _, table := range slottedTables() {
		counts, err := r.countByPartition(ctx, shard, table.name, condition)
		if err != nil {
			return err
		}
		if len(counts) == 0 {
			continue
		}
		if err := r.deleteRows(ctx, shard.Replicas[0], table.name, "WHERE "+condition); err != nil {
			return err
		}
		if err := r.progress(ctx, fmt.Sprintf("cleared %s of %s on %s", english.Plural(len(counts), "partition", ""), table.name, shard.Addr)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) deleteRows(ctx context.Context, server *cluster.Server, table, which string) error {
	return server.Exec(ctx, fmt.Sprintf("ALTER TABLE %s.%s DELETE %s SETTINGS mutations_sync = 2", r.Cluster.Database, table, which))
}
