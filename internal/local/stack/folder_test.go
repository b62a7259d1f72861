package stack

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}

func TestVersion1IsReadAndWrittenBack(t *testing.T) {
	dir := t.TempDir()
	testenv.Must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	opened, err := openFolder(dir, 0)
	testenv.Must(t, err)
	defer opened.close()
	if want := (manifest{1, 2, embedded.Passwords{Writer: "fixture-writer", Analyst: "fixture-analyst"}}); opened.manifest != want {
		t.Errorf("read %+v", opened.manifest)
	}
	testenv.Must(t, opened.save())
	if got := read(t, opened.path(manifestFile)); got != read(t, "testdata/v1/folder.json") {
		t.Errorf("wrote %s", got)
	}
}

func TestRefusedFolders(t *testing.T) {
	for _, test := range []struct{ file, content, want string }{
		{manifestFile, `{"shards": ["a"], "version": 2}`, "format version 2, and this saltline knows only up to 1: upgrade"},
		{manifestFile, `{"version": 1, "sha`, "is damaged"},
		{manifestFile, `{"version": 1, "shards": 1}`, "is damaged"},
		{manifestFile, read(t, "testdata/v1/folder.json"), "has 2 shards"},
		{kafkaDir, "", "not saltline's data folder"},
	} {
		dir := t.TempDir()
		testenv.Must(t, os.WriteFile(filepath.Join(dir, test.file), []byte(test.content), 0o600))
		for range 2 { // a refusal must not leave the folder locked
			if _, err := openFolder(dir, 1); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%s: got %v, want %s", test.content, err, test.want)
			}
		}
	}
}

func TestSettingsKeepTheUsersEdits(t *testing.T) {
	opened, err := openFolder(t.TempDir(), 0)
	testenv.Must(t, err)
	defer opened.close()
	path, cfg := opened.path(config.FileName), config.Default()
	testenv.Must(t, opened.pointSettingsAt(cfg))
	testenv.Must(t, os.WriteFile(path, []byte(read(t, path)+"# for a day\nlog: {level: debug}\n"), 0o600))

	cfg.Kafka.Brokers, cfg.ClickHouse.Password = []string{"127.0.0.1:1"}, "007"
	testenv.Must(t, opened.pointSettingsAt(cfg))
	loaded, err := config.Load(path, nil)
	testenv.Must(t, err)
	if text := read(t, path); loaded.Kafka.Brokers[0] != "127.0.0.1:1" || loaded.ClickHouse.Password != "007" ||
		!strings.HasPrefix(text, "# 'saltline up' rewrites") || !strings.Contains(text, "# for a day\nlog: {level: debug}") {
		t.Errorf("the file is\n%s", text)
	}
	if info, _ := os.Stat(path); info.Mode() != 0o600 {
		t.Errorf("a file of passwords has mode %s", info.Mode())
	}
}
