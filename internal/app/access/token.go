// Package access decides who may write, read and administer.
//
// Tokens live in a Kafka topic, as hashes, so that every gateway and console
// sees a new or revoked token at once and no config file lists them. A [Store]
// follows that topic, and a [Guard] applies the access mode to one listener.
package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Scope is what a token may do.
type Scope string

// Admin includes the other two scopes. Write and Read do not include each other.
const (
	Write Scope = "write"
	Read  Scope = "read"
	Admin Scope = "admin"
)

// ReadDevices is no token's scope. A handler asks for it in place of Read if it shows only the devices
// that the token covers. Read refuses a limited token, so a handler that does not filter cannot leak.
const ReadDevices Scope = "read-devices"

// secretPrefix tells our secrets from the placeholders that Influx and MQTT
// clients send to a listener that asks for none. With it a secret has 30
// characters, which fits the 32 that small firmware keeps for a password.
const secretPrefix = "slt_"

// Token describes a secret without revealing it.
type Token struct {
	// ID is derived from the secret's hash, and is safe to show and log.
	ID    string `json:"id"`
	Scope Scope  `json:"scope"`
	// Device limits a write or read token to one device, and Prefix to the devices
	// whose ids start with it. With neither, it covers every device.
	Device  string    `json:"device,omitempty"`
	Prefix  string    `json:"prefix,omitempty"`
	Name    string    `json:"name,omitempty"`
	Created time.Time `json:"created"`
}

// Validate reports whether the scope and its limits make sense together.
func (t *Token) Validate() error {
	switch {
	case t.Scope != Write && t.Scope != Read && t.Scope != Admin:
		return fmt.Errorf("unknown scope %q: use write, read or admin", t.Scope)
	case t.Device != "" && t.Prefix != "":
		return errors.New("a token is for one device or for a prefix, not both")
	case t.Scope == Admin && t.Limited():
		return errors.New("an admin token covers every device: only a write or read token takes a device or a prefix")
	}
	return nil
}

// Limited reports whether there are devices that the token does not cover.
func (t *Token) Limited() bool { return t.Device != "" || t.Prefix != "" }

// Covers reports whether the device is within the token's limits.
func (t *Token) Covers(device string) bool {
	if t.Device != "" {
		return device == t.Device
	}
	return strings.HasPrefix(device, t.Prefix)
}

// digest stands for a secret. A secret is 130 random bits, so there is nothing
// for a salt or a slow hash to protect, and a map lookup by digest leaks
// nothing useful through its timing.
type digest [sha256.Size]byte

func newSecret() string { return secretPrefix + rand.Text() }

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

func (d digest) id() string { return hex.EncodeToString(d[:8]) }

// IDOf returns the token id that text stands for, be it an id or a secret.
func IDOf(text string) string {
	if strings.HasPrefix(text, secretPrefix) {
		return digestOf(text).id()
	}
	return text
}

// PresentedID returns the id of the token that a credential is the secret of, known or not.
// For any other credential, such as a password of another system, it returns "".
func PresentedID(credential string) string {
	if !strings.HasPrefix(credential, secretPrefix) {
		return ""
	}
	return IDOf(credential)
}

var secretPattern = regexp.MustCompile(secretPrefix + `[A-Z2-7]+`)

// Redact hides the secrets in text.
func Redact(text string) string {
	if !strings.Contains(text, secretPrefix) {
		return text
	}
	return secretPattern.ReplaceAllString(text, secretPrefix+"…")
}
