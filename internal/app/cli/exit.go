package cli

import (
	"errors"
	"fmt"
	"net"
)

// The exit codes of every command.
const (
	ExitOK          = 0
	ExitFailure     = 1
	ExitUsage       = 2
	ExitConfig      = 3
	ExitUnavailable = 4
	ExitData        = 5
	ExitInterrupted = 130
)

const exitCodesHelp = `Exit codes:
  0    success
  1    failure
  2    bad command line
  3    bad settings
  4    Kafka or ClickHouse cannot be reached
  5    the command ran, and some data was refused or did not match
  130  interrupted`

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// Exit returns err marked to end the process with the given code, or nil if err is nil.
func Exit(code int, err error) error {
	if err == nil {
		return nil
	}
	return exitError{err, code}
}

// Usagef returns an error about the command line.
func Usagef(format string, args ...any) error { return Exit(ExitUsage, fmt.Errorf(format, args...)) }

func exitCode(err error) int {
	if marked, ok := errors.AsType[exitError](err); ok {
		return marked.code
	}
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return ExitUnavailable
	}
	return ExitFailure
}
