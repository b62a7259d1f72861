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
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/saltline/saltline/internal/app/listen"
)

const (
	// never is as long as fits a Duration with room to spare.
	never = 200 * 365 * 24 * time.Hour
	// segmentBytes is small because each partition's newest segment cannot be deleted, and
	// one full of single readings takes twice its size in memory to load.
	segmentBytes = 2 << 20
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

	syncFile func(*os.File) error // replaces the real sync in tests
}

// Broker is a running Kafka broker. Close stops it.
//
// It expires nothing by itself. Not offsets, because a group that lost them cannot
// tell what it has stored. And not records, because kfake's cleaner can empty a
// partition, which then restarts at offset 0.
type Broker struct {
	*kfake.Cluster
	disk     *disk // nil in memory
	sessions *sessionKeeper
}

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
		kfake.GroupMinSessionTimeout(minSessionTimeout),
		kfake.BrokerConfigs(map[string]string{
			"offsets.retention.minutes": strconv.Itoa(int(never.Minutes())),
			"log.cleaner.backoff.ms":    strconv.FormatInt(never.Milliseconds(), 10),
			"log.segment.bytes":         strconv.Itoa(segmentBytes),
		}),
	}
	b := &Broker{}
	if options.Dir != "" {
		if b.disk, err = openDisk(ctx, options); err != nil {
			_ = listener.Close()
			return nil, fmt.Errorf("open the Kafka broker's folder: %w", err)
		}
		defer context.AfterFunc(ctx, b.disk.stopWaiting)()
		files := &brokerFiles{disk: b.disk, latest: map[string][]byte{}}
		defer files.unmapSegments()
		listener = durableListener{listener, b.disk}
		settings = append(settings, kfake.DataDir(b.disk.dir), files.option())
	}
	if b.Cluster, err = kfake.NewCluster(append(settings, extra...)...); err != nil {
		_ = listener.Close()
		if b.disk != nil {
			b.disk.close()
		}
		return nil, fmt.Errorf("start the Kafka broker: %w", err)
	}
	b.sessions = keepSessions(b.Cluster)
	return b, nil
}

// Close stops the broker. Closing again does nothing.
func (b *Broker) Close() {
	if b.disk != nil {
		b.disk.stopWaiting()
		defer b.disk.close()
	}
	b.sessions.stop()
	b.Cluster.Close()
}

// Watch returns nil when ctx ends, or sooner the error with which the broker's disk failed.
// The broker has then answered for the last time. It must have a folder.
func (b *Broker) Watch(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-b.disk.alive.Done():
		return fmt.Errorf("the Kafka broker's disk failed, so it has stopped answering: %w", context.Cause(b.disk.alive))
	}
}

// Freeze calls use while nothing in the broker's folder changes. The files are then as a kill
// would leave them, and whole without the [JournalFile]. The broker must have a folder.
func (b *Broker) Freeze(use func() error) error {
	b.disk.changing.Lock()
	defer b.disk.changing.Unlock()
	return use()
}

// Addr returns the broker's host:port.
func (b *Broker) Addr() string { return b.ListenAddrs()[0] }
