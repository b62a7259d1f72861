package config

import (
	"errors"
	"time"
)

// Ingest is one member of the consumer group.
type Ingest struct {
	Listen         string        `key:"listen" default:"127.0.0.1:8081" doc:"Address of /metrics, /healthz and /readyz. Give each member on a machine its own, or port 0 for any free one."`
	Memory         Size          `key:"memory" default:"512MB" doc:"Memory that one member stays under. Batches and fetches are sized from it."`
	SessionTimeout time.Duration `key:"session_timeout" default:"10s" doc:"How long the group waits for a silent member before others take its partitions."`
}

// Validate implements the check that follows loading.
func (i Ingest) Validate() error {
	switch {
	case i.Memory < 128e6 || i.Memory > 16<<30:
		return errors.New("memory: must be from 128MB to 16GiB")
	case i.SessionTimeout < time.Second:
		return errors.New("session_timeout: must be at least 1s, and within the brokers' own limits")
	}
	return nil
}
