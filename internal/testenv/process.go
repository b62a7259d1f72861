package testenv

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const failureLogBytes = 16 << 10

// Process is a program that a test runs. It is killed when the test ends, and if
// the test failed, the end of its output is logged.
type Process struct {
	t                      testing.TB
	cmd                    *exec.Cmd
	exited                 chan struct{}
	reported               bool
	stdout, stderr, output syncBuffer
	watcher                watcher
}

// Command returns a command for one of the three binaries, in an empty folder,
// for a test to give a Stdin or more Env before [StartCommand].
func Command(t testing.TB, binary string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t, binary), args...)
	cmd.Dir = t.TempDir()
	// A developer's own settings must not point a test at their servers.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "SALTLINE_") })
	return cmd
}

// Start starts one of the three binaries.
func Start(t testing.TB, binary string, args ...string) *Process {
	t.Helper()
	return StartCommand(t, Command(t, binary, args...))
}

// Run runs one of the three binaries to its end.
func Run(t testing.TB, binary string, args ...string) (stdout, stderr string, exitCode int) {
	t.Helper()
	return RunCommand(t, Command(t, binary, args...))
}

// RunCommand runs any program to its end. Its output is for the caller to report.
func RunCommand(t testing.TB, cmd *exec.Cmd) (stdout, stderr string, exitCode int) {
	t.Helper()
	process := StartCommand(t, cmd)
	exitCode = process.Wait()
	process.reported = true
	return process.Stdout(), process.Stderr(), exitCode
}

// StartCommand starts any program, and captures its output.
func StartCommand(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&p.stdout, &p.output), io.MultiWriter(&p.watcher, &p.stderr, &p.output)
	cmd.WaitDelay = time.Second // a grandchild may hold the pipes open
	endWithParent(cmd)
	Must(t, cmd.Start())
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() {
		p.Kill()
		if output := p.Output(); t.Failed() && !p.reported {
			t.Logf("output of %s:\n%s", cmd, output[max(0, len(output)-failureLogBytes):])
		}
	})
	return p
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Output returns both streams so far, interleaved.
func (p *Process) Output() string { return p.output.String() }

// Watch calls see with each piece of standard error as it arrives, in place of any earlier function.
func (p *Process) Watch(see func(text []byte)) { p.watcher.see.Store(&see) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// WaitFor waits until either stream holds text, and fails the test if the
// process ends first.
func (p *Process) WaitFor(text string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		exited := p.Exited()
		if strings.Contains(p.Output(), text) {
			return nil
		}
		if exited {
			p.t.Fatalf("%s ended without printing %q", p.cmd, text)
		}
		return fmt.Errorf("%s has not printed %q", p.cmd, text)
	})
}

// Wait returns the exit code, which is -1 after death by a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s is still running after %s", p.cmd, patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits until the process is gone.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

type watcher struct{ see atomic.Pointer[func([]byte)] }

func (w *watcher) Write(text []byte) (int, error) {
	if see := w.see.Load(); see != nil {
		(*see)(text)
	}
	return len(text), nil
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
