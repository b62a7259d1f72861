package console

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/saltline/saltline/internal/admin/status"
	"github.com/saltline/saltline/internal/support/snapshot"
)

// pipelineMetrics exports the status at each scrape. Members cannot report on
// themselves once they are gone, which is when lag and retention matter most.
type pipelineMetrics struct {
	status func(context.Context) (*status.Report, error)
}

func gauges(report *status.Report) []snapshot.Family {
	readable := map[string]float64{"kafka": 0, "clickhouse": 0}
	var members, lagSeconds, lagRecords, storeRate, expired, headroom, letters map[string]float64
	parts, diskFree := map[string]float64{}, map[string]float64{}
	if flow := report.Flow; flow != nil {
		readable["kafka"] = 1
		members, lagSeconds, lagRecords = snapshot.One(float64(len(flow.Members))), snapshot.One(flow.LagSeconds), snapshot.One(float64(flow.LagRecords))
		storeRate, expired = snapshot.One(flow.StoreRate), snapshot.One(0)
		for _, partition := range flow.Partitions {
			expired[""] += float64(partition.Expired)
		}
		if flow.HeadroomSeconds != nil {
			headroom = snapshot.One(*flow.HeadroomSeconds)
		}
	}
	if storage := report.Storage; storage != nil {
		readable["clickhouse"], letters = 1, snapshot.One(float64(storage.DeadLetters))
		for _, shard := range storage.Shards {
			parts[shard.Shard], diskFree[shard.Shard] = float64(shard.Busiest), float64(shard.DiskFree)/float64(max(shard.DiskTotal, 1))
		}
	}
	return []snapshot.Family{
		{Name: "pipeline_readable", Label: "server", Values: readable,
			Help: "1 if the console could read Kafka, or every ClickHouse shard. At 0 the gauges that need that server are absent."},
		{Name: "pipeline_members", Values: members,
			Help: "Members of the consumer group."},
		{Name: "pipeline_lag_seconds", Values: lagSeconds,
			Help: "Age of the oldest record that is not known to be stored, even if no member is running."},
		{Name: "pipeline_lag_records", Values: lagRecords,
			Help: "Records that are not known to be stored."},
		{Name: "pipeline_store_rate", Values: storeRate,
			Help: "Records stored a second, over the last minute."},
		{Name: "pipeline_expired_offsets", Values: expired,
			Help: "Offsets past the group's commits that Kafka's retention has removed."},
		{Name: "pipeline_headroom_seconds", Values: headroom,
			Help: "Time until Kafka's retention may remove a record that is not stored. Absent if time removes none."},
		{Name: "pipeline_dead_letters", Values: letters,
			Help: "Dead letters that have not been replayed."},
		{Name: "pipeline_parts", Label: "shard", Values: parts,
			Help: "Parts in the table partition that has most. By default ClickHouse delays inserts at 1,000."},
		{Name: "pipeline_disk_free_ratio", Label: "shard", Values: diskFree,
			Help: "The part of a shard's disks that is free."},
	}
}

// Describe implements [prometheus.Collector].
func (pipelineMetrics) Describe(descs chan<- *prometheus.Desc) {
	snapshot.Describe(descs, gauges(new(status.Report)))
}

// Collect implements [prometheus.Collector].
func (m pipelineMetrics) Collect(samples chan<- prometheus.Metric) {
	if report, err := m.status(context.Background()); err == nil {
		snapshot.Collect(samples, gauges(report))
	}
}
