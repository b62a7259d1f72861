package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/reading"
	"github.com/saltline/saltline/salting"
)

// Defaults of the [Options].
const (
	defaultMaxBufferedBytes = 32 << 20
	defaultTimeout          = 10 * time.Second
	// defaultMaxRecordBytes fits a broker's default limit of 1 MiB.
	defaultMaxRecordBytes = 1_000_000
)

// Options configure a [Publisher]. Only Brokers and Topic are required.
type Options struct {
	// Brokers are the seed brokers, as host:port.
	Brokers []string
	Topic   string
	// Client holds further options for reaching the cluster, such as TLS
	// and SASL. They are given to each client that the publisher opens.
	Client []kgo.Opt

	// Rules say which readings are accepted. Nil means [reading.DefaultRules].
	Rules *reading.Rules
	// MaxRecordBytes bounds the key and value of one reading. Zero means 1 MB.
	MaxRecordBytes int
	// MaxBufferedBytes bounds the memory of the readings that wait for Kafka. Zero means 32 MiB.
	MaxBufferedBytes int64
	// Timeout is how long a batch waits for Kafka before its outcome is called unknown. Zero means 10 s.
	Timeout time.Duration
	// Compression is the codec of the record batches. Nil means snappy, which
	// costs about as much CPU as it saves in copying.
	Compression *kgo.CompressionCodec

	// Strategy must be the same for all publishers to a topic.
	Strategy partitioner.Strategy
	// Salting tunes the planner. The zero value means [salting.DefaultSettings].
	Salting salting.Settings
	// Mode applies unless an operator has set one. Empty means [salting.ModeDefault].
	Mode salting.Mode
	// ControlReplication is the replication factor of the two control topics,
	// if they have to be created. Zero means 3, or the number of brokers if less.
	ControlReplication int

	// Prepare, if set, is called until it succeeds before the topic is first
	// used. It is the place to create the topic.
	Prepare func(context.Context, *kgo.Client) error
	// StartOffline makes [New] succeed while Kafka or the topic is absent.
	// Batches are then refused with [ErrUnavailable] until both are there.
	StartOffline bool

	// Log and Metrics may be nil.
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

func (o Options) withDefaults() Options {
	o.Rules = new(*cmp.Or(o.Rules, new(reading.DefaultRules())))
	o.MaxRecordBytes = cmp.Or(o.MaxRecordBytes, defaultMaxRecordBytes)
	o.MaxBufferedBytes = cmp.Or(o.MaxBufferedBytes, defaultMaxBufferedBytes)
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	o.Compression = cmp.Or(o.Compression, new(kgo.SnappyCompression()))
	o.Salting = cmp.Or(o.Salting, salting.DefaultSettings())
	o.Mode = cmp.Or(o.Mode, salting.ModeDefault)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	return o
}

func (o Options) validate() error {
	switch {
	case len(o.Brokers) == 0 || o.Topic == "":
		return errors.New("set Brokers and Topic")
	case o.MaxRecordBytes < 0 || o.MaxBufferedBytes < 0 || o.Timeout < 0:
		return errors.New("MaxRecordBytes, MaxBufferedBytes and Timeout must not be negative")
	}
	if err := errors.Join(o.Strategy.Validate(), o.Salting.Validate(), o.Mode.Validate()); err != nil {
		return fmt.Errorf("salting: %w", err)
	}
	return nil
}

// maxBackoff is well under franz-go's own 5 s, so that a broker that has come
// back is in use again by the time the publisher says that it is ready.
const maxBackoff = time.Second

// clientOptions returns what all of the publisher's clients share, and then extra.
func (o Options) clientOptions(extra ...kgo.Opt) []kgo.Opt {
	return slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(o.Brokers...),
		kgo.RetryBackoffFn(func(failures int) time.Duration {
			return min(time.Duration(failures)*50*time.Millisecond, maxBackoff)
		}),
		kgo.MetadataMinAge(maxBackoff / 4),
	}, o.Client, extra)
}
