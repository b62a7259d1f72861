package files

import (
	"context"
	"slices"
	"time"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	// paceInterval is how often the group's commits are read.
	paceInterval = 100 * time.Millisecond
	// allowedLag is how long ingest may take to confirm what was sent, which is a little more than a batch stays open.
	allowedLag = 1500 * time.Millisecond
	// stallTime is how long commits may stand still before ingest counts as stopped, and is not waited for.
	// It also bounds one wait, so that a send trickles on beside an ingest that never catches up.
	stallTime = 5 * time.Second
)

// Pacer is backpressure for a send. Live readings share its partitions, and would wait behind any backlog that it built up.
type Pacer struct {
	// Positions reads where the consumer group stands.
	Positions func(context.Context) ([]consumers.Position, error)

	// goal is where the partitions ended at goalAt. It is set anew once the commits have reached it.
	goal           []consumers.Position
	goalAt, polled time.Time
	// confirmed adds up the commits, which last moved at movedAt.
	confirmed int64
	movedAt   time.Time
}

// wait returns once ingest is not behind. If that cannot be told, the send goes on.
func (p *Pacer) wait(ctx context.Context) {
	if p == nil || time.Since(p.polled) < paceInterval {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stallTime)
	defer cancel()
	for {
		positions, err := p.Positions(ctx)
		if err != nil || !p.isBehind(time.Now(), positions) || pause.For(ctx, paceInterval) != nil {
			p.polled = time.Now()
			return
		}
	}
}

func (p *Pacer) isBehind(now time.Time, positions []consumers.Position) bool {
	var confirmed int64
	for _, position := range positions {
		confirmed += position.Mark.Offset
	}
	if confirmed != p.confirmed && p.goal != nil {
		p.movedAt = now
	}
	p.confirmed = confirmed
	unreached := func(goal consumers.Position) bool { return positions[goal.Partition].Next() < goal.End }
	if len(p.goal) != len(positions) || !slices.ContainsFunc(p.goal, unreached) {
		p.goal, p.goalAt = positions, now
	}
	return now.Sub(p.goalAt) > allowedLag && now.Sub(p.movedAt) < stallTime
}
