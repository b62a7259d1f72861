package config

import (
	"errors"
	"fmt"
	"regexp"
)

// ClickHouse says where the readings are stored.
type ClickHouse struct {
	DSN      DSN    `key:"dsn" default:"clickhouse://127.0.0.1:9000" doc:"Address of the native protocol, as clickhouse://user@host:9000. It takes the options of clickhouse-go, such as ?secure=true."`
	Password Secret `key:"password" doc:"Password of the DSN's user. It replaces one in the DSN."`
	Database string `key:"database" default:"saltline" doc:"Database of saltline's tables and views. It is created if it is missing."`
	Cluster  string `key:"cluster" doc:"Cluster in remote_servers whose shards store the readings. Empty means the DSN's server alone."`
	TLS      TLS    `key:"tls" doc:"Encryption of the connections to ClickHouse."`
}

var (
	databaseName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	clusterName  = regexp.MustCompile(`^[A-Za-z0-9_.-]*$`)
)

// Validate implements the check that follows loading.
func (c ClickHouse) Validate() error {
	address, ok := c.DSN.parse()
	switch {
	case !ok:
		return errors.New("dsn: write it as clickhouse://user@host:9000, and percent-encode any special characters of a password")
	case address.Scheme == "http" || address.Scheme == "https":
		return errors.New("dsn: saltline inserts over the native protocol, not HTTP; use clickhouse://host:9000, or clickhouse://host:9440?secure=true")
	case address.Scheme != "clickhouse" && address.Scheme != "tcp":
		return errors.New("dsn: must start with clickhouse://")
	case !databaseName.MatchString(c.Database):
		return fmt.Errorf("database: %q is not a name of letters, digits and underscores", c.Database)
	case !clusterName.MatchString(c.Cluster):
		return fmt.Errorf("cluster: %q is not a name of letters, digits, dots, dashes and underscores", c.Cluster)
	}
	return nil
}
