package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const smallDiskVariable = "TESTENV_SMALL_DISK"

// SmallDisk is a real file system that a test can fill.
type SmallDisk struct {
	Dir string
	t   *testing.T
}

// OnSmallDisk runs the body of a top-level test with a tmpfs of the given size. To mount that
// without privileges, it runs the test again in a process with its own user and mount namespaces.
func OnSmallDisk(t *testing.T, bytes int, body func(SmallDisk)) {
	t.Helper()
	if dir := os.Getenv(smallDiskVariable); dir != "" {
		Must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", bytes)))
		body(SmallDisk{dir, t})
		return
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), smallDiskVariable+"="+t.TempDir())
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	output, err := again.CombinedOutput()
	if again.Process == nil {
		missing(t, "this machine does not allow user namespaces: "+err.Error())
	}
	if t.Logf("%s", output); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("the test failed on the small disk: %v", err)
	}
}

// Fill takes all but that many bytes of the free space, as another program might.
func (d SmallDisk) Fill(leave int64) {
	d.t.Helper()
	filler, err := os.OpenFile(d.filler(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Must(d.t, err)
	defer filler.Close()
	for zeros := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(zeros)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
	info, err := filler.Stat()
	Must(d.t, err)
	Must(d.t, filler.Truncate(max(info.Size()-leave, 0)))
}

// Free gives back all that Fill took.
func (d SmallDisk) Free() {
	d.t.Helper()
	Must(d.t, os.RemoveAll(d.filler()))
}

func (d SmallDisk) filler() string { return filepath.Join(d.Dir, "filler") }
