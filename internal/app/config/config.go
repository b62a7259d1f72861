// Package config holds the settings of all three commands and loads them from
// flags, SALTLINE_* variables and a YAML file, in that order of precedence.
//
// A section is a struct in its own file. Each field names its key, default and
// documentation in tags, which are the only source of flag help and of
// docs/settings.md:
//
//	Topic string `key:"topic" default:"readings" doc:"Topic that holds the readings."`
//
// A field is a string, bool, number, time.Duration, [Size], [Secret], [DSN] or
// encoding.TextUnmarshaler, a nested section, or a slice or string-keyed map of
// any of these. A section with a Validate() error method is checked after
// loading. Its error starts with the key at fault, as in "topic: must not be
// empty", and is given the section's path as a prefix.
package config

import (
	"fmt"

	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/reading"
)

//go:generate go test -run TestReferenceIsCurrent -update

// Config is every setting.
type Config struct {
	Repeats string `key:"repeats" default:"fold" doc:"fold stores a reading once, however often it is sent. keep stores every one, and line protocol then replaces nothing. Give the gateways and ingest the same."`

	Kafka      Kafka      `key:"kafka" doc:"The Kafka or Redpanda cluster that carries the readings."`
	ClickHouse ClickHouse `key:"clickhouse" doc:"The ClickHouse server or cluster that stores the readings."`

	Gateway  Gateway          `key:"gateway" doc:"The HTTP listener of producer serve."`
	MQTT     MQTT             `key:"mqtt" doc:"The MQTT listener and bridge of producer serve."`
	Relay    Relay            `key:"relay" doc:"The Kafka source of producer relay."`
	Influx   Influx           `key:"influx" doc:"How InfluxDB line protocol is read."`
	Mappings []mapping.Config `key:"mappings" doc:"Where device, time and values are in the messages of each topic or path. The first that matches counts."`
	Access   Access           `key:"access" doc:"Who needs a token."`

	Limits    Limits    `key:"limits" doc:"Which readings are accepted."`
	Publisher Publisher `key:"publisher" doc:"How the producer writes to Kafka."`
	Salting   Salting   `key:"salting" doc:"How load is spread over the partitions."`

	Ingest  Ingest  `key:"ingest" doc:"One member of the consumer group."`
	Storage Storage `key:"storage" doc:"The shape of the tables."`

	Console Console `key:"console" doc:"The listener of saltline console."`
	Watches []Watch `key:"watches" doc:"Which silent devices and which values past a limit the console reports."`
	Query   Query   `key:"query" doc:"Limits of saltline query and the query API."`

	Log Log `key:"log" doc:"Logs, which go to standard error."`
}

// Validate implements the check that follows loading.
func (c Config) Validate() error {
	if c.Repeats != "fold" && c.Repeats != reading.Keep {
		return fmt.Errorf("repeats: %q is not fold or keep", c.Repeats)
	}
	return validateWatches(c.Watches)
}
