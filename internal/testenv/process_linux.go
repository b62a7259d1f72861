package testenv

import (
	"os/exec"
	"syscall"
)

// endWithParent covers a test binary that panics or times out, and so runs no cleanups.
func endWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
