package config

import (
	"errors"
	"fmt"
	"time"
)

// Storage shapes the tables.
type Storage struct {
	PartitionBy     string        `key:"partition_by" default:"day" doc:"Span of a table partition, day or month, in UTC. It is fixed when the tables are created."`
	Retention       time.Duration `key:"retention" default:"0s" doc:"How long readings are kept, by their own time, such as 90d. Older ones are refused. Nothing is deleted until 'ingest migrate' has asked. 0s keeps everything."`
	RollupRetention time.Duration `key:"rollup_retention" default:"0s" doc:"How long the hourly figures are kept, such as 730d. They outlive the readings, so it needs a storage.retention that is no longer. 0s keeps them for ever."`
}

// Validate implements the check that follows loading.
func (s Storage) Validate() error {
	if s.PartitionBy != "day" && s.PartitionBy != "month" {
		return fmt.Errorf("partition_by: %q is not day or month", s.PartitionBy)
	}
	// Partitions span a day at least, and a slip such as 90m for 90d must not empty them.
	if s.Retention != 0 && s.Retention < 24*time.Hour {
		return errors.New("retention: must be at least 1d, or 0s to keep everything")
	}
	if s.RollupRetention != 0 && (s.Retention == 0 || s.RollupRetention < s.Retention) {
		return errors.New("rollup_retention: the hourly figures last as long as their readings at least, so set a retention that is no longer, or 0s here")
	}
	return nil
}
