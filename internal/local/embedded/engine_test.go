package embedded

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
)

// freshUser empties the cache and leaves on the PATH only an npm with the given
// shell body, or none if that is "".
func freshUser(t *testing.T, npm string) {
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "PATH"} {
		t.Setenv(name, home)
	}
	t.Setenv(engineVariable, "")
	if npm != "" {
		if err := os.WriteFile(filepath.Join(home, "npm"), []byte("#!/bin/sh\n"+npm), 0o700); err != nil {
			t.Fatal(err)
		}
	}
}

func expectEngineError(t *testing.T, want string) {
	t.Helper()
	if _, err := Engine(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAMissingEngineIsExplained(t *testing.T) {
	freshUser(t, "")
	expectEngineError(t, "install Node.js with npm, or set CHDB_LIB_PATH")
	t.Setenv(engineVariable, t.TempDir())
	expectEngineError(t, "point it at libchdb.so")
	freshUser(t, "echo the registry is down >&2; exit 1")
	expectEngineError(t, "the registry is down")
	freshUser(t, "echo torn >a.tgz; echo a.tgz")
	expectEngineError(t, "read the package")
}

func TestConcurrentFirstRunsFetchOnce(t *testing.T) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	err := entries.AddFS(fstest.MapFS{"package/index.js": {}, "package/libchdb.so": {Data: []byte("engine")}})
	dir := t.TempDir()
	if err := errors.Join(err, entries.Close(), zipped.Close(), os.WriteFile(dir+"/a.tgz", archive.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	freshUser(t, "echo $1 >>"+dir+"/calls; /bin/cp "+dir+"/a.tgz .; echo a.tgz")

	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			path, err := Engine(t.Context(), io.Discard)
			if content, _ := os.ReadFile(path); err != nil || string(content) != "engine" {
				t.Errorf("got %q, %v", content, err)
			}
		})
	}
	runs.Wait()
	if calls, _ := os.ReadFile(dir + "/calls"); string(calls) != "pack\n" {
		t.Errorf("npm ran as %q", calls)
	}
}
