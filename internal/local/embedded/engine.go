package embedded

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/gzip"
)

const (
	// pinnedLibraryVersion is what the library of engineVersion calls itself.
	pinnedLibraryVersion = "26.7.3"
	engineVersion        = pinnedLibraryVersion + "-stable.1"
	engineFile           = "libchdb.so"
	engineVariable       = "CHDB_LIB_PATH"

	lockPollInterval = 100 * time.Millisecond
	progressInterval = time.Second
)

// Engine returns the path of the ClickHouse library: the one that CHDB_LIB_PATH
// names, or else a copy in the user's cache. It fetches that copy with npm the
// first time, and writes lines about how far it is to progress.
func Engine(ctx context.Context, progress io.Writer) (string, error) {
	if path := os.Getenv(engineVariable); path != "" {
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			return "", fmt.Errorf("%s is %s, which is not a file: point it at %s, or unset it to have the engine fetched", engineVariable, path, engineFile)
		}
		return filepath.Abs(path)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a folder for the ClickHouse engine (or set %s): %w", engineVariable, err)
	}
	dir := filepath.Join(cache, "saltline", "chdb-"+engineVersion+"-"+runtime.GOARCH)
	path := filepath.Join(dir, engineFile)
	if exists(path) {
		return path, nil
	}
	if _, err := exec.LookPath("npm"); err != nil {
		return "", fmt.Errorf("the ClickHouse engine is fetched once with npm, which is not installed: install Node.js with npm, "+
			"or set %s to a copy of %s from the npm package %s", engineVariable, engineFile, enginePackage())
	}
	if err := install(ctx, path, progress); err != nil {
		return "", fmt.Errorf("fetch the ClickHouse engine (or set %s to a copy of %s): %w", engineVariable, engineFile, err)
	}
	return path, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func enginePackage() string {
	platform := runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	if runtime.GOOS == "linux" {
		platform += "-gnu"
	}
	return "@chdb/lib-" + platform + "@" + engineVersion
}

// install puts the library at path, whole or not at all.
func install(ctx context.Context, path string, progress io.Writer) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	defer lock.Close()
	if locked, _ := lock.TryLock(); !locked {
		fmt.Fprintln(progress, "Waiting for another process that is fetching the ClickHouse engine")
		if _, err := lock.TryLockContext(ctx, lockPollInterval); err != nil {
			return err
		}
	}
	if exists(path) {
		return nil
	}

	// One fixed name, so that what a killed fetch left is cleared by the next.
	work := filepath.Join(dir, "download")
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o750)); err != nil {
		return err
	}
	defer os.RemoveAll(work)

	fmt.Fprintf(progress, "Fetching the ClickHouse engine, once: %s, about 180 MB, into %s\n", enginePackage(), dir)
	var archive string
	cache := filepath.Join(work, "cache")
	err := withProgress(progress, "downloaded", cache, func() (err error) {
		archive, err = download(ctx, work, cache)
		return err
	})
	if err != nil {
		return err
	}
	unpacked := filepath.Join(work, engineFile)
	if err := withProgress(progress, "unpacked", unpacked, func() error { return unpack(archive, unpacked) }); err != nil {
		return err
	}
	return os.Rename(unpacked, path)
}

// download runs npm, which knows the user's registry and proxy and checks the
// archive's digest. It has no progress of its own, but its cache can be watched.
func download(ctx context.Context, dir, cache string) (archive string, err error) {
	var complaints bytes.Buffer
	npm := exec.CommandContext(ctx, "npm", "pack", enginePackage(), "--cache", cache, "--loglevel", "error", "--ignore-scripts", "--no-update-notifier")
	npm.Dir, npm.Stderr = dir, &complaints
	name, err := npm.Output()
	if err != nil {
		return "", fmt.Errorf("npm pack: %w\n%s", cmp.Or(ctx.Err(), err), complaints.Bytes())
	}
	return filepath.Join(dir, strings.TrimSpace(string(name))), nil
}

func unpack(archive, target string) error {
	in, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer in.Close()
	unzipped, err := gzip.NewReader(in)
	if err != nil {
		return fmt.Errorf("read the package: %w", err)
	}
	entries := tar.NewReader(unzipped)
	for {
		entry, err := entries.Next()
		if err != nil {
			return fmt.Errorf("look for %s in the package: %w", engineFile, err)
		}
		if entry.Name != "package/"+engineFile {
			continue
		}
		out, err := os.Create(target)
		if err != nil {
			return err
		}
		_, err = io.CopyN(out, entries, entry.Size)
		return errors.Join(err, out.Sync(), out.Close())
	}
}

// withProgress runs step, and reports the size of what it writes under path.
func withProgress(progress io.Writer, verb, path string, step func() error) error {
	done := make(chan error, 1)
	go func() { done <- step() }()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	var reported int64
	for finished := false; !finished; {
		select {
		case err := <-done:
			if err != nil {
				return err
			}
			finished = true
		case <-ticker.C:
		}
		if megabytes := sizeOf(path) / 1e6; megabytes > reported {
			fmt.Fprintf(progress, "  %s %d MB\n", verb, megabytes)
			reported = megabytes
		}
	}
	return nil
}

// sizeOf adds up the files under path, leaving out any that vanish meanwhile.
func sizeOf(path string) (total int64) {
	_ = filepath.Walk(path, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += info.Size()
		}
		return nil
	})
	return total
}
