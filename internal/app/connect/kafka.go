// Package connect turns the settings into clients of Kafka and ClickHouse.
package connect

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
)

// dialTimeout is franz-go's default.
const dialTimeout = 10 * time.Second

// KafkaOptions returns what any client needs to reach the cluster: brokers, TLS and SASL.
func KafkaOptions(cfg config.Kafka) ([]kgo.Opt, error) {
	if cfg.SASL.Kind() == config.SASLMSKIAM {
		cfg.TLS.Enabled = true // MSK has it on no other listener.
	}
	dial, err := cfg.TLS.Dialer(dialTimeout)
	if err != nil {
		return nil, fmt.Errorf("kafka.tls.%w", err)
	}
	options := []kgo.Opt{kgo.SeedBrokers(cfg.Brokers...), kgo.ClientID("saltline"), kgo.Dialer(dial)}
	mechanism, err := login(cfg.SASL)
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	return options, err
}

// Kafka returns a client that has reached a broker, or an error that says
// which settings to check.
func Kafka(ctx context.Context, cfg config.Kafka, extra ...kgo.Opt) (*kgo.Client, error) {
	options, err := KafkaOptions(cfg)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(options, extra...)...)
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	if err := PingKafka(ctx, cfg, client); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// PingKafka returns nil if a broker answers, or else an error that says which settings to check.
func PingKafka(ctx context.Context, cfg config.Kafka, client *kgo.Client) error {
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("cannot reach Kafka at %s (start 'saltline up', or check kafka.brokers, kafka.tls and kafka.sasl): %w",
			strings.Join(cfg.Brokers, ","), err)
	}
	return nil
}

// KafkaLogger is the option that passes a client's warnings and errors on to log.
func KafkaLogger(log *slog.Logger) kgo.Opt { return kgo.WithLogger(clientLogger{log}) }

type clientLogger struct{ log *slog.Logger }

func (clientLogger) Level() kgo.LogLevel { return kgo.LogLevelWarn }

func (l clientLogger) Log(_ kgo.LogLevel, message string, attributes ...any) {
	l.log.Warn("kafka client: "+message, attributes...)
}
