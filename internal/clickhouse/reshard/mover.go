package reshard

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/support/pause"
)

const (
	pollInterval = 100 * time.Millisecond
	retryPause   = time.Second
)

// ErrNoMove means that there is no unfinished move to resume or cancel.
var ErrNoMove = errors.New("no move is under way")

// Mover carries out moves. All fields but Bandwidth and SkipDiskCheck are needed, though Plan uses only Cluster.
type Mover struct {
	Cluster *cluster.Cluster
	Kafka   *kgo.Client
	// Groups gives the consumer group of each topic that is stored in the database.
	Groups map[string]string
	// Horizon is how long after its batch was confirmed an insert can still land.
	Horizon time.Duration
	// Bandwidth limits the copy, in bytes a second. Zero sets no limit.
	Bandwidth     int64
	SkipDiskCheck bool
	// Planned is told of a new move before it begins.
	Planned func(Plan)
	// Report is told of each step, and of progress and trouble within it.
	Report func(Move)
}

// Start plans a move and carries it out. If the same request was left
// unfinished, it resumes that. It does nothing if the plan moves no slot.
func (m *Mover) Start(ctx context.Context, request Request) error {
	return m.drive(ctx, func(ctx context.Context, last *entry) (*entry, error) {
		if last.isUnfinished() && !last.Cancelled && last.Request.String() == request.String() {
			return last, nil
		}
		return m.begin(ctx, request, last)
	})
}

// Resume finishes the move that was interrupted.
func (m *Mover) Resume(ctx context.Context) error {
	return m.drive(ctx, func(_ context.Context, last *entry) (*entry, error) {
		if !last.isUnfinished() {
			return nil, ErrNoMove
		}
		return last, nil
	})
}

// Cancel undoes the move that was interrupted, unless that has switched.
func (m *Mover) Cancel(ctx context.Context) error {
	return m.drive(ctx, func(_ context.Context, last *entry) (*entry, error) {
		switch {
		case !last.isUnfinished():
			return nil, ErrNoMove
		case last.CanCancel():
			last.Cancelled, last.Step = true, Settle
		case !last.Cancelled:
			return nil, errors.New("queries already read from the new shards, so it is too late to cancel: finish with 'saltline shards resume', and then move the slots back")
		}
		return last, nil
	})
}

func errUnfinished(last *entry) error {
	return fmt.Errorf("the move %q is at its step %q. %s", last.Request, last.Step, last.Advice())
}

// begin makes the checks that spare a move from getting stuck, and returns its first entry.
func (m *Mover) begin(ctx context.Context, request Request, last *entry) (*entry, error) {
	// A request that is refused must leave a new server as it was, so it is planned before the server has an id, and again after.
	if _, err := m.Plan(ctx, request); err != nil {
		return nil, err
	}
	if _, err := schema.Migrate(ctx, m.Cluster, schema.ByDay); err != nil {
		return nil, err
	}
	plan, err := m.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	m.Planned(plan)
	if plan.Slots == 0 {
		return nil, nil
	}
	if err := plan.CheckDisk(); err != nil && !m.SkipDiskCheck {
		return nil, err
	}
	if err := m.checkDefinitions(ctx); err != nil {
		return nil, err
	}
	first := &entry{Targets: plan.moving.Targets, Move: Move{
		Version: plan.moving.Version, Request: request, Slots: plan.Slots, Step: Prepare, RowsToCopy: plan.Rows, Started: time.Now().UTC(),
	}}
	if last != nil {
		first.Sequence = last.Sequence
	}
	return first, nil
}

// drive finishes the move that choose picks, if it picks one. From then on it outlasts servers that go away.
func (m *Mover) drive(ctx context.Context, choose func(ctx context.Context, last *entry) (*entry, error)) error {
	var chosen *entry
	attempt := func(ctx context.Context) error {
		survey, err := m.survey(ctx)
		if err != nil {
			return err
		}
		last, err := lastEntry(ctx, m.Cluster.Database, survey.Reached)
		if err != nil {
			return err
		}
		// Each attempt goes by the journal, as another mover may have been at work in between.
		if chosen != nil && last != nil && last.Version == chosen.Version && last.Step == Done {
			return m.run(ctx, last)
		}
		next, err := choose(ctx, last)
		if next == nil {
			return err
		}
		chosen = next
		return m.run(ctx, chosen)
	}
	for {
		members, err := m.members(ctx)
		if err == nil {
			err = withMoveLock(ctx, m.Cluster, members, attempt)
		}
		if ctx.Err() != nil && err != nil {
			return ctx.Err()
		}
		if chosen == nil || !isTransient(err) {
			return err
		}
		trouble := chosen.Move
		trouble.Note = "trying again: " + err.Error()
		m.Report(trouble)
		if err := pause.For(ctx, retryPause); err != nil {
			return err
		}
	}
}

// isTransient tells a server that is away from a fault that an operator has to mend.
func isTransient(err error) bool {
	const keeperException = 999
	_, network := errors.AsType[net.Error](err)
	return network || slices.ContainsFunc([]error{cluster.ErrLockLost, io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn}, func(e error) bool { return errors.Is(err, e) }) ||
		cluster.HasCode(err, proto.ErrNetworkError, proto.ErrSocketTimeout, proto.ErrAttemptToReadAfterEOF, proto.ErrAllConnectionTriesFailed,
			proto.ErrTableIsReadOnly, proto.ErrTooManyParts, keeperException)
}

func (m *Mover) members(ctx context.Context) ([]cluster.Member, error) {
	if m.Cluster.Name == "" {
		return nil, errors.New("there is only one server: list it and the new ones as a cluster in remote_servers, and set clickhouse.cluster here and for every ingest member")
	}
	return m.Cluster.Members(ctx)
}

// survey fails unless every member is up, and all owners of slots are among them. A member may have no tables yet.
func (m *Mover) survey(ctx context.Context) (cluster.Survey, error) {
	if _, err := m.members(ctx); err != nil {
		return cluster.Survey{}, err
	}
	survey, err := m.Cluster.Survey(ctx)
	if err != nil {
		return survey, err
	}
	if survey.Map == nil || slices.ContainsFunc(survey.Errors, func(err error) bool { return err != nil && !isBlank(err) }) {
		return survey, errNoMap(survey)
	}
	_, err = m.Cluster.Layout(survey.Map.Abandoned(), survey.Reached)
	return survey, err
}

// checkDefinitions makes sure that every server's own remote_servers reaches each shard once.
func (m *Mover) checkDefinitions(ctx context.Context) error {
	members, err := m.members(ctx)
	if err != nil {
		return err
	}
	var want []string
	for _, member := range members {
		want = append(want, fmt.Sprint(uint32(member.ID())))
	}
	slices.Sort(want)
	for _, server := range cluster.ServersOf(members) {
		got, err := server.Strings(ctx, fmt.Sprintf("SELECT id FROM cluster('%s', %s.shard_identity)", m.Cluster.Name, m.Cluster.Database))
		if err != nil {
			return fmt.Errorf("query the whole cluster: %w", err)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return server.WrapError(fmt.Errorf("its cluster %q reaches %d shards, which are not the %d that the DSN's server lists: make remote_servers the same on every server",
				m.Cluster.Name, len(got), len(want)))
		}
	}
	return nil
}
