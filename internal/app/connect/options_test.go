package connect_test

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
)

func expectRoundTrip(t *testing.T, cfg config.Kafka) {
	t.Helper()
	client := testenv.KafkaClient(t, cfg, kgo.DefaultProduceTopic(cfg.Topic), kgo.ConsumeTopics(cfg.Topic))
	_, err := topic.Ensure(t.Context(), client, connect.ReadingsTopic(cfg))
	testenv.Must(t, err)
	testenv.Must(t, client.ProduceSync(t.Context(), kgo.StringRecord("hello")).FirstErr())
	client.ForceMetadataRefresh()
	if records := client.PollFetches(t.Context()).Records(); len(records) != 1 || string(records[0].Value) != "hello" {
		t.Errorf("read back %v", records)
	}
}

func expectRefusal(t *testing.T, cfg config.Kafka, want string) {
	t.Helper()
	client, err := connect.Kafka(t.Context(), cfg)
	if err == nil {
		client.Close()
		t.Fatalf("connected with %+v", cfg)
	}
	if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
		t.Errorf("got %q, want %q and no password", err, want)
	}
}

func TestSASLOverTLS(t *testing.T) {
	t.Parallel()
	certificate := testenv.NewCertificate(t)
	for _, mechanism := range []string{config.SASLPlain, config.SASLScramSHA256, config.SASLScramSHA512} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			_, cfg := testenv.PrivateKafka(t, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{certificate.Pair}}),
				kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(mechanism), "pipeline", "open sesame"))
			cfg.TLS.CAFile = certificate.CertFile
			cfg.SASL = config.SASL{Mechanism: mechanism, User: "pipeline", Password: "open sesame"}
			expectRoundTrip(t, cfg)

			cfg.SASL.Password = "close sesame"
			expectRefusal(t, cfg, "kafka.sasl")
		})
	}
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	server, client := testenv.NewCertificate(t), testenv.NewCertificate(t)
	clients := x509.NewCertPool()
	clients.AddCert(client.Pair.Leaf)
	_, cfg := testenv.PrivateKafka(t, kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{server.Pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients,
	}))
	cfg.TLS = config.TLS{CAFile: server.CertFile, CertFile: client.CertFile, KeyFile: client.KeyFile}
	expectRoundTrip(t, cfg)

	for _, refused := range []struct {
		tls  config.TLS
		want string
	}{
		{config.TLS{}, "kafka.tls"},
		{config.TLS{CAFile: server.CertFile}, "kafka.tls"},
		{config.TLS{Enabled: true}, "failed to verify certificate"},
		{config.TLS{CAFile: server.CertFile, ServerName: "other.invalid"}, "not other.invalid"},
		{config.TLS{CAFile: server.KeyFile}, "kafka.tls.ca_file"},
	} {
		cfg.TLS = refused.tls
		expectRefusal(t, cfg, refused.want)
	}
}
