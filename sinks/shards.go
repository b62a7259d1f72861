package sinks

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/partitioner"
)

var _ consumers.Sharded = (*ClickHouse)(nil)

// Open returns a sink for one session of a member, which goes on without the shards that fail.
func (s *ClickHouse) Open(session consumers.Session) consumers.Shards {
	return sessionSink{&ClickHouse{shared: s.shared, availability: &availability{told: map[*cluster.Shard]time.Time{}}, session: session, foldCache: &foldCache{devices: map[uint64]deviceMemory{}}}}
}

// isSole reports whether the sink is that of a member which has every partition.
func (s *ClickHouse) isSole() bool {
	if s.session == nil {
		return false
	}
	owned, all := s.session.Partitions()
	return owned == all
}

// placement tells each device's home partition. It is nil outside a session.
func (s *ClickHouse) placement() *partitioner.Placement {
	if s.session == nil {
		return nil
	}
	s.placing.Do(func() {
		_, all := s.session.Partitions()
		s.placed = s.options.Strategy.Place(all)
	})
	return s.placed
}

// noteCatchUp lets queries know that a shard has gaps, if the session owes it any batch.
func (s *ClickHouse) noteCatchUp(ctx context.Context, shard *cluster.Shard) error {
	// The view catching_up goes by the last 10 seconds.
	const interval = 3 * time.Second
	if s.session == nil || !s.session.Owes(consumers.Shard(shard.ID())) || !s.availability.isDue(shard, interval) {
		return nil
	}
	now := &proto.ColDateTime{Location: time.UTC}
	now.Append(shard.ServerTime(time.Now()))
	return s.insertNote(ctx, shard, "catch_ups", proto.Input{{Name: "noted", Data: now}})
}

// stillOnline returns those of the shards that have not failed.
func (s *ClickHouse) stillOnline(shards []*cluster.Shard) []*cluster.Shard {
	if s.availability == nil {
		return shards
	}
	return slices.DeleteFunc(s.availability.present(), func(shard *cluster.Shard) bool { return !slices.Contains(shards, shard) })
}

// sessionSink is a sink whose availability is set.
type sessionSink struct{ *ClickHouse }

// availability is which shards a session writes to.
type availability struct {
	mu sync.Mutex
	// surveyed are the members at the last survey, and online those of them that were admitted and have not failed since.
	surveyed, online []*cluster.Shard
	// told is when each shard last got a note that it is catching up.
	told map[*cluster.Shard]time.Time
}

func (a *availability) isDue(shard *cluster.Shard, interval time.Duration) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	isDue := time.Since(a.told[shard]) >= interval
	if isDue {
		a.told[shard] = time.Now()
	}
	return isDue
}

func (a *availability) present() []*cluster.Shard {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.online)
}

// set reports whether that is a change.
func (a *availability) set(shard *cluster.Shard, online bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	was := slices.Contains(a.online, shard)
	if a.online = slices.DeleteFunc(a.online, func(s *cluster.Shard) bool { return s == shard }); online {
		a.online = append(a.online, shard)
	}
	return was != online
}

// meet notes a survey's members, and returns those that answered and that no earlier one had.
func (a *availability) meet(survey cluster.Survey) (joined []*cluster.Shard) {
	a.mu.Lock()
	defer a.mu.Unlock()
	joined = slices.DeleteFunc(slices.Clone(survey.Reached), func(s *cluster.Shard) bool { return slices.Contains(a.surveyed, s) })
	a.surveyed = nil
	for _, member := range survey.Members {
		a.surveyed = append(a.surveyed, member.Shard)
	}
	a.online = slices.DeleteFunc(a.online, func(s *cluster.Shard) bool { return !slices.Contains(a.surveyed, s) })
	return joined
}

// onEach does something on all of the shards at once, and returns those on which it worked. In a session, a
// shard that fails goes offline, and only the failure of all that are online is an error. Otherwise any is.
func (s *ClickHouse) onEach(ctx context.Context, shards []*cluster.Shard, do func(context.Context, *cluster.Shard) error) (done []*cluster.Shard, err error) {
	errs := make([]error, len(shards))
	var working sync.WaitGroup
	for i, shard := range shards {
		working.Go(func() {
			if s.availability == nil || len(shards) == 1 {
				errs[i] = do(ctx, shard)
			} else {
				errs[i] = shard.WatchClosely(ctx, func(ctx context.Context) error { return do(ctx, shard) })
			}
		})
	}
	working.Wait()
	err = errors.Join(errs...)
	if _, stops := errors.AsType[*consumers.StopError](err); err != nil && (stops || s.availability == nil || ctx.Err() != nil) {
		return nil, err
	}
	for i, shard := range shards {
		if errs[i] == nil {
			done = append(done, shard)
		} else if s.availability.set(shard, false) && len(s.availability.present()) > 0 {
			s.log.Warn("going on without a shard, which will catch up from Kafka", "shard", shard.Addr, "error", errs[i])
		}
	}
	if err != nil && len(s.availability.present()) == 0 {
		return nil, err
	}
	return done, nil
}

// currentOnline asks only the shards that are online, unless they have a new map.
func (s *ClickHouse) currentOnline(ctx context.Context) (cluster.Layout, error) {
	online, err := s.onEach(ctx, s.availability.present(), func(ctx context.Context, shard *cluster.Shard) error {
		if err := s.poll(ctx, shard, noticeAge); err != nil {
			return err
		}
		return s.noteCatchUp(ctx, shard)
	})
	if err != nil {
		return cluster.Layout{}, err
	}
	m := s.latest.Load().Map
	if slices.ContainsFunc(online, func(shard *cluster.Shard) bool { return shard.MapVersion() > m.Version }) {
		survey, err := s.survey(ctx)
		if err != nil {
			return cluster.Layout{}, err
		}
		// A shard that joins has nothing yet that it could have lost.
		for _, shard := range s.availability.meet(survey) {
			s.availability.set(shard, true)
		}
		m = survey.Map
	}
	return s.cluster.PartialLayout(m, s.availability.present())
}

func (s *ClickHouse) survey(ctx context.Context) (cluster.Survey, error) {
	survey, err := s.cluster.Survey(ctx)
	if err == nil && survey.Map == nil {
		err = cmp.Or(errors.Join(survey.Errors...), cluster.ErrNoMap)
	}
	return survey, err
}

func (s sessionSink) Admit(ctx context.Context, topic consumers.Topic, held func(consumers.Shard) []consumers.BatchID) (lost []consumers.BatchID, err error) {
	survey, err := s.survey(ctx)
	if err != nil {
		return nil, err
	}
	s.availability.meet(survey)
	s.notices.filterFor(topic)
	failures, online := survey.Errors, s.availability.present()
	for _, shard := range survey.Reached {
		if slices.Contains(online, shard) {
			continue
		}
		var batches []consumers.BatchID
		if slices.Contains(survey.Map.Shards(), shard.ID()) { // One that was drained may have been emptied since.
			batches = held(consumers.Shard(shard.ID()))
		}
		missing, err := s.lostOn(ctx, shard, survey.Reached, topic, batches)
		if failures, lost = append(failures, err), append(lost, missing...); err == nil && len(missing) == 0 {
			if s.availability.set(shard, true); s.latest.Load() != nil {
				s.log.Info("a shard is back", "shard", shard.Addr)
			}
		}
	}
	if len(lost) > 0 || s.latest.Load() != nil {
		return lost, nil
	}
	if s.session != nil { // A batch that is recovered must know of the deletions.
		if _, err := s.pollAll(ctx, s.availability.present(), 0); err != nil {
			return nil, err
		}
	}
	layout, err := s.cluster.PartialLayout(survey.Map, s.availability.present())
	if err != nil {
		return nil, errors.Join(append(failures, err)...)
	}
	if s.latest.Store(&layout); len(layout.Shards) < len(layout.Map.Shards()) {
		s.log.Warn("going on without a shard, which will catch up from Kafka", "error", errors.Join(failures...))
	}
	return nil, nil
}

func (s sessionSink) Availability() (online, offline []consumers.Shard) {
	present := s.availability.present()
	for _, id := range s.latest.Load().Map.Shards() {
		if hasShard(present, id) {
			online = append(online, consumers.Shard(id))
		} else {
			offline = append(offline, consumers.Shard(id))
		}
	}
	return online, offline
}

func hasShard(shards []*cluster.Shard, id shardmap.ShardID) bool {
	return slices.ContainsFunc(shards, func(s *cluster.Shard) bool { return s.ID() == id })
}

func (s sessionSink) Complete(ctx context.Context, rebuilt consumers.Batch, intent consumers.Intent, asOf time.Time, shards []consumers.Shard) error {
	b := rebuilt.(*batch)
	// The target of a move that was cancelled is no longer in the batch's map, and is owed nothing.
	ids := slices.DeleteFunc(b.layout.Map.Shards(), func(id shardmap.ShardID) bool { return !slices.Contains(shards, consumers.Shard(id)) })
	return b.write(ctx, consumers.Entry{Intent: intent}, asOf, ids, insertDeadline, (*shardWriter).repair)
}
