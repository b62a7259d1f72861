package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/testenv"
)

// workspace is a user's current folder, where commands find each other's files.
type workspace struct {
	t   *testing.T
	dir string
}

func newWorkspace(t *testing.T) workspace {
	t.Parallel()
	return workspace{t, t.TempDir()}
}

func (w workspace) command(binary string, args ...string) *exec.Cmd {
	command := testenv.Command(w.t, binary, args...)
	command.Dir = w.dir
	return command
}

func (w workspace) start(binary string, args ...string) *testenv.Process {
	return testenv.StartCommand(w.t, w.command(binary, args...))
}

// up starts a stack and returns it with its addresses by name.
func (w workspace) up(args ...string) (*testenv.Process, map[string]string) {
	w.t.Helper()
	process := w.start("saltline", append([]string{"up", "--free-ports"}, args...)...)
	process.WaitFor("\nready")
	addresses := map[string]string{}
	for _, match := range regexp.MustCompile(`(?m)^(\S+) +(\S+)$`).FindAllStringSubmatch(process.Stdout(), -1) {
		addresses[match[1]] = match[2]
	}
	return process, addresses
}

func (w workspace) post(gateway, body string) {
	w.t.Helper()
	answer, err := http.Post(gateway+"/v1/readings", "application/x-www-form-urlencoded", strings.NewReader(body))
	if err != nil {
		w.t.Fatal(err)
	}
	defer answer.Body.Close()
	if text, _ := io.ReadAll(answer.Body); answer.StatusCode != http.StatusOK {
		w.t.Fatalf("%s: %s", answer.Status, text)
	}
}

func (w workspace) awaitResult(query, want string) {
	w.t.Helper()
	testenv.Eventually(w.t, func() error {
		if got, complaint, code := testenv.RunCommand(w.t, w.command("saltline", "sql", query)); code != 0 || got != want {
			return fmt.Errorf("%s gives %q, want %q %s", query, got, want, complaint)
		}
		return nil
	})
}

func (w workspace) expectRefusal(code int, want string, args ...string) {
	w.t.Helper()
	if process := w.start("saltline", args...); process.Wait() != code || !strings.Contains(process.Stderr(), want) {
		w.t.Errorf("%s: want %d and %q, got %d and %s", args, code, want, process.Wait(), process.Stderr())
	}
}

func (w workspace) awaitClosed(address string) {
	w.t.Helper()
	testenv.Eventually(w.t, func() error {
		if conn, err := net.Dial("tcp", address); err == nil {
			return errors.Join(fmt.Errorf("%s still listens", address), conn.Close())
		}
		return nil
	})
}

func TestUpStoresAReadingAndKeepsItThroughRestarts(t *testing.T) {
	w := newWorkspace(t)
	const pump = `{"device":"pump-7","ts":"2026-12-30T10:00:00Z","values":{"rpm":1450,"mode":"eco"}}`
	up, addresses := w.up()
	w.post(addresses["gateway"], pump)
	w.awaitResult("SELECT device, metric, ts, value, text FROM saltline.readings ORDER BY metric",
		"pump-7\tmode\t2026-12-30 10:00:00.000000000\t\\N\teco\npump-7\trpm\t2026-12-30 10:00:00.000000000\t1450\t\n")
	w.expectRefusal(cli.ExitFailure, "another 'saltline up' is running on .saltline", "up", "--free-ports")
	w.post(addresses["gateway"], strings.Replace(pump, ":00Z", ":01Z", 1))
	if code := up.Stop(); code != 0 || strings.Contains(up.Stderr(), "level=ERROR") {
		t.Fatalf("a clean stop exits with %d", code)
	}
	w.expectRefusal(cli.ExitUnavailable, "start 'saltline up'", "sql", "SELECT 1")

	up, addresses = w.up()
	w.post(addresses["gateway"], strings.Replace(pump, ":00Z", ":02Z", 1))
	up.Kill()
	w.awaitClosed(addresses["clickhouse"])

	_, addresses = w.up("--shards", "2")
	w.post(addresses["gateway"], pump) // A resend.
	w.post(addresses["gateway"], strings.Replace(pump, ":00Z", ":03Z", 1))
	w.awaitResult("SELECT count(), sum(value) FROM readings", "8\t5800\n")
	w.awaitResult("SELECT count() FROM system.clusters WHERE cluster = 'saltline'", "2\n")
}

func TestUpWithServersOnlyServesTheOtherBinaries(t *testing.T) {
	w := newWorkspace(t)
	if _, addresses := w.up("--servers-only", "--no-fsync", "--shards", "2"); addresses["gateway"] != "" || addresses["clickhouse-2"] == "" {
		t.Fatalf("the addresses are %v", addresses)
	}
	w.start("ingest", "run", "--listen", "127.0.0.1:0")
	if simulate := w.start("producer", "simulate", "--count", "1000", "--values", "2", "--rate", "0"); simulate.Wait() != 0 {
		t.Fatal("producer simulate failed")
	}
	w.awaitResult("SELECT count() FROM saltline.readings", "2000\n")
}

func TestUpExplainsWhatIsInItsWay(t *testing.T) {
	w := newWorkspace(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	for _, flag := range []string{"--kafka-port", "--clickhouse-port", "--clickhouse-http-port"} {
		w.expectRefusal(cli.ExitFailure, "already in use: stop the program that listens there, or choose another address with "+flag, "up", "--free-ports", flag, port)
	}
	w.expectRefusal(cli.ExitFailure, "gateway.listen", "up", "--free-ports", "--listen", taken.Addr().String())
	w.expectRefusal(cli.ExitUsage, "--shards must be", "up", "--free-ports", "--shards", "0")
}

func TestDemo(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	command := testenv.Command(t, "saltline", "demo")
	command.Env = append(command.Env, "TMPDIR="+temporary)
	demo := testenv.StartCommand(t, command)
	if code := demo.Wait(); code != 0 || !strings.Contains(demo.Stdout(), "they match") {
		t.Fatalf("the demo exits with %d", code)
	}
	var before, after float64
	_, summary, _ := strings.Cut(demo.Stdout(), "    busiest ")
	if _, err := fmt.Sscan(summary, &before, &after); err != nil || before < 3 || after > 1.5 {
		t.Errorf("the busiest partition went from %v to %v times the mean", before, after)
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("it left %v behind", left)
	}
}
