package access

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/saltline/saltline/internal/app/config"
)

// The reasons for which a Guard turns a sender away. None quotes the secret.
var (
	errNoToken   = errors.New("this address needs a token: make one with `saltline token create`")
	errBadToken  = errors.New("the token is unknown or revoked")
	errForbidden = errors.New("forbidden")
	ErrNotLoaded = errors.New("the tokens cannot be read from Kafka at the moment")
)

// Guard applies the access mode to one listener.
type Guard struct {
	store     *Store
	anonymous *Grant // nil where a token is required
	// localOnly is set when senders are trusted only for being on this machine.
	localOnly   bool
	crossOrigin http.CrossOriginProtection
}

// Guard returns the guard for a listener that is bound to addr. Off loopback it
// requires a token, unless access.mode is "open".
func (s *Store) Guard(addr net.Addr) *Guard {
	g := &Guard{store: s, localOnly: s.mode == config.AccessAuto && Loopback(addr)}
	if g.localOnly || s.mode == config.AccessOpen {
		g.anonymous = newGrant(Token{Scope: Admin})
	}
	return g
}

// Loopback reports whether only this machine can reach a listener that is bound to addr.
func Loopback(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// Required reports whether senders must present a token.
func (g *Guard) Required() bool { return g.anonymous == nil }

// Authorize returns what the holder of secret may do, if that includes scope.
// Where no token is required, one that is presented is still held to its limits.
func (g *Guard) Authorize(secret string, scope Scope) (*Grant, error) {
	if !strings.HasPrefix(secret, secretPrefix) {
		switch {
		case g.anonymous != nil:
			return g.anonymous, nil
		case secret == "":
			return nil, errNoToken
		}
		return nil, errBadToken
	}
	if g.store.Err() != nil {
		return nil, ErrNotLoaded
	}
	grant := g.store.index.lookup(secret)
	if grant == nil {
		return nil, errBadToken
	}
	if scope == Read && grant.Scope == Read && grant.Limited() {
		return nil, fmt.Errorf("%w: this tells of every device, and token %s may read only some", errForbidden, grant.ID)
	}
	if scope == ReadDevices {
		scope = Read
	}
	if grant.Scope != scope && grant.Scope != Admin {
		return nil, fmt.Errorf("%w: this needs a token with scope %s, and token %s has scope %s", errForbidden, scope, grant.ID, grant.Scope)
	}
	return grant, nil
}

// AuthorizeRequest is Authorize for the secret that [Secret] finds. It also keeps
// pages on other sites from using a visitor's browser to reach a listener that
// asks for no token.
func (g *Guard) AuthorizeRequest(r *http.Request, scope Scope) (*Grant, error) {
	grant, err := g.Authorize(Secret(r), scope)
	if err != nil || grant != g.anonymous {
		return grant, err
	}
	checked := r
	if scope != Write {
		// The check passes every GET. One that reads data is held to the rule for a POST.
		checked = &http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}
	}
	if g.crossOrigin.Check(checked) != nil {
		return nil, fmt.Errorf("%w: a web page on another site needs a token", errForbidden)
	}
	// A page can point its own name at 127.0.0.1 and so pass as the same origin.
	// Browsers name the origin of every POST, so one without is not from a page.
	maybeBrowser := r.Method != http.MethodPost || r.Header.Get("Origin") != ""
	if g.localOnly && maybeBrowser && !namesThisMachine(r.Host) {
		return nil, fmt.Errorf("%w: without a token, use the address localhost or 127.0.0.1", errForbidden)
	}
	return grant, nil
}

func namesThisMachine(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// Secret returns the secret that a request presents: after "Bearer" or "Token"
// in the Authorization header, as the Basic password, or in the query parameter
// "p", which is where InfluxDB 1 clients put it.
func Secret(r *http.Request) string {
	if user, password, ok := r.BasicAuth(); ok {
		return Credential(user, password)
	}
	if _, secret, ok := strings.Cut(r.Header.Get("Authorization"), " "); ok {
		return strings.TrimSpace(secret)
	}
	if r.URL.RawQuery == "" {
		return ""
	}
	return r.URL.Query().Get("p")
}

// Credential picks the secret from a user name and a password. It is normally
// the password, but some firmware can be given only a user name.
func Credential(user, password string) string {
	if strings.HasPrefix(user, secretPrefix) && !strings.HasPrefix(password, secretPrefix) {
		return user
	}
	return password
}

// Status returns the HTTP status for an error from a Guard.
func Status(err error) int {
	switch {
	case errors.Is(err, errForbidden):
		return http.StatusForbidden
	case errors.Is(err, ErrNotLoaded):
		return http.StatusServiceUnavailable
	}
	return http.StatusUnauthorized
}

// CheckDevice returns an error that wraps errForbidden if the grant does not
// cover the device.
func (g *Grant) CheckDevice(device string) error {
	if g.Covers(device) {
		return nil
	}
	if g.Scope == Read {
		return fmt.Errorf("%w: token %s may not read device %.80q", errForbidden, g.ID, device)
	}
	return &DeviceError{strings.Clone(device), fmt.Errorf("%w: token %s may not write as device %.80q", errForbidden, g.ID, device)}
}

// DeviceError says which device a token does not cover.
type DeviceError struct {
	Device string
	error
}

func (e *DeviceError) Unwrap() error { return e.error }
