package embedded

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"text/template"

	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/app/config"
)

// The names that every embedded ClickHouse has.
const (
	ClusterName = "saltline"
	WriterUser  = "saltline"
	AnalystUser = "analyst"
)

//go:embed server.xml
var serverTemplate string

// Passwords are those of the two users.
type Passwords struct {
	Writer  string `json:"writer"`
	Analyst string `json:"analyst"`
}

// NewPasswords returns random passwords.
func NewPasswords() Passwords { return Passwords{Writer: rand.Text(), Analyst: rand.Text()} }

// ClickHouseOptions says how to run ClickHouse.
type ClickHouseOptions struct {
	Engine    string // from [Engine]
	Dir       string // holds a folder for each shard
	Shards    int    // may grow from one start to the next
	Passwords Passwords
	// The first shard's ports. 0 takes a free one, as the other shards do.
	Port, HTTPPort int
	// Discard is the absolute path of a temporary folder, or "". The servers
	// delete it if this process ends without Close.
	Discard string
}

// ClickHouse is a running cluster with one server for each shard.
type ClickHouse struct{ Servers []*Server }

// StartClickHouse starts the servers and waits until all of them answer.
func StartClickHouse(ctx context.Context, options ClickHouseOptions) (*ClickHouse, error) {
	var err error
	if options.Dir, err = filepath.Abs(options.Dir); err != nil {
		return nil, err
	}
	cluster := &ClickHouse{}
	port, httpPort := options.Port, options.HTTPPort
	for shard := 1; shard <= options.Shards; shard++ {
		server := &Server{options: options, dir: filepath.Join(options.Dir, fmt.Sprintf("shard-%d", shard))}
		if server.port, err = choosePort(ctx, port, "--clickhouse-port"); err != nil {
			return nil, err
		}
		if server.httpPort, err = choosePort(ctx, httpPort, "--clickhouse-http-port"); err != nil {
			return nil, err
		}
		cluster.Servers = append(cluster.Servers, server)
		port, httpPort = 0, 0
	}
	starting, ctx := errgroup.WithContext(ctx)
	for _, server := range cluster.Servers {
		starting.Go(func() error {
			if err := cluster.configure(server); err != nil {
				return err
			}
			return server.Start(ctx)
		})
	}
	if err := starting.Wait(); err != nil {
		cluster.Close()
		return nil, err
	}
	return cluster, nil
}

func (c *ClickHouse) configure(server *Server) error {
	values := struct {
		File, Cluster, Writer, Analyst string
		Passwords                      Passwords
		Ports                          []int
	}{server.configFile(), ClusterName, WriterUser, AnalystUser, server.options.Passwords, nil}
	for _, member := range c.Servers {
		values.Ports = append(values.Ports, member.port)
	}
	var text bytes.Buffer
	err := template.Must(template.New("server").Parse(serverTemplate)).Execute(&text, values)
	if err := errors.Join(err, os.MkdirAll(server.dir, 0o700)); err != nil {
		return err
	}
	return os.WriteFile(server.configFile(), text.Bytes(), 0o600)
}

// Config returns the writer's settings for the cluster, through its first
// server. With one shard they name no cluster, as for any single server.
func (c *ClickHouse) Config() config.ClickHouse {
	cfg := c.Servers[0].Config()
	if len(c.Servers) > 1 {
		cfg.Cluster = ClusterName
	}
	return cfg
}

// AnalystConfig is Config for the read-only user, whose queries are capped in
// time and memory.
func (c *ClickHouse) AnalystConfig() config.ClickHouse {
	cfg, first := c.Config(), c.Servers[0]
	cfg.DSN, cfg.Password = first.dsn(AnalystUser), config.Secret(first.options.Passwords.Analyst)
	return cfg
}

// Freeze calls use while every server is suspended. Their files are then as a kill of all at once would leave them.
func (c *ClickHouse) Freeze(use func() error) error {
	if len(c.Servers) == 0 {
		return use()
	}
	rest := ClickHouse{c.Servers[1:]}
	return c.Servers[0].freeze(func() error { return rest.Freeze(use) })
}

// Close ends every server. They need no warning: a MergeTree commits by renaming.
func (c *ClickHouse) Close() {
	for _, server := range c.Servers {
		server.Kill()
	}
}
