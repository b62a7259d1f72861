package ingest_test

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
)

// watchedLedger tells whether each search of the ledger had a deadline.
type watchedLedger struct {
	consumers.Sink
	hurried chan bool
}

func (w watchedLedger) Progress(ctx context.Context, topic consumers.Topic, since consumers.BatchID) (map[int32]consumers.Progress, error) {
	_, hurried := ctx.Deadline()
	select {
	case w.hurried <- hurried:
	default:
	}
	return w.Sink.Progress(ctx, topic, since)
}

func TestSearchingTheWholeLedgerHasNoDeadline(t *testing.T) {
	s := newSite(t, onePartition)
	s.send(10)
	hurried := make(chan bool, 1)
	s.spawn(nil, func(ctx context.Context, options consumers.Options, sink consumers.Archive) error {
		return consumers.NewMember(options, watchedLedger{sink, hurried}).Run(ctx)
	})
	s.exactlyOnce()
	if <-hurried {
		t.Error("the search has a deadline, which a large ledger would miss at every try")
	}
}

// stalledHeartbeat is a client's log that holds up the news of a failed heartbeat, which would end the member's work first.
type stalledHeartbeat struct{ until <-chan struct{} }

func (s stalledHeartbeat) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("heartbeat errored")) {
		<-s.until
	}
	return len(line), nil
}

func TestAReplacedMemberRepairsNothing(t *testing.T) {
	s := newSite(t, onePartition)
	s.send(100)
	s.start(at("intent committed")).expel()
	newOwner := s.spawn(at("recovering a batch"), func(ctx context.Context, options consumers.Options, sink consumers.Archive) error {
		options.Client = append(options.Client, kgo.WithLogger(kgo.BasicLogger(stalledHeartbeat{ctx.Done()}, kgo.LogLevelInfo, nil)))
		return consumers.NewMember(options, sink).Run(ctx)
	})
	newOwner.awaitFreeze()
	s.emptyGroup()
	newOwner.thaw()
	newOwner.awaitLine("cannot store")
	s.must(newOwner.stop())
	if !slices.ContainsFunc(newOwner.lines, at("the assignment is out of date")) || slices.ContainsFunc(newOwner.lines, at("batch noted")) {
		t.Error("it did not give the batch up for being out of date")
	}
	s.holds(0)
	s.start(nil)
	s.exactlyOnce()
}
