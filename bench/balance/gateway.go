package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/support/pause"
)

// buildProducer builds the command in dir, and returns its path.
func buildProducer(ctx context.Context, dir string) (string, error) {
	path := filepath.Join(dir, "producer")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/saltline/saltline/cmd/producer").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the producer: %w\n%s", err, output)
	}
	return path, nil
}

// startGateway runs 'producer serve' in the group until ctx ends, and returns its URL once it is ready.
func startGateway(ctx context.Context, group *errgroup.Group, producer string, cfg config.Config) (string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	cfg.Gateway.Listen, cfg.MQTT.Listen = free.Addr().String(), "off"
	var settings bytes.Buffer
	if err := errors.Join(free.Close(), cfg.Export(&settings)); err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, producer, "serve", "--config", "/dev/stdin", "--log-level", "warn")
	command.Stdin, command.Stderr = &settings, os.Stderr
	group.Go(func() error {
		if err := command.Run(); ctx.Err() == nil {
			return fmt.Errorf("a gateway ended: %w", err)
		}
		return nil
	})
	url := "http://" + cfg.Gateway.Listen
	for pause.For(ctx, 50*time.Millisecond) == nil {
		if response, err := sender.Get(url + "/readyz"); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			return url, nil
		}
	}
	return "", ctx.Err()
}
