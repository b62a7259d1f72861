package docs_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/saltline/saltline/internal/testenv"
)

// cannotRun matches the commands that are only parsed, by adding --check-config.
var cannotRun = regexp.MustCompile(strings.Join([]string{
	`^(saltline (up|console)|producer (serve|relay)|ingest run)`, // They serve until stopped, on fixed ports.
	`^saltline demo`,             // It has a test of its own.
	`^saltline (backup|restore)`, // So have these, which would replace the data of the other examples.
	`^ingest resume`,             // It refuses while a member runs.
	`^saltline dead show`,        // The id is made up.
	`^producer send.*big.csv`,    // The reader interrupts it.
	`--mapping fleet`,            // It reads from the reader's own topic.
}, "|"))

// clients are the other programs that are run. Any but these are passed over.
var clients = []string{"cat", "curl", "mosquitto_pub"}

// shell runs the scripts of a page in a folder.
type shell struct {
	t   *testing.T
	dir string
	// addresses has where each part of 'saltline up' listens. With none, every command is only parsed.
	addresses map[string]string
}

func parseOnly(t *testing.T, script string) {
	t.Helper()
	if output, err := (shell{t: t, dir: t.TempDir()}).run(script); err != nil {
		t.Errorf("%s\n%v\n%s", script, err, output)
	}
}

// run returns both streams, and an error if any command of the script failed.
func (s shell) run(script string) (string, error) {
	program, err := syntax.NewParser().Parse(strings.NewReader(script+"\nwait"), "")
	if err != nil {
		return "", err
	}
	// A file, because the commands of a pipeline write at the same time.
	output, err := os.Create(filepath.Join(s.t.TempDir(), "output"))
	if err != nil {
		return "", err
	}
	defer output.Close()
	options := []interp.RunnerOption{
		interp.Dir(s.dir), interp.Env(expand.ListEnviron("PATH=" + os.Getenv("PATH"))), interp.Params("-e", "-o", "pipefail"),
		interp.StdIO(nil, output, output), interp.ExecHandlers(s.exec),
	}
	if s.addresses == nil {
		options = append(options, interp.OpenHandler(func(context.Context, string, int, os.FileMode) (io.ReadWriteCloser, error) {
			return os.OpenFile(os.DevNull, os.O_RDWR, 0)
		}))
	}
	runner, err := interp.New(options...)
	if err != nil {
		return "", err
	}
	failure := runner.Run(s.t.Context(), program)
	text, err := os.ReadFile(output.Name())
	return string(text), errors.Join(failure, err)
}

func (s shell) exec(run interp.ExecHandlerFunc) interp.ExecHandlerFunc {
	return func(ctx context.Context, args []string) error {
		line, err := s.adapt(args)
		if input := interp.HandlerCtx(ctx).Stdin; line != nil {
			err = run(ctx, line)
		} else if err == nil && input != nil {
			_, err = io.Copy(io.Discard, input) // The command before it in a pipeline must be able to finish.
		}
		if err != nil {
			fmt.Fprintf(interp.HandlerCtx(ctx).Stderr, "%q: %v\n", args, err)
		}
		return err
	}
}

// adapt returns the command line to run in place of args, or nil for none.
func (s shell) adapt(args []string) ([]string, error) {
	line := strings.Join(args, " ")
	switch {
	case strings.HasPrefix(line, "go run ./cmd/"):
		return s.adapt(append([]string{filepath.Base(args[2])}, args[3:]...))
	case slices.Contains(binaries, args[0]):
		if s.addresses == nil || cannotRun.MatchString(line) {
			return s.parsed(args), nil
		}
		if args[1] == "simulate" {
			return s.ours(args, "--count", "5000"), nil
		}
		return s.ours(args), nil
	case slices.Contains(args, "exec"): // In a container.
		inner := slices.Index(args[slices.Index(args, "exec"):], "saltline") + slices.Index(args, "exec")
		return s.parsed(args[inner:]), nil
	case s.addresses != nil && slices.Contains(clients, args[0]):
		s.awaitToken(line)
		return s.redirect(args)
	}
	for _, arg := range args {
		if strings.HasPrefix(arg, "./") || strings.HasPrefix(arg, "deploy/") && !strings.Contains(arg, "*") {
			if _, err := os.Stat(filepath.Join("..", strings.TrimSuffix(arg, "..."))); err != nil {
				return nil, err
			}
		}
	}
	return nil, nil
}

func (s shell) ours(args []string, extra ...string) []string {
	return slices.Concat([]string{testenv.Binary(s.t, args[0])}, args[1:], extra)
}

// parsed returns a command line that stops once it is understood, whatever settings file it names.
func (s shell) parsed(args []string) []string {
	return s.ours(args, "--check-config", "--config", os.DevNull)
}

var tokenSecret = regexp.MustCompile(`slt_\w+`)

// awaitToken waits until the gateway has heard of the token that a command line presents, if any.
// A script gets from making a token to using it faster than any reader.
func (s shell) awaitToken(line string) {
	secret := tokenSecret.FindString(line)
	if secret == "" {
		return
	}
	testenv.Eventually(s.t, func() error {
		answer, err := http.Get(s.addresses["gateway"] + "/metrics?p=" + secret)
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		if answer.StatusCode == http.StatusUnauthorized {
			return errors.New("the gateway does not know the token")
		}
		return nil
	})
}

// redirect points a client at the test's own ports in place of the default ones.
func (s shell) redirect(args []string) ([]string, error) {
	switch args[0] {
	case "mosquitto_pub":
		return append(args, "-h", "127.0.0.1", "-p", strings.TrimPrefix(s.addresses["mqtt"], "127.0.0.1:")), nil
	case "curl":
		last := len(args) - 1
		for address, part := range map[string]string{"127.0.0.1:8080/": "gateway", "127.0.0.1:8090/": "console"} {
			if path, ok := strings.CutPrefix(args[last], address); ok {
				return append(args[:last:last], "--silent", "--show-error", "--fail-with-body", s.addresses[part]+"/"+path), nil
			}
		}
		return nil, errors.New("the last argument is no address of the gateway or the console")
	}
	return args, nil
}
