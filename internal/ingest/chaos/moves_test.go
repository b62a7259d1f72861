package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/testenv"
)

// moveHorizon is short, to fit many moves in, and outlasts the stalls that the faults cause.
const moveHorizon = 5 * time.Second

func TestChaosDuringMoves(t *testing.T) {
	testenv.Long(t)
	r := newRig(t, 0, 3)
	m := r.startMoves()
	// By time and not by rounds, as any number of moves may be cancelled first.
	for giveUp := time.Now().Add(8 * time.Minute); m.finished.Load() < 2; {
		if time.Now().After(giveUp) {
			t.Fatal("the moves do not finish")
		}
		r.suffer(commonFaults(), faultCount(t))
	}
	m.stop()
	t.Logf("moves: %d finished, %d cancelled, %d interruptions", m.finished.Load(), m.cancelled.Load(), m.interruptions.Load())
	r.check()
}

// moves drains shards and adds them again, one move after another. It interrupts some at a step, and then resumes or cancels them.
type moves struct {
	*rig
	shards *cluster.Cluster
	random *rand.Rand
	stop   func()

	finished, cancelled, interruptions atomic.Int32
}

func (r *rig) startMoves() *moves {
	shards, err := connect.Cluster(r.cfg.ClickHouse)
	r.must(err)
	r.t.Cleanup(func() { _ = shards.Close() })
	m := &moves{rig: r, shards: shards, random: rand.New(rand.NewPCG(r.random.Uint64(), 0))}
	ctx, cancel := context.WithCancel(r.t.Context())
	var moving sync.WaitGroup
	r.t.Cleanup(moving.Wait)
	moving.Go(func() {
		every(ctx, requestInterval, func() {
			// A move does not begin while a shard is down. Any other failure would still be there at the end.
			if err := m.next(ctx); err != nil && !errors.Is(err, context.Canceled) {
				r.t.Log("move:", err)
			}
		})
	})
	m.stop = func() {
		cancel()
		moving.Wait()
		if err := m.mover(func() {}).Resume(r.t.Context()); !errors.Is(err, reshard.ErrNoMove) {
			r.must(err)
		}
		testenv.Eventually(r.t, m.checkNoCopies)
	}
	return m
}

func (m *moves) mover(atReport func()) *reshard.Mover {
	return &reshard.Mover{
		Cluster: m.shards, Kafka: m.client, Groups: map[string]string{m.cfg.Kafka.Topic: m.cfg.Kafka.Group}, Horizon: moveHorizon,
		Planned: func(reshard.Plan) {},
		Report: func(move reshard.Move) {
			switch {
			case move.Step != reshard.Done || move.Note != "":
				atReport()
			case move.Cancelled:
				m.cancelled.Add(1)
			default:
				m.finished.Add(1)
			}
		},
	}
}

func (m *moves) next(ctx context.Context) error {
	status, err := reshard.NewMonitor(m.shards).Status(ctx)
	if err != nil {
		return err
	}
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	mover := m.mover(func() {
		if m.random.IntN(15) == 0 {
			m.interruptions.Add(1)
			interrupt()
		}
	})
	victim := m.random.IntN(len(status.Shards))
	switch {
	case status.Move != nil && status.Move.CanCancel() && m.random.IntN(3) == 0:
		return mover.Cancel(ctx)
	case status.Move != nil && status.Move.Step != reshard.Done:
		return mover.Resume(ctx)
	case status.Shards[victim].Slots == 0 || status.Shards[victim].Slots == shardmap.Slots:
		return mover.Start(ctx, reshard.Request{Kind: reshard.Add})
	default:
		return mover.Start(ctx, reshard.Request{Kind: reshard.Drain, Shards: []string{strconv.Itoa(victim + 1)}})
	}
}

// checkNoCopies fails if two shards hold the same row.
func (m *moves) checkNoCopies() error {
	var held, different uint64
	err := m.shards.Conn().QueryRow(m.t.Context(),
		"SELECT count(), uniqExact(device, ts, batch, arrival) FROM cluster(saltline, saltline.readings_wide_local)").Scan(&held, &different)
	if err == nil && held != different {
		return fmt.Errorf("the shards hold %d rows, of which %d are different", held, different)
	}
	return err
}
