package connect_test

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/testenv"
)

// terminateTLS puts TLS in front of the embedded server, which has none of its own.
func terminateTLS(t *testing.T, certificate tls.Certificate, server string) string {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		t.Fatal(err)
	}
	var relays sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); relays.Wait() })
	relay := func(to, from net.Conn) { _, _ = io.Copy(to, from); _ = to.Close() }
	relays.Go(func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			inner, err := net.Dial("tcp", server)
			if err != nil {
				t.Error(err)
				return
			}
			relays.Go(func() { relay(inner, outer) })
			relays.Go(func() { relay(outer, inner) })
		}
	})
	return listener.Addr().String()
}

func TestPasswordOverTLS(t *testing.T) {
	cluster, certificate := testenv.PrivateClickHouse(t, 1), testenv.NewCertificate(t)
	address := terminateTLS(t, certificate.Pair, cluster.Servers[0].Addr())
	cfg := cluster.Config()
	cfg.DSN, cfg.TLS.CAFile = config.DSN("clickhouse://saltline:sesame@"+address), certificate.CertFile
	var user string
	if err := testenv.ClickHouseConn(t, cfg).QueryRow(t.Context(), "SELECT currentUser()").Scan(&user); err != nil || user != "saltline" {
		t.Fatalf("got %q, %v", user, err)
	}

	for want, spoil := range map[string]func(*config.ClickHouse){
		"Authentication failed":        func(c *config.ClickHouse) { c.Password = "" },
		"failed to verify certificate": func(c *config.ClickHouse) { c.TLS = config.TLS{Enabled: true} },
		"not HTTP":                     func(c *config.ClickHouse) { c.DSN = config.DSN("http://saltline:sesame@" + address) },
		"percent-encode":               func(c *config.ClickHouse) { c.DSN = config.DSN("clickhouse://saltline:sesame/%@" + address) },
	} {
		spoiled := cfg
		spoil(&spoiled)
		_, err := connect.ClickHouse(t.Context(), spoiled)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("got %v, want %q and no password", err, want)
		}
	}
}
