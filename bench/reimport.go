package main

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/saltline/saltline/internal/app/config"
)

// reimportCase times each import from the start of 'producer send' until all of it is confirmed and the merges have ended.
func reimportCase(r *rig) error {
	w := standard(r.readings * 5 / 4)
	path := filepath.Join(r.dir, "import.csv")
	defer os.Remove(path)
	if err := w.writeFile(path, csvHeader, appendCSVLine); err != nil {
		return err
	}
	return r.withTopic(w, func(cfg config.Config) error {
		return r.withStore(cfg, 1, func(s *store) error {
			// Each has a new member, which remembers nothing.
			importing := func() (measured result, err error) {
				member, err := r.start(s.config, "ingest", "run")
				if err != nil {
					return measured, err
				}
				defer member.kill()
				if err := member.awaitAssignment(); err != nil {
					return measured, err
				}
				started, before := time.Now(), s.cpu()
				send, err := r.start(s.config, "producer", "send", path)
				if err != nil {
					return measured, err
				}
				_, err = send.wait()
				if err := errors.Join(err, s.awaitExactly(w.readings)); err != nil {
					return measured, err
				}
				measured, err = s.settle(w.readings, started, before)
				err = errors.Join(err, member.stop(&measured))
				return measured, err
			}
			results, err := compare(1, contender{"first import", importing}, contender{"the same again", importing})
			if err == nil {
				target{2, 1, "x"}.report("time of a repeated import", results[1].took.Seconds()/results[0].took.Seconds())
			}
			return err
		})
	})
}
