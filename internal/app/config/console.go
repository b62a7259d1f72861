package config

import (
	"errors"
	"time"
)

// Console is the listener of the web console and the query API.
type Console struct {
	Listen         string        `key:"listen" default:"127.0.0.1:8090" doc:"Address of the web console and the query API. Off loopback, visitors need a token (see access.mode)."`
	TLS            ServerTLS     `key:"tls" doc:"Serve HTTPS instead of HTTP."`
	MaxConnections int           `key:"max_connections" default:"10000" doc:"Most connections open at one time."`
	WatchInterval  time.Duration `key:"watch_interval" default:"1m" doc:"Time between two checks of the watches."`
}

// Validate implements the check that follows loading.
func (c Console) Validate() error {
	switch {
	case c.Listen == "":
		return errors.New("listen: must be an address such as 127.0.0.1:8090")
	case c.WatchInterval < time.Second:
		return errors.New("watch_interval: must be at least 1s")
	case c.MaxConnections < 1:
		return errors.New("max_connections: must be above 0")
	}
	return nil
}

// Query bounds what reading a device may cost.
type Query struct {
	Timeout     time.Duration `key:"timeout" default:"30s" doc:"Longest that ClickHouse may work on one page of a result."`
	Memory      Size          `key:"memory" default:"1GiB" doc:"Most memory that ClickHouse may use for one page of a result."`
	Concurrency int           `key:"concurrency" default:"8" doc:"Most queries that one console runs at a time. Readers who ask the same share one."`
	CacheMemory Size          `key:"cache_memory" default:"64MiB" doc:"Memory for the answers that a console keeps for a second."`
}

// Validate implements the check that follows loading.
func (q Query) Validate() error {
	switch {
	case q.Timeout < time.Millisecond:
		return errors.New("timeout: must be at least 1ms")
	case q.Memory < 1:
		return errors.New("memory: must be above 0")
	case q.Concurrency < 1:
		return errors.New("concurrency: must be above 0")
	case q.CacheMemory < 0:
		return errors.New("cache_memory: must not be negative")
	}
	return nil
}
