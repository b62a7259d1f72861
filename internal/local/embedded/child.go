package embedded

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/ebitengine/purego"
)

// These variables tell a process that it is a ClickHouse server.
const (
	childEngineVariable  = "SALTLINE_EMBEDDED_ENGINE"
	childDiscardVariable = "SALTLINE_EMBEDDED_DISCARD"
)

const runSymbol = "chdb_query_cmdline"

// A child never gets past this, so that any program that imports the package, a
// test binary too, can be its own server. It also keeps the engine on the main
// thread, whose stack is the largest.
func init() {
	if engine := os.Getenv(childEngineVariable); engine != "" {
		go exitWithParent(os.Getenv(childDiscardVariable))
		fmt.Fprintln(os.Stderr, runEngine(engine, os.Args))
		os.Exit(1)
	}
}

// exitWithParent waits for the end of standard input. The parent holds the other
// end of that pipe, and the kernel closes it however the parent ends.
func exitWithParent(discard string) {
	_, _ = io.Copy(io.Discard, os.Stdin)
	if discard != "" {
		_ = os.RemoveAll(discard)
	}
	os.Exit(0)
}

// runEngine runs clickhouse-local, and returns why it stopped.
func runEngine(engine string, args []string) error {
	library, err := purego.Dlopen(engine, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return fmt.Errorf("load the engine: %w", err)
	}
	var (
		handleSignals func(enabled int32)
		run           func(argc int32, argv **byte) uintptr
		resultError   func(result uintptr) string
	)
	for name, function := range map[string]any{
		"chdb_set_signal_handlers_enabled": &handleSignals,
		runSymbol:                          &run,
		"chdb_result_error":                &resultError,
	} {
		symbol, err := purego.Dlsym(library, name)
		if err != nil {
			return fmt.Errorf("%s is not the library of chDB %s or later: %w", engine, engineVersion, err)
		}
		purego.RegisterFunc(function, symbol)
	}

	if err := patchEngine(engine, library); err != nil {
		return fmt.Errorf("prepare the engine: %w", err)
	}

	argv := make([]*byte, len(args)+1)
	for i, arg := range args {
		argv[i] = &append([]byte(arg), 0)[0]
	}
	handleSignals(0) // the Go runtime owns them
	result := run(int32(len(args)), &argv[0])
	runtime.KeepAlive(argv)
	return errors.New(resultError(result))
}
