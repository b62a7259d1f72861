package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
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

// Client reads the files and returns the configuration to dial with, which is
// nil if TLS is off.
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
