package config

import (
	"fmt"
	"io"
	"log/slog"
)

// Log says what is logged and how.
type Log struct {
	Level  slog.Level `key:"level" default:"info" doc:"Least severe level to log: debug, info, warn or error."`
	Format string     `key:"format" default:"text" doc:"Either text or json."`
}

// Validate implements the check that follows loading.
func (l Log) Validate() error {
	if l.Format != "text" && l.Format != "json" {
		return fmt.Errorf("format: %q is neither text nor json", l.Format)
	}
	return nil
}

// Logger returns a logger that writes to w.
func (l Log) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: l.Level}
	if l.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
