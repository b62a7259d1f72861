package deadletters

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/publisher"
)

const (
	// transactionTimeout is also the longest that a killed replay holds up ingest.
	transactionTimeout = 10 * time.Second
	// A transaction ends at either of these. Its receipts must fit one record.
	transactionLetters = 2000
	transactionBytes   = 2 << 20
)

// errSuperseded ends a replay when a later one has started, or when it stalled for too long.
var errSuperseded = errors.New("another replay has taken over, or this one stalled")

// ReplayOptions say which letters to replay, and how.
type ReplayOptions struct {
	Filter Filter
	// Mapping names the mapping that reads every letter. If it is empty, a letter's source picks one.
	Mapping string
	// DryRun reads the letters and sends nothing.
	DryRun bool
	// OnRefused, if set, hears of each letter that is still bad.
	OnRefused func(Letter, error)
}

// Outcome counts what a replay did.
type Outcome struct {
	// Replayed letters gave Readings, which Kafka now has.
	Replayed int `json:"replayed"`
	Readings int `json:"readings"`
	// Already were replayed before.
	Already int `json:"already"`
	// Refused are still bad, wholly or in part, and stay as they are.
	Refused int `json:"refused"`
}

// Replay reads letters under today's mappings and limits, and publishes those
// that are now good. The outcome holds even if there is an error.
//
// No letter is published twice. Its readings and a receipt for it go to Kafka in
// one transaction, and all replays of a topic share one transactional id, so
// the start of one aborts and fences any other before it reads the receipts.
func (s Store) Replay(ctx context.Context, cfg config.Config, options ReplayOptions, log *slog.Logger) (Outcome, error) {
	converter, err := newConverter(ctx, cfg, options.Mapping)
	if err != nil {
		return Outcome{}, err
	}
	pub, err := wiring.Publisher(ctx, cfg, nil, log)
	if err != nil {
		return Outcome{}, err
	}
	defer pub.Close(ctx)
	receipts := receiptsTopic(cfg.Kafka)
	client, err := connect.Kafka(ctx, cfg.Kafka, append(pub.ProducerOptions(),
		kgo.TransactionalID(receipts.Name), kgo.TransactionTimeout(transactionTimeout))...)
	if err != nil {
		return Outcome{}, err
	}
	defer client.Close()
	if _, err := topic.Ensure(ctx, client, receipts); err != nil {
		return Outcome{}, err
	}
	r := &replay{ReplayOptions: options, store: s, converter: converter, publisher: pub, client: client, receiptsTopic: receipts.Name}
	if !options.DryRun {
		if _, _, err := client.ProducerID(ctx); err != nil {
			return Outcome{}, fmt.Errorf("start transactions with the id %s: %w", receipts.Name, err)
		}
		if r.replayed, err = readReceipts(ctx, cfg.Kafka); err != nil {
			return Outcome{}, err
		}
	}
	err = r.run(ctx)
	if errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch) || errors.Is(err, kerr.InvalidTxnState) {
		err = fmt.Errorf("%w; it is safe to run it again: %w", errSuperseded, err)
	}
	return r.outcome, err
}

type replay struct {
	ReplayOptions
	store         Store
	converter     *converter
	publisher     *publisher.Publisher
	client        *kgo.Client
	receiptsTopic string
	replayed      map[receipt]bool
	outcome       Outcome

	// batch and receipts are the next transaction.
	batch    *publisher.Batch
	receipts []receipt
	// unmarked are letters whose replay ended before ClickHouse heard of it.
	unmarked []receipt
}

func (r *replay) run(ctx context.Context) error {
	r.batch = r.publisher.NewBatch()
	defer func() { r.batch.Discard() }()
	r.Filter.WithReplayed = true
	for letter, err := range r.store.All(ctx, r.Filter) {
		if err != nil {
			return err
		}
		r.take(letter)
		if len(r.receipts)+len(r.unmarked) >= transactionLetters || r.batch.Size() >= transactionBytes {
			if err := r.flush(ctx); err != nil {
				return err
			}
		}
	}
	return r.flush(ctx)
}

func (r *replay) take(letter Letter) {
	if letter.Replayed || r.replayed[receiptFor(letter)] {
		if r.outcome.Already++; !letter.Replayed {
			r.unmarked = append(r.unmarked, receiptFor(letter))
		}
		return
	}
	// A letter goes whole or not at all, and a batch cannot give readings back, so it is tried on a spare one.
	trial := r.publisher.NewBatch()
	err := r.converter.add(letter, trial)
	trial.Discard()
	if err == nil {
		// What the clock has made bad since the trial is past the retention, and no loss.
		_ = r.converter.add(letter, r.batch)
		r.receipts = append(r.receipts, receiptFor(letter))
		return
	}
	if r.outcome.Refused++; r.OnRefused != nil {
		r.OnRefused(letter, err)
	}
}

func (r *replay) flush(ctx context.Context) error {
	batch, readings, receipts, unmarked := r.batch, r.batch.Len(), r.receipts, r.unmarked
	r.batch, r.receipts, r.unmarked = r.publisher.NewBatch(), nil, nil
	if r.DryRun || len(receipts) == 0 {
		batch.Discard()
	} else if err := r.transact(ctx, batch, receipts); err != nil {
		return err
	}
	r.outcome.Replayed += len(receipts)
	r.outcome.Readings += readings
	if r.DryRun {
		return nil
	}
	if err := r.store.markReplayed(ctx, append(receipts, unmarked...)); err != nil {
		return fmt.Errorf("mark letters as replayed, which the next replay will do without sending them again: %w", err)
	}
	return nil
}

// transact leaves a failed transaction for the broker or the next replay to
// abort. An abort from here could renew the producer's epoch, and so fence a successor.
func (r *replay) transact(ctx context.Context, batch *publisher.Batch, receipts []receipt) error {
	if err := batch.Admit(ctx); err != nil {
		return err
	}
	// An interrupt lets the transaction end, so that ingest need not wait for its timeout.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), transactionTimeout)
	defer cancel()
	value, err := encodeReceipts(receipts)
	if err = errors.Join(err, r.client.BeginTransaction()); err != nil {
		batch.Discard()
		return err
	}
	// A record in flight outlives its context, so the wait has its own way out.
	written := make(chan error, 1)
	r.client.Produce(ctx, &kgo.Record{Topic: r.receiptsTopic, Value: value}, func(_ *kgo.Record, err error) { written <- err })
	if err := batch.SendOn(ctx, r.client); err != nil {
		return err
	}
	select {
	case err = <-written:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("write to topic %s: %w", r.receiptsTopic, err)
	}
	return r.client.EndTransaction(ctx, kgo.TryCommit)
}
