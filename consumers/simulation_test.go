package consumers

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const (
	simPartitions = 4
	simPieces     = 2
)

type simRecord struct {
	partition int32
	offset    int64
}

type simPiece struct {
	batch BatchID
	piece int64
}

type simToken struct {
	simPiece
	attempt int
}

// world models Kafka and a sink. Its members make their decisions with the
// production code, and can be paused, replaced or killed between any two calls.
type world struct {
	Sink   // Only Progress and Lost are called.
	t      *testing.T
	seed   uint64
	random *rand.Rand
	// faulty allows torn commits and crashes of the sink.
	faulty bool

	ends       [simPartitions]int64
	marks      map[int32]Mark
	generation int
	// members include those of earlier generations, which do not know it.
	members []simMember

	ledger []Intent
	tokens map[simToken]bool
	pieces map[simPiece]bool
	rows   map[simRecord]int
}

type simMember struct {
	step func() (struct{}, bool)
	kill func()
}

func (w *world) Lost(_ context.Context, _ Topic, batches []BatchID) ([]BatchID, error) {
	return slices.DeleteFunc(batches, func(id BatchID) bool {
		return slices.ContainsFunc(w.ledger, func(noted Intent) bool { return noted.Batch == id })
	}), nil
}

func (w *world) Progress(_ context.Context, _ Topic, since BatchID) (map[int32]Progress, error) {
	progress := map[int32]Progress{}
	for _, noted := range w.ledger {
		for _, r := range noted.Ranges {
			if p := progress[r.Partition]; noted.Batch >= since {
				progress[r.Partition] = Progress{max(p.Batch, noted.Batch), max(p.End, r.End)}
			}
		}
	}
	return progress, nil
}

// insert reports whether the caller heard of success.
func (w *world) insert(intent Intent, token simToken) bool {
	if w.tokens[token] {
		return true
	}
	if w.tokens[token] = true; w.faulty && w.random.IntN(15) == 0 {
		return false // The server crashed between its token and its part.
	}
	w.pieces[token.simPiece] = true
	for _, r := range intent.Ranges {
		for offset := r.Start; offset < r.End; offset++ {
			if offset%simPieces == token.piece {
				w.rows[simRecord{r.Partition, offset}]++
			}
		}
	}
	return !w.faulty || w.random.IntN(15) > 0
}

// simSession follows [session] call by call. Each of its methods reports whether it may go on.
type simSession struct {
	*world
	assigned int
	owned    []int32
	// pause lets the others run, and reports false if the member was killed.
	pause func() bool
}

func (s simSession) commit(marks map[int32]Mark) bool {
	if !s.pause() || s.assigned != s.generation {
		return false
	}
	tears := s.faulty && s.random.IntN(6) == 0
	for _, partition := range s.owned {
		if !tears || s.random.IntN(2) == 0 {
			s.marks[partition] = marks[partition]
		}
	}
	return !tears
}

func (s simSession) write(intent Intent, repairs bool) bool {
	if !s.pause() {
		return false
	}
	s.ledger = append(s.ledger, intent)
	for piece := range int64(simPieces) {
		token := simToken{simPiece{intent.Batch, piece}, 0}
		for ; repairs && !s.pieces[token.simPiece] || !repairs && token.attempt == 0; token.attempt++ {
			if !s.pause() || !s.insert(intent, token) || !s.pause() {
				return false
			}
		}
	}
	return true
}

// run reports whether the member may start another session under the same assignment.
func (s simSession) run() bool {
	committed := maps.Clone(s.marks)
	if !s.pause() {
		return false
	}
	plan, err := consultLedger(context.Background(), s.world, Topic{}, s.owned, committed)
	if err != nil {
		if s.assigned == s.generation {
			s.t.Fatalf("seed %d: %v", s.seed, err)
		}
		return false
	}
	for _, intent := range plan.repairs {
		if s.assigned != s.generation {
			return false
		}
		if _, pending := wholeIntents(Topic{}, s.marks)[intent.Batch]; !pending || !s.write(intent, true) {
			return true
		}
	}
	marks, last := plan.marks, newestBatch(committed)
	for _, partition := range s.owned {
		marks[partition] = plan.marks[partition] // One that was never read starts at 0.
	}
	for {
		if marks = intend(marks, Intent{}, 0, 0); s.random.IntN(2) == 0 && !s.commit(marks) || !s.pause() {
			return false
		}
		var intent Intent
		for _, partition := range s.owned {
			if start := marks[partition].Offset; start < s.ends[partition] && s.random.IntN(3) > 0 {
				intent.Ranges = append(intent.Ranges, Range{partition, start, start + 1 + s.random.Int64N(s.ends[partition]-start)})
			}
		}
		if intent.Ranges == nil {
			continue
		}
		// The clock stands still, which is the worst case for keeping ids apart.
		last = NewBatchID(time.Time{}, last, Topic{}, intent.Ranges[0].Partition, 0)
		intent.Batch = last
		if marks = intend(marks, intent, 0, 0); !s.commit(marks) {
			return false
		}
		if !s.write(intent, false) {
			return true
		}
	}
}

func (w *world) rebalance() {
	w.generation++
	assignments := make([][]int32, 1+w.random.IntN(3))
	for partition := range int32(simPartitions) {
		i := w.random.IntN(len(assignments))
		assignments[i] = append(assignments[i], partition)
	}
	for _, owned := range assignments {
		s := simSession{world: w, assigned: w.generation, owned: owned}
		step, kill := iter.Pull(func(yield func(struct{}) bool) {
			alive := true
			s.pause = func() bool {
				alive = alive && yield(struct{}{})
				return alive
			}
			for s.pause() && s.run() {
			}
		})
		w.members = append(w.members, simMember{step, kill})
	}
}

func (w *world) turn() {
	if len(w.members) == 0 {
		return
	}
	i := w.random.IntN(len(w.members))
	if _, alive := w.members[i].step(); !alive || w.faulty && w.random.IntN(60) == 0 {
		w.members[i].kill()
		w.members = slices.Delete(w.members, i, i+1)
	}
}

func (w *world) settled() bool {
	for partition, end := range w.ends {
		if w.marks[int32(partition)].Offset != end {
			return false
		}
	}
	return true
}

func (w *world) simulate() error {
	defer func() {
		for _, member := range w.members {
			member.kill()
		}
	}()
	for range 400 {
		switch dice := w.random.IntN(25); {
		case dice == 0:
			w.rebalance()
		case dice < 5:
			w.ends[w.random.IntN(simPartitions)]++
		default:
			w.turn()
		}
	}
	w.faulty = false
	w.rebalance()
	for turns := 0; turns < 200 || !w.settled(); turns++ {
		if w.turn(); turns > 100_000 {
			return fmt.Errorf("the members are stuck at %+v", w.marks)
		}
	}
	for partition, end := range w.ends {
		for offset := range end {
			if times := w.rows[simRecord{int32(partition), offset}]; times != 1 {
				return fmt.Errorf("offset %d of partition %d is stored %d times", offset, partition, times)
			}
		}
	}
	return nil
}

func TestSimulatedFaultsStoreEveryRecordOnce(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5000) {
		w := &world{
			t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), faulty: true,
			marks: map[int32]Mark{}, tokens: map[simToken]bool{}, pieces: map[simPiece]bool{}, rows: map[simRecord]int{},
		}
		if err := w.simulate(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}
