package stack

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/local/embedded"
)

// control is how a backup or a restore reaches the stack that runs on a folder.
// It is kept in that folder, so only someone who can read the data can use it.
type control struct {
	URL    string `json:"url"`
	Secret string `json:"secret"`
}

// snapshot is a data folder as it was at one moment.
type snapshot struct {
	// Dir holds its files, and is relative to the data folder.
	Dir     string    `json:"dir"`
	Taken   time.Time `json:"taken"`
	Entries []entry   `json:"entries"`
}

func (s *Stack) startControl(ctx context.Context) error {
	listener, err := listen.TCP(ctx, embedded.Loopback(0), "another start")
	if err != nil {
		return err
	}
	own := control{"http://" + listener.Addr().String(), rand.Text()}
	s.launch(ctx, func(running context.Context) error {
		routes := http.NewServeMux()
		routes.HandleFunc("POST /snapshot", func(w http.ResponseWriter, r *http.Request) { s.serveSnapshot(running, w, r) })
		routes.HandleFunc("POST /restart", func(http.ResponseWriter, *http.Request) { s.fail(errRestart) })
		return listen.Serve(running, listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(own.Secret)) != 1 {
				http.Error(w, "wrong secret", http.StatusUnauthorized)
				return
			}
			routes.ServeHTTP(w, r)
		}), s.log)
	})
	return s.withSpace(ctx, func() error { return writeJSON(s.folder.path(controlFile), own) })
}

// serveSnapshot keeps a snapshot's files for as long as its client stays connected.
func (s *Stack) serveSnapshot(running context.Context, w http.ResponseWriter, r *http.Request) {
	taken := snapshot{Dir: filepath.Join(snapshotsDir, rand.Text())}
	defer os.RemoveAll(s.folder.path(taken.Dir))
	if err := s.takeSnapshot(&taken); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	if json.NewEncoder(w).Encode(taken) == nil && http.NewResponseController(w).Flush() == nil {
		select {
		case <-r.Context().Done():
		case <-running.Done():
		}
	}
}

// takeSnapshot links every file while no server can change any. The result is what a kill of
// the whole stack would leave, from which it starts with nothing lost or doubled. Hard links
// suffice because the servers only append to a file, or replace it by renaming.
func (s *Stack) takeSnapshot(taken *snapshot) error {
	target := s.folder.path(taken.Dir)
	if err := os.MkdirAll(target, 0o700); err != nil {
		return err
	}
	link := func(names ...string) error {
		entries, err := list(s.folder.dir, names...)
		entries = slices.DeleteFunc(entries, func(e entry) bool { return e.Path == filepath.Join(kafkaDir, embedded.JournalFile) })
		taken.Entries = append(taken.Entries, entries...)
		return errors.Join(err, linkFiles(s.folder.dir, target, entries))
	}
	// Senders wait only for the broker's few files, and queries for ClickHouse's many.
	return s.clickHouse.Freeze(func() error {
		if err := link(clickHouseDir, manifestFile, config.FileName); err != nil {
			return err
		}
		taken.Taken = time.Now().UTC()
		return s.broker.Freeze(func() error { return link(kafkaDir) })
	})
}

// askStack sends a request to the stack that runs on a folder. The caller must close the answer.
func askStack(ctx context.Context, dir, path string) (io.ReadCloser, error) {
	var running control
	if err := readJSON(filepath.Join(dir, controlFile), &running); err != nil {
		return nil, fmt.Errorf("%s is in use by a 'saltline up' that is starting or of an older release, or by a backup: try again when that is over (%w)", dir, err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, running.URL+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", running.Secret)
	request.Close = true
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("reach 'saltline up': %w", err)
	}
	if answer.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(answer.Body)
		return nil, errors.Join(fmt.Errorf("'saltline up' answered: %s", text), answer.Body.Close())
	}
	return answer.Body, nil
}
