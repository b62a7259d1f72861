// Package embedded runs Kafka and ClickHouse on loopback with nothing installed.
//
// Both speak their real protocols and are reached through the same clients as in
// production. The broker is franz-go's kfake, inside this process. ClickHouse is
// the real engine, in child processes that are this executable started again.
// It has no Keeper, no system.query_log and no custom settings, whatever their prefix.
package embedded

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/saltline/saltline/internal/app/listen"
)

const (
	// never is as long as fits a Duration with room to spare.
	never = 200 * 365 * 24 * time.Hour
	// segmentBytes is small because disk is given back a segment at a time.
	segmentBytes = 16 << 20
	// minSessionTimeout lets a group on one machine notice a dead member quickly.
	minSessionTimeout = 100 * time.Millisecond
)

// BrokerOptions says how to run a broker.
type BrokerOptions struct {
	Dir  string // "" keeps everything in memory
	Port int    // 0 takes a free one
	// NoSync acknowledges records before they are on disk, as Kafka does. They
	// then survive the process, but not the machine.
	NoSync bool
}

// Broker is a running Kafka broker. Close stops it.
//
// It expires nothing by itself. Not offsets, because a group that lost them cannot
// tell what it has stored. And not records, because kfake's cleaner can empty a
// partition, which then restarts at offset 0.
type Broker struct{ *kfake.Cluster }

// StartBroker starts a broker, with whatever an earlier one left in its folder.
func StartBroker(ctx context.Context, options BrokerOptions, extra ...kfake.Opt) (*Broker, error) {
	listener, err := listen.TCP(ctx, Loopback(options.Port), "--kafka-port")
	if err != nil {
		return nil, err
	}
	settings := []kfake.Opt{
		kfake.NumBrokers(1),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return listener, nil }),
		kfake.ClusterID("saltline"),
		kfake.DataDir(options.Dir),
		kfake.GroupMinSessionTimeout(minSessionTimeout),
		kfake.BrokerConfigs(map[string]string{
			"offsets.retention.minutes": strconv.Itoa(int(never.Minutes())),
			"log.cleaner.backoff.ms":    strconv.FormatInt(never.Milliseconds(), 10),
			"log.segment.bytes":         strconv.Itoa(segmentBytes),
		}),
	}
	if !options.NoSync {
		settings = append(settings, kfake.SyncWrites())
	}
	cluster, err := kfake.NewCluster(append(settings, extra...)...)
	if err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("start the Kafka broker: %w", err)
	}
	return &Broker{cluster}, nil
}

// Addr returns the broker's host:port.
func (b *Broker) Addr() string { return b.ListenAddrs()[0] }
