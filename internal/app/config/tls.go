package config

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"
)

// TLS is the client's side of an encrypted connection.
type TLS struct {
	Enabled    bool   `key:"enabled" doc:"Connect with TLS. Any other setting of this section turns it on too."`
	CAFile     string `key:"ca_file" doc:"PEM file of the authorities to trust, instead of the system's."`
	CertFile   string `key:"cert_file" doc:"PEM file of a client certificate."`
	KeyFile    string `key:"key_file" doc:"PEM file of the client certificate's key."`
	ServerName string `key:"server_name" doc:"Name to expect in the server's certificate, if it is not the host's."`
}

// Validate implements the check that follows loading.
func (t TLS) Validate() error {
	if (t.CertFile == "") != (t.KeyFile == "") {
		return errors.New("cert_file: must be set together with key_file")
	}
	return nil
}

// Client reads the files and returns a configuration of them as they are now,
// which is nil if TLS is off.
func (t TLS) Client() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	client := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CAFile != "" {
		authorities, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		client.RootCAs = x509.NewCertPool()
		if !client.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cert_file: %w", err)
		}
		client.Certificates = []tls.Certificate{certificate}
	}
	return client, nil
}

// DialFunc opens a connection, as net.Dialer.DialContext does.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Dialer returns a function that connects with the files as they are at that
// time, or without TLS if that is off.
func (t TLS) Dialer(timeout time.Duration) (DialFunc, error) {
	plain := &net.Dialer{Timeout: timeout}
	if t == (TLS{}) {
		return plain.DialContext, nil
	}
	current, err := t.reloading()
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return (&tls.Dialer{NetDialer: plain, Config: current()}).DialContext(ctx, network, address)
	}, err
}

// reloading returns a function that gives the configuration of the files as they
// are when it is called. While they are unusable, as between the writing of a new
// certificate and of its key, it gives the last that was good.
func (t TLS) reloading() (current func() *tls.Config, err error) {
	var mu sync.Mutex
	seen := t.contents()
	good, err := t.Client()
	return func() *tls.Config {
		mu.Lock()
		defer mu.Unlock()
		// Reading the files costs far less than the handshake that follows.
		if now := t.contents(); !bytes.Equal(now, seen) {
			seen = now
			if renewed, err := t.Client(); err == nil {
				good = renewed
			} else {
				slog.Warn("keeping the old TLS certificates, as the new ones cannot be used", "cert_file", t.CertFile, "ca_file", t.CAFile, "error", err)
			}
		}
		return good
	}, err
}

func (t TLS) contents() (all []byte) {
	for _, path := range []string{t.CAFile, t.CertFile, t.KeyFile} {
		content, _ := os.ReadFile(path) // Client reports a file that is named and missing.
		all = append(all, content...)
	}
	return all
}

// ServerTLS is a listener's side of an encrypted connection.
type ServerTLS struct {
	CertFile string `key:"cert_file" doc:"PEM file of the server's certificate and its chain."`
	KeyFile  string `key:"key_file" doc:"PEM file of the certificate's key."`
}

// Validate implements the check that follows loading.
func (t ServerTLS) Validate() error {
	return TLS{CertFile: t.CertFile, KeyFile: t.KeyFile}.Validate()
}

// Server returns the configuration to listen with, which is nil if TLS is off.
// Each handshake uses the files as they are at that time.
func (t ServerTLS) Server() (*tls.Config, error) {
	if t == (ServerTLS{}) {
		return nil, nil
	}
	current, err := TLS{CertFile: t.CertFile, KeyFile: t.KeyFile}.reloading() // Both sides hold a certificate alike.
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &current().Certificates[0], nil },
	}, nil
}
