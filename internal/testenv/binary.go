package testenv

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

var moduleRoot = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(module))), err
})

// builds maps a command's name to the func() (string, error) that builds it once.
var builds sync.Map

// checkoutRoot returns the folder of go.mod.
func checkoutRoot(t testing.TB) string {
	t.Helper()
	root, err := moduleRoot()
	Must(t, err)
	return root
}

// Binary returns the path of "producer", "ingest" or "saltline", built from the
// checkout.
func Binary(t testing.TB, name string) string {
	t.Helper()
	root := checkoutRoot(t)
	once, _ := builds.LoadOrStore(name, sync.OnceValues(func() (string, error) { return build(root, name) }))
	path, err := once.(func() (string, error))()
	Must(t, err)
	return path
}

// build writes to one place for each checkout, so that go build finds the binary
// up to date and skips the linker in all test binaries but the first.
func build(root, name string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	checkout := sha256.Sum256([]byte(root))
	path := filepath.Join(cache, "saltline", fmt.Sprintf("test-%x", checkout[:6]), name)
	lock := flock.New(path + ".lock")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), lock.Lock(), noteSources(root)); err != nil {
		return "", err
	}
	defer lock.Close()
	compile := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, "./cmd/"+name)
	compile.Dir = root
	if output, err := compile.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return path, nil
}

// noteSources lists the checkout's folders. go test sees that, and so does not
// reuse a cached pass once a source of the binaries has changed.
func noteSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}
