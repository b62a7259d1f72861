package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/reading"
)

// liveInterval is how often a live reading is looked for.
const liveInterval = 100 * time.Millisecond

// trouble is something that must not delay other readings. It returns how many it sent itself.
type trouble func(s *store) (readings int, err error)

// outageCase takes one shard of four away under load: it is frozen for a tenth of the time, and then dead.
func outageCase(r *rig) error {
	l := steadyLoads(r.outage)[0]
	l.rate, l.readings = l.rate/2, l.readings/2
	return r.disturb("a shard is down", 4, func(s *store) (int, error) {
		var sending errgroup.Group
		sending.Go(func() error { return r.produce(s.config, l.paced(time.Now(), new(totals), new(totals))) })
		victim := s.servers[3]
		err := syscall.Kill(victim.Pid(), syscall.SIGSTOP)
		time.Sleep(r.outage / 10)
		victim.Kill()
		err = errors.Join(err, sending.Wait(), victim.Start(r.ctx))
		fmt.Printf("  the shard is back after %s\n", r.outage)
		return l.readings, err
	})
}

func backfillCase(r *rig) error {
	err := r.disturb("an upload of 30 years", 1, func(s *store) (int, error) {
		const days = 30 * 365
		var body []byte
		for day := range days {
			old := reading.Reading{Device: "archive", Time: firstReading.AddDate(0, 0, -day), Values: []reading.Value{reading.Int("day", int64(day))}}
			body = append(old.AppendJSON(body), '\n')
		}
		return days, postAll(r.ctx, s.config.Gateway.Listen, "/v1/readings", [][]byte{body}, 1)
	})
	if err != nil {
		return err
	}
	w := standard(r.readings * 25 / 4)
	w.span = 30 * 24 * time.Hour
	path := filepath.Join(r.dir, "import.csv")
	defer os.Remove(path)
	if err := w.writeFile(path, csvHeader, appendCSVLine); err != nil {
		return err
	}
	return r.disturb(fmt.Sprintf("an import of %d", w.readings), 1, func(s *store) (int, error) {
		send, err := r.start(s.config, "producer", "send", path)
		if err == nil {
			_, err = send.wait()
		}
		return w.readings, err
	})
}

// disturb reports how late the live readings of a device on the first shard become visible during a trouble, and until its readings are stored.
func (r *rig) disturb(name string, shards int, cause trouble) error {
	return r.withTopic(standard(0), func(cfg config.Config) error {
		return r.withStore(cfg, shards, func(s *store) error {
			member, err := r.start(s.config, "ingest", "run")
			if err != nil {
				return err
			}
			defer member.kill()
			gateway, err := r.startGateway(&s.config)
			if err != nil {
				return err
			}
			defer gateway.kill()
			if err := member.awaitAssignment(); err != nil {
				return err
			}
			ctx, stop := context.WithCancel(r.ctx)
			defer stop()
			var (
				probing errgroup.Group
				worst   time.Duration
			)
			probing.Go(func() (err error) {
				worst, err = s.worstDelay(ctx)
				return err
			})
			readings, err := cause(s)
			ended := time.Now()
			if err == nil {
				err = s.awaitExactly(readings)
			}
			took := time.Since(ended)
			stop()
			var used result
			if err := errors.Join(err, probing.Wait(), member.stop(&used)); err != nil {
				return fmt.Errorf("%w\n%s", err, member.output())
			}
			fmt.Printf("  all %d readings were stored once, %.0f s after the last was sent; ingest peaked at %.0f MB\n", readings, took.Seconds(), used.peakMB)
			target{5, 2, " s"}.report(name+": the latest live reading", worst.Seconds())
			return nil
		})
	})
}

// awaitExactly waits until nothing is owed, and checks the count of the readings that are not live ones.
func (s *store) awaitExactly(readings int) error {
	source := consumers.Source{Topic: s.config.Kafka.Topic}
	_, sent, err := source.Positions(s.rig.ctx, s.rig.admin, s.config.Kafka.Group)
	if err != nil {
		return err
	}
	err = s.rig.await("the catch-up", 250*time.Millisecond, func() (bool, error) {
		_, now, err := source.Positions(s.rig.ctx, s.rig.admin, s.config.Kafka.Group)
		return !slices.ContainsFunc(now, func(p consumers.Position) bool { return p.Mark.Needed() < sent[p.Partition].End }), err
	})
	if err != nil {
		return err
	}
	// The table also holds, hidden, the resends that came while their first copy was owed.
	var stored uint64
	err = s.shards[0].QueryRow(s.rig.ctx, "SELECT count() FROM saltline.readings_wide WHERE NOT startsWith(device, 'live-')").Scan(&stored)
	if err == nil && int(stored) != readings {
		err = fmt.Errorf("%d readings are stored, but %d were sent", stored, readings)
	}
	return err
}

// worstDelay sends live readings until ctx ends, each once the last can be seen on the first shard.
func (s *store) worstDelay(ctx context.Context) (worst time.Duration, err error) {
	var device string
	for n, isOwn := 0, false; !isOwn; n++ {
		device = "live-" + strconv.Itoa(n)
		const query = "SELECT toBool(owners[? + 1] = (SELECT id FROM saltline.shard_identity)) FROM saltline.shard_maps LIMIT 1"
		if err := s.shards[0].QueryRow(ctx, query, uint16(shardmap.HomeSlot(device))).Scan(&isOwn); err != nil {
			return 0, err
		}
	}
	client, err := dialHTTP(s.rig.ctx, s.config.Gateway.Listen, "/v1/readings")
	if err != nil {
		return 0, err
	}
	defer client.Close()
	for ctx.Err() == nil {
		live := reading.Reading{Device: device, Time: time.Now(), Values: []reading.Value{reading.Int("live", 1)}}
		if err := client.post(live.AppendJSON(nil)); err != nil {
			return 0, err
		}
		acknowledged := time.Now()
		err := s.rig.await("a live reading", liveInterval, func() (seen bool, err error) {
			query := "SELECT toBool(count()) FROM " + readingsTable + " WHERE device = ? AND ts = fromUnixTimestamp64Nano(?, 'UTC')"
			err = s.shards[0].QueryRow(s.rig.ctx, query, device, live.Time.UnixNano()).Scan(&seen)
			return seen, err
		})
		if err != nil {
			return 0, err
		}
		worst = max(worst, time.Since(acknowledged))
	}
	return worst, nil
}
