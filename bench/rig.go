package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/local/embedded"
)

// rig is the binaries, the broker and a temporary folder.
type rig struct {
	options
	ctx    context.Context
	dir    string
	engine string
	kafka  config.Kafka
	admin  *kgo.Client
	broker *embedded.Broker // Nil with other brokers.
}

func newRig(ctx context.Context, o options) (_ *rig, err error) {
	r := &rig{options: o, ctx: ctx, kafka: config.Default().Kafka}
	if r.dir, err = os.MkdirTemp("", "saltline-bench-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	const commands = "github.com/saltline/saltline/cmd/"
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", r.dir, commands+"producer", commands+"ingest", commands+"saltline").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build: %w\n%s", err, output)
	}
	if r.engine, err = embedded.Engine(ctx, os.Stderr); err != nil {
		return nil, err
	}
	if r.kafka.Brokers = strings.Split(o.brokers, ","); o.brokers == "" {
		if r.broker, err = embedded.StartBroker(ctx, embedded.BrokerOptions{Dir: filepath.Join(r.dir, "kafka"), NoSync: !o.brokerSync}); err != nil {
			return nil, err
		}
		r.kafka.Brokers = []string{r.broker.Addr()}
	}
	r.admin, err = connect.Kafka(ctx, r.kafka)
	return r, err
}

func (r *rig) close() {
	if r.admin != nil {
		r.admin.Close()
	}
	if r.broker != nil {
		r.broker.Close()
	}
	_ = os.RemoveAll(r.dir)
}

// withTopic gives use the default settings with a new, empty topic.
func (r *rig) withTopic(w workload, use func(config.Config) error) error {
	cfg := config.Default()
	cfg.Kafka = r.kafka
	cfg.Kafka.Topic, cfg.Kafka.Partitions = uniqueName(), w.partitions
	if _, err := topic.Ensure(r.ctx, r.admin, connect.ReadingsTopic(cfg.Kafka)); err != nil {
		return err
	}
	err := use(cfg)
	_, deleteErr := kadm.NewClient(r.admin).DeleteTopic(context.WithoutCancel(r.ctx), cfg.Kafka.Topic)
	return errors.Join(err, deleteErr)
}

func uniqueName() string { return "bench_" + strings.ToLower(rand.Text()[:10]) }

// store is a ClickHouse of its own for one run, with saltline's tables and a new group to fill them.
type store struct {
	rig     *rig
	config  config.Config
	servers []*embedded.Server
	// shards has a connection to each server.
	shards []driver.Conn
}

func (r *rig) withStore(cfg config.Config, shards int, use func(*store) error) error {
	dir := filepath.Join(r.dir, uniqueName())
	defer os.RemoveAll(dir)
	// ClickHouse merges the files of conf.d into its configuration.
	extra := filepath.Join(dir, "shard-1", "conf.d")
	if err := errors.Join(os.MkdirAll(extra, 0o750), os.WriteFile(filepath.Join(extra, "kafka.xml"), []byte(engineClientSettings), 0o600)); err != nil {
		return err
	}
	servers, err := embedded.StartClickHouse(r.ctx, embedded.ClickHouseOptions{Engine: r.engine, Dir: dir, Shards: shards, Passwords: embedded.NewPasswords()})
	if err != nil {
		return err
	}
	defer servers.Close()
	cfg.ClickHouse, cfg.Kafka.Group = servers.Config(), uniqueName()
	s := &store{rig: r, config: cfg, servers: servers.Servers}
	for _, server := range servers.Servers {
		conn, err := connect.ClickHouse(r.ctx, server.Config())
		if err != nil {
			return err
		}
		defer conn.Close()
		s.shards = append(s.shards, conn)
	}
	migrate, err := r.start(cfg, "ingest", "migrate")
	if err != nil {
		return err
	}
	if _, err := migrate.wait(); err != nil {
		return err
	}
	return use(s)
}

// sum adds up a query's one number over the shards.
func (s *store) sum(query string) (total float64, err error) {
	for _, shard := range s.shards {
		var part float64
		if err := shard.QueryRow(s.rig.ctx, "SELECT toFloat64(ifNull(("+query+"), 0))").Scan(&part); err != nil {
			return 0, err
		}
		total += part
	}
	return total, nil
}

// cpu is what the servers have used so far, merges included. It is 0 on a system with no /proc.
func (s *store) cpu() (used time.Duration) {
	const userField, tick = 11, 10 * time.Millisecond
	for _, server := range s.servers {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", server.Pid()))
		if _, afterName, ok := strings.Cut(string(stat), ") "); ok {
			for _, field := range strings.Fields(afterName)[userField : userField+2] {
				ticks, _ := strconv.Atoi(field)
				used += time.Duration(ticks) * tick
			}
		}
	}
	return used
}

const (
	readingsTable = "saltline." + schema.ReadingsTable
	// mergesQuiet is how long no merge must be seen for them to count as ended.
	mergesQuiet = 2 * time.Second
)

// fill times the wait until a table has a row for each reading and its last merge has ended.
func (s *store) fill(table string, readings int, started time.Time) (result, error) {
	before := s.cpu()
	err := s.rig.await("the rows", 10*time.Millisecond*time.Duration(len(s.shards)), func() (bool, error) {
		rows, err := s.sum("SELECT count() FROM " + table)
		if done := rows / float64(readings); done > 0 && done < 0.9 {
			// Asking costs the cores that are being measured, so it is seldom until the end is near.
			time.Sleep(min(time.Duration(float64(time.Since(started))*(0.9-done)/done/3), 500*time.Millisecond))
		}
		return int(rows) >= readings, err
	})
	if err != nil {
		return result{}, err
	}
	return s.settle(readings, started, before)
}

// settle returns the time and the servers' CPU, from the given ones until the merges have ended.
func (s *store) settle(readings int, started time.Time, before time.Duration) (result, error) {
	ended, used := time.Now(), s.cpu()
	err := s.rig.await("the merges", 100*time.Millisecond, func() (bool, error) {
		merges, err := s.sum("SELECT count() FROM system.merges")
		if merges > 0 {
			ended, used = time.Now(), s.cpu()
		}
		return time.Since(ended) > mergesQuiet, err
	})
	return result{readings: readings, took: ended.Sub(started), serverCPU: used - before}, err
}

// check compares what analysts see with what was sent.
func (s *store) check(want totals) error {
	var got totals
	if err := s.shards[0].QueryRow(s.rig.ctx, "SELECT count(), ifNull(sum(value), 0) FROM saltline.readings").Scan(&got.rows, &got.sum); err != nil {
		return err
	}
	return want.compare(got)
}

func (r *rig) await(what string, every time.Duration, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(r.ctx, 10*time.Minute)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", what, ctx.Err())
		case <-time.After(every):
		}
	}
}
