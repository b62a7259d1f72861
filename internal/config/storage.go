package config

import "fmt"

// Storage shapes the tables.
type Storage struct {
	PartitionBy string `key:"partition_by" default:"day" doc:"Span of a table partition, day or month, in UTC. It is fixed when the tables are created."`
}

// Validate implements the check that follows loading.
func (s Storage) Validate() error {
	if s.PartitionBy != "day" && s.PartitionBy != "month" {
		return fmt.Errorf("partition_by: %q is not day or month", s.PartitionBy)
	}
	return nil
}
