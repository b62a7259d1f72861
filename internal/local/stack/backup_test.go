package stack

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/testenv"
)

// folderWith returns a data folder whose one record says which it is.
func folderWith(t *testing.T, record string) string {
	t.Helper()
	dir := t.TempDir()
	testenv.Must(t, errors.Join(os.CopyFS(dir, os.DirFS("testdata/backup-v1/data")), os.WriteFile(filepath.Join(dir, kafkaDir, "0.dat"), []byte(record), 0o600)))
	return dir
}

func recordIn(t *testing.T, dir string) string {
	t.Helper()
	return read(t, filepath.Join(dir, kafkaDir, "0.dat"))
}

func restore(t *testing.T, from, into string) (Restored, error) {
	backup, err := OpenBackup(from)
	if err != nil {
		return Restored{}, err
	}
	return backup.Restore(t.Context(), into)
}

func TestBackupVersion1IsRestored(t *testing.T) {
	dir := folderWith(t, "present")
	done, err := restore(t, "testdata/backup-v1", dir)
	testenv.Must(t, err)
	if now, previous := recordIn(t, dir), recordIn(t, done.Previous); now != "fixture\n" || previous != "present" {
		t.Errorf("the folder has %q, and had %q", now, previous)
	}
}

func TestABadBackupChangesNothing(t *testing.T) {
	description := read(t, "testdata/backup-v1/"+backupFile)
	for _, test := range []struct{ file, content, want string }{
		{"data/kafka/0.dat", "fixturE\n", "0.dat is damaged"},
		{"data/kafka/0.dat", "fix", "0.dat is damaged"},
		{"data/kafka/0.dat", "", "no such file"},
		{backupFile, "", "not a backup, or one that was not finished"},
		{backupFile, description[:50], "backup.json is damaged"},
		{backupFile, `{"version": 2}`, "upgrade saltline"},
		{backupFile, `{"version": 1}`, "lists no folder.json"},
		{backupFile, `{"version": 1, "entries": [{"path": "../outside", "folder": true}]}`, "escapes"},
	} {
		backup, dir := t.TempDir(), folderWith(t, "present")
		path := filepath.Join(backup, test.file)
		testenv.Must(t, errors.Join(os.CopyFS(backup, os.DirFS("testdata/backup-v1")), os.Remove(path)))
		if test.content != "" {
			testenv.Must(t, os.WriteFile(path, []byte(test.content), 0o600))
		}
		if _, err := restore(t, backup, dir); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
		if left, _ := filepath.Glob(filepath.Join(dir, restoreDir+"*")); recordIn(t, dir) != "present" || len(left) > 0 {
			t.Errorf("%s: the folder has %q and %v", test.want, recordIn(t, dir), left)
		}
	}
}

func TestARestoreThatWasCutShortIsFinished(t *testing.T) {
	backup, err := OpenBackup("testdata/backup-v1")
	testenv.Must(t, err)
	renames := [][2]string{{restoreDir, swappingDir}}
	for _, name := range []string{kafkaDir, clickHouseDir, manifestFile} {
		renames = append(renames, [2]string{name, "earlier/" + name}, [2]string{swappingDir + "/" + name, name})
	}
	for done := range len(renames) + 1 {
		dir := folderWith(t, "present")
		testenv.Must(t, errors.Join(backup.stage(t.Context(), dir, "earlier"), os.Mkdir(filepath.Join(dir, "earlier"), 0o700)))
		for _, rename := range renames[:done] {
			testenv.Must(t, os.Rename(filepath.Join(dir, rename[0]), filepath.Join(dir, rename[1])))
		}
		opened, err := openFolder(dir, 0)
		testenv.Must(t, err)
		testenv.Must(t, opened.close())
		if now, previous := recordIn(t, dir), recordIn(t, filepath.Join(dir, "earlier")); now != "fixture\n" || previous != "present" || opened.Shards != 2 {
			t.Errorf("after %d renames, the folder has %q and had %q", done, now, previous)
		}
	}
}

func TestAFailedRestoreDoesNotTakeEffectLater(t *testing.T) {
	dir := folderWith(t, "present")
	busy, err := openFolder(dir, 0)
	testenv.Must(t, err)
	if _, err := restore(t, "testdata/backup-v1", dir); err == nil || !strings.Contains(err.Error(), "nothing was restored") {
		t.Errorf("a restore into a folder that is in use: %v", err)
	}
	testenv.Must(t, busy.close())
	opened, err := openFolder(dir, 0)
	testenv.Must(t, err)
	defer opened.close()
	if left, _ := filepath.Glob(filepath.Join(dir, restoreDir+"*")); recordIn(t, dir) != "present" || len(left) > 0 {
		t.Errorf("the folder has %q and %v", recordIn(t, dir), left)
	}
}
