package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/embedded"
)

// process is a program under test.
type process struct {
	rig     *rig
	command *exec.Cmd
	log     string
	exited  chan struct{}
	failure error
}

// start runs one of saltline's binaries with the given settings.
func (r *rig) start(cfg config.Config, binary string, args ...string) (*process, error) {
	var settings strings.Builder
	file := filepath.Join(r.dir, uniqueName()+".yaml")
	cfg.Ingest.Listen = embedded.Loopback(0)
	if err := errors.Join(cfg.Export(&settings), os.WriteFile(file, []byte(settings.String()), 0o600)); err != nil {
		return nil, err
	}
	return r.startCommand(exec.CommandContext(r.ctx, filepath.Join(r.dir, binary), append(args, "--config", file)...))
}

func (r *rig) startCommand(command *exec.Cmd) (*process, error) {
	log, err := os.CreateTemp(r.dir, "log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command.Dir, command.Stdout, command.Stderr = r.dir, log, log
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &process{rig: r, command: command, log: log.Name(), exited: make(chan struct{})}
	go func() {
		p.failure = command.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// await polls done while the process lives.
func (p *process) await(what string, done func() bool) error {
	return p.rig.await(what, 2*time.Millisecond, func() (bool, error) {
		select {
		case <-p.exited:
			return false, fmt.Errorf("%s ended early:\n%s", p.command.Path, p.output())
		default:
			return done(), nil
		}
	})
}

func (p *process) awaitAssignment() error {
	return p.await("the assignment", func() bool { return strings.Contains(p.output(), "partitions assigned") })
}

func (p *process) awaitPort(address string) error {
	return p.await(address, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// wait returns the CPU time that the process used.
func (p *process) wait() (time.Duration, error) {
	<-p.exited
	if p.failure != nil {
		return 0, fmt.Errorf("%s: %w\n%s", p.command.Path, p.failure, p.output())
	}
	return p.command.ProcessState.UserTime() + p.command.ProcessState.SystemTime(), nil
}

// stop ends the process gracefully, and adds what it used to measured.
func (p *process) stop(measured *result) (err error) {
	// The kernel's own figure for a child would include the memory of this process at the fork.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	if _, peak, ok := strings.Cut(string(status), "VmHWM:"); ok {
		var kibibytes float64
		_, _ = fmt.Sscan(peak, &kibibytes)
		measured.peakMB = kibibytes * 1024 / 1e6
	}
	_ = p.command.Process.Signal(syscall.SIGTERM)
	measured.cpu, err = p.wait()
	return err
}

// kill ends the process if it is still running.
func (p *process) kill() {
	_ = p.command.Process.Kill()
	<-p.exited
}

func (r *rig) freeAddress() (string, error) {
	port, err := embedded.FreePort(r.ctx)
	return embedded.Loopback(port), err
}
