package config

import (
	"fmt"
	"io"
	"net/url"
	"strings"
)

const redacted = "REDACTED"

// confidential is a setting that prints redacted. Beside its key there is
// always KEY_file, which names a file that holds the value.
type confidential interface{ Reveal() string }

// Secret is a password or token. It is redacted however it is printed, logged
// or marshalled.
type Secret string

// Reveal returns the secret itself.
func (s Secret) Reveal() string { return string(s) }

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return redacted
}

// Format redacts under every verb, including the ones that bypass String.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// MarshalText implements encoding.TextMarshaler.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// DSN is a URL that may hold a password, which is redacted like a [Secret].
type DSN string

// Reveal returns the URL with its password.
func (d DSN) Reveal() string { return string(d) }

// parse gives no error, because that would quote the password.
func (d DSN) parse() (*url.URL, bool) {
	address, err := url.Parse(string(d))
	// An @ past the host is the end of a password with an unescaped /, ? or #.
	return address, err == nil && address.Host != "" && !strings.Contains(address.Path+address.RawQuery+address.Fragment, "@")
}

func (d DSN) String() string {
	if d == "" {
		return ""
	}
	address, ok := d.parse()
	if !ok {
		return redacted
	}
	if _, ok := address.User.Password(); ok {
		address.User = url.UserPassword(address.User.Username(), redacted)
	}
	query := address.Query()
	for name := range query {
		if name == "password" || name == "http_proxy" {
			query.Set(name, redacted)
		}
	}
	address.RawQuery = query.Encode()
	return address.String()
}

// Format redacts under every verb, including the ones that bypass String.
func (d DSN) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, d.String()) }

// MarshalText implements encoding.TextMarshaler.
func (d DSN) MarshalText() ([]byte, error) { return []byte(d.String()), nil }
