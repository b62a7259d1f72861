package config

import "fmt"

// The access modes.
const (
	AccessAuto  = "auto"
	AccessToken = "token"
	AccessOpen  = "open"
)

// Access says who needs a token.
type Access struct {
	Mode string `key:"mode" default:"auto" doc:"auto: a token is needed on any listener that is not bound to loopback. token: it is needed on loopback too, as behind a proxy. open: anyone who can connect may do anything."`
}

// Validate implements the check that follows loading.
func (a Access) Validate() error {
	if a.Mode != AccessAuto && a.Mode != AccessToken && a.Mode != AccessOpen {
		return fmt.Errorf("mode: %q is not auto, token or open", a.Mode)
	}
	return nil
}
