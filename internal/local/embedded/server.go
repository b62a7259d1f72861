package embedded

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
)

const (
	// bootQuery opens the ports and then never ends, since clickhouse-local lives
	// only as long as its query.
	bootQuery = "SYSTEM START LISTEN HTTP; SYSTEM START LISTEN TCP; " +
		"SELECT count() FROM numbers() WHERE sleepEachRow(1) SETTINGS max_block_size = 1"

	startTimeout      = 5 * time.Minute // loading very many parts is slow
	startPollInterval = 20 * time.Millisecond
	logTailBytes      = 2000

	// failedWriteStatus plus the errno is the exit status of a server that could not write to a file.
	failedWriteStatus = 100
)

// Server is one ClickHouse process. It keeps its folder and ports when it is
// killed and started again. Its methods may be called concurrently.
type Server struct {
	options        ClickHouseOptions
	dir            string
	port, httpPort int

	mu      sync.Mutex
	process *os.Process
	exited  chan struct{}
	outcome error // of the last process, once exited is closed
}

// Addr returns the host:port of the native protocol.
func (s *Server) Addr() string { return Loopback(s.port) }

// HTTPAddr returns the host:port of the HTTP interface.
func (s *Server) HTTPAddr() string { return Loopback(s.httpPort) }

// Config returns the writer's settings for this server alone.
func (s *Server) Config() config.ClickHouse {
	cfg := config.Default().ClickHouse
	cfg.DSN, cfg.Password = s.dsn(WriterUser), config.Secret(s.options.Passwords.Writer)
	return cfg
}

func (s *Server) dsn(user string) config.DSN {
	return config.DSN("clickhouse://" + user + "@" + s.Addr())
}

// OverridesDir is the folder whose XML files ClickHouse merges into its configuration when it starts.
func (s *Server) OverridesDir() string { return filepath.Join(s.dir, "server.d") }

func (s *Server) configFile() string { return filepath.Join(s.dir, "server.xml") }
func (s *Server) logFile() string    { return filepath.Join(s.dir, "server.log") }

// Start starts the server if it is not running, and waits until it answers.
func (s *Server) Start(ctx context.Context) error {
	if err := s.spawn(); err != nil {
		return fmt.Errorf("start ClickHouse: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if conn, err := connect.ClickHouse(ctx, s.Config()); err == nil {
			return conn.Close()
		}
		select {
		case <-s.Exited():
			return s.Failure()
		case <-ctx.Done():
			s.Kill()
			return fmt.Errorf("wait for ClickHouse, whose log is %s: %w", s.logFile(), ctx.Err())
		case <-time.After(startPollInterval):
		}
	}
}

func (s *Server) spawn() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		select {
		case <-s.exited:
		default:
			return nil
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.Create(s.logFile())
	if err != nil {
		return err
	}
	defer log.Close()

	child := &exec.Cmd{
		Path: self,
		Args: []string{
			"clickhouse", "--config-file", s.configFile(), "--path", filepath.Join(s.dir, "data"),
			"--listen_host", "127.0.0.1", "--tcp_port", strconv.Itoa(s.port), "--http_port", strconv.Itoa(s.httpPort),
			"--readonly", "0", "--query", bootQuery,
		},
		Env: append(os.Environ(), childEngineVariable+"="+s.options.Engine, childDiscardVariable+"="+s.options.Discard),
		Dir: s.dir, Stdout: log, Stderr: log,
		// Its own group spares it the terminal's Ctrl-C, so ingest can finish a batch.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	// The Cmd keeps the pipe open until Wait returns. See exitWithParent.
	if _, err := child.StdinPipe(); err != nil {
		return err
	}
	if err := child.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = child.Process, exited
	go func() {
		defer close(exited)
		s.outcome = child.Wait()
		if code := child.ProcessState.ExitCode(); code > failedWriteStatus {
			s.outcome = fmt.Errorf("a write failed: %w", syscall.Errno(code-failedWriteStatus))
		}
	}()
	return nil
}

// Kill ends the process with SIGKILL, and waits until it is gone.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		_ = s.process.Kill() // fails only if it has ended already
		<-s.exited
	}
}

// freeze calls use while the process is suspended, and so changes none of its files.
func (s *Server) freeze(use func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process.Signal(syscall.SIGSTOP) == nil { // Otherwise it has ended, and the lock keeps another from starting.
		defer s.process.Signal(syscall.SIGCONT) //nolint:errcheck // It fails only if the process has ended.
		// This returns once every thread has stopped, or the process has ended.
		for errors.Is(waitForStop(s.process.Pid), syscall.EINTR) {
			continue
		}
	}
	return use()
}

func waitForStop(pid int) error {
	_, err := syscall.Wait4(pid, nil, syscall.WUNTRACED, nil)
	return err
}

// Pid returns the id of the current process.
func (s *Server) Pid() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.Pid
}

// Exited returns a channel that is closed when the current process has ended.
func (s *Server) Exited() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.exited
}

// Failure waits for the process to end and says how it did, with the end of its log.
func (s *Server) Failure() error {
	<-s.Exited()
	log, _ := os.ReadFile(s.logFile())
	return fmt.Errorf("the ClickHouse server in %s stopped: %w\n%s", s.dir, s.outcome, bytes.TrimSpace(log[max(0, len(log)-logTailBytes):]))
}
