package config

import (
	"errors"
	"fmt"
	"time"
)

// Gateway is the HTTP listener that takes readings.
type Gateway struct {
	Listen         string        `key:"listen" default:"127.0.0.1:8080" doc:"Address of the HTTP listener. Off loopback, senders need a token (see access.mode)."`
	TLS            ServerTLS     `key:"tls" doc:"Serve HTTPS instead of HTTP."`
	PublicMetrics  bool          `key:"public_metrics" doc:"Serve /metrics, which names the hottest devices, without a read token even where senders need one."`
	MaxBody        Size          `key:"max_body" default:"32MiB" doc:"Largest request body, before and after gunzip."`
	BodyMemory     Size          `key:"body_memory" default:"64MiB" doc:"Memory for all the request bodies being read at one time."`
	ReadingMemory  Size          `key:"reading_memory" default:"96MiB" doc:"Memory for the readings made from all the requests and MQTT messages at hand. A reading takes about 80 bytes more than its JSON."`
	BodyTimeout    time.Duration `key:"body_timeout" default:"1m" doc:"Time that a sender has to deliver a request body."`
	MaxConnections int           `key:"max_connections" default:"10000" doc:"Most HTTP connections open at one time."`
}

// Validate implements the check that follows loading.
func (g Gateway) Validate() error {
	switch {
	case g.Listen == "":
		return errors.New("listen: must be an address such as 127.0.0.1:8080")
	case g.MaxBody < 1:
		return errors.New("max_body: must be above 0")
	case g.BodyMemory < g.MaxBody:
		return fmt.Errorf("body_memory: must be at least gateway.max_body, which is %s", g.MaxBody)
	case g.ReadingMemory < 1<<20:
		return errors.New("reading_memory: must be at least 1MiB")
	case g.BodyTimeout <= 0:
		return errors.New("body_timeout: must be above 0")
	case g.MaxConnections < 1:
		return errors.New("max_connections: must be above 0")
	}
	return nil
}

// Influx says how line protocol becomes readings.
type Influx struct {
	DeviceTags []string `key:"device_tags" default:"device,device_id,sensor_id,entity_id,id,host" doc:"Tags that may name the device. The first of them that a line has counts, but host comes first for Telegraf's measurements of a host."`
}
