package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
)

// onUp makes a contender that loads 'saltline up' as it comes: with fsync, its own collector
// settings, and ingest and ClickHouse storing on the same cores. It times the acknowledgements.
func (r *rig) onUp(w workload, load func(config.Config) error) contender {
	want := w.totals()
	return contender{"saltline up", func() (measured result, err error) {
		dir := filepath.Join(r.dir, uniqueName())
		defer os.RemoveAll(dir)
		gateway, gatewayErr := r.freeAddress()
		mqtt, mqttErr := r.freeAddress()
		if err := errors.Join(gatewayErr, mqttErr); err != nil {
			return measured, err
		}
		up, err := r.startCommand(exec.CommandContext(r.ctx, filepath.Join(r.dir, "saltline"),
			"up", "--data", dir, "--free-ports", "--listen", gateway, "--mqtt-listen", mqtt))
		if err != nil {
			return measured, err
		}
		defer up.kill()
		if err := up.await("saltline up", func() bool { return strings.Contains(up.output(), "\nready") }); err != nil {
			return measured, err
		}
		cfg, err := config.Load(filepath.Join(dir, config.FileName), nil)
		if err != nil {
			return measured, err
		}
		cfg.Gateway.Listen, cfg.MQTT.Listen = gateway, mqtt

		started := time.Now()
		if err := load(cfg); err != nil {
			return measured, err
		}
		measured.readings, measured.took = w.readings, time.Since(started)
		if err := r.checkStored(cfg, w, want); err != nil {
			return measured, err
		}
		err = up.stop(&measured)
		return measured, err
	}}
}

// checkStored waits until a running ingest has stored the workload, and checks it.
func (r *rig) checkStored(cfg config.Config, w workload, want totals) error {
	conn, err := connect.ClickHouse(r.ctx, cfg.ClickHouse)
	if err != nil {
		return err
	}
	defer conn.Close()
	s := &store{rig: r, config: cfg, shards: []driver.Conn{conn}}
	if _, err := s.fill(readingsTable, w.readings, time.Now()); err != nil {
		return err
	}
	return s.check(want)
}
