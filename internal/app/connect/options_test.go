package connect_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"strings"
	"sync/atomic"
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

// dialer returns a function that connects anew with options that were made once.
func dialer(t *testing.T, cfg config.Kafka) func() error {
	options, err := connect.KafkaOptions(cfg)
	testenv.Must(t, err)
	return func() error {
		client, err := kgo.NewClient(options...)
		testenv.Must(t, err)
		defer client.Close()
		return client.Ping(t.Context())
	}
}

func TestRenewedCertificatesNeedNoRestart(t *testing.T) {
	t.Parallel()
	server, client, trusted := testenv.NewCertificate(t), testenv.NewCertificate(t), testenv.NewCertificate(t)
	newServer, newClient := testenv.NewCertificate(t), testenv.NewCertificate(t)
	listening, err := config.ServerTLS{CertFile: server.CertFile, KeyFile: server.KeyFile}.Server()
	testenv.Must(t, err)
	var presented atomic.Pointer[x509.Certificate]
	listening.ClientAuth = tls.RequireAnyClientCert
	listening.VerifyConnection = func(state tls.ConnectionState) error { presented.Store(state.PeerCertificates[0]); return nil }
	_, cfg := testenv.PrivateKafka(t, kfake.TLS(listening))
	cfg.TLS = config.TLS{CAFile: trusted.CertFile, CertFile: client.CertFile, KeyFile: client.KeyFile}
	dial := dialer(t, cfg)
	for _, step := range []struct {
		what, file, from string
		connects         bool
		client           testenv.Certificate
	}{
		{"the authority", trusted.CertFile, server.CertFile, true, client},
		{"the server's certificate without its key", server.CertFile, newServer.CertFile, true, client},
		{"the server's key", server.KeyFile, newServer.KeyFile, false, client},
		{"the authority again", trusted.CertFile, newServer.CertFile, true, client},
		{"the client's key without its certificate", client.KeyFile, newClient.KeyFile, true, client},
		{"the client's certificate", client.CertFile, newClient.CertFile, true, newClient},
	} {
		content, err := os.ReadFile(step.from)
		testenv.Must(t, errors.Join(err, os.WriteFile(step.file, content, 0o600)))
		if err := dial(); (err == nil) != step.connects || !presented.Load().Equal(step.client.Pair.Leaf) {
			t.Fatalf("after renewing %s: the wrong client certificate, or %v", step.what, err)
		}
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
