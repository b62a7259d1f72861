package embedded

import (
	"fmt"
	"os"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// patchEngine mends, in memory, two ways in which chDB differs from a ClickHouse server.
func patchEngine(path string, library uintptr) error {
	engine, err := openImage(path, library)
	if err != nil {
		return err
	}
	defer engine.Close()
	if err := exitOnFailedWrite(engine); err != nil {
		return err
	}
	if version := versionOf(library); version != pinnedLibraryVersion {
		fmt.Fprintf(os.Stderr, "This is chDB %q and not %s, so a client that breaks off its connection can stop it.\n", version, pinnedLibraryVersion)
		return nil
	}
	return tolerateBadClients(engine)
}

// versionOf returns "" for a library that is too old to say.
func versionOf(library uintptr) string {
	symbol, err := purego.Dlsym(library, "chdb_version")
	if err != nil {
		return ""
	}
	var version func() string
	purego.RegisterFunc(&version, symbol)
	return version()
}

// syncData leaves out the file's modification time, which would cost a second write.
func syncData(file *os.File) error { return unix.Fdatasync(int(file.Fd())) }
