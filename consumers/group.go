package consumers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// metadataAge is how soon new partitions are noticed.
const metadataAge = 5 * time.Second

// newGroupClient returns a client that only holds a membership. Fetching is done with others.
func (o Options) newGroupClient(options ...kgo.Opt) (*kgo.Client, error) {
	timeout := cmp.Or(o.SessionTimeout, 10*time.Second)
	return kgo.NewClient(slices.Concat(o.Client, []kgo.Opt{
		kgo.ConsumerGroup(o.Group),
		kgo.ConsumeTopics(o.Topic),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(timeout),
		kgo.HeartbeatInterval(min(timeout/4, time.Second)),
		kgo.RebalanceTimeout(timeout + stopGrace),
		kgo.MetadataMaxAge(metadataAge),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
	}, options)...)
}

// leave ends a membership and closes its client, even if ctx has ended.
func leave(ctx context.Context, client *kgo.Client, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := client.LeaveGroupContext(ctx); err != nil {
		log.Warn("could not leave the group, which will wait for the session to time out", "error", err)
	}
	client.Close()
}

// onGroupError hears why a client is out of its group. The client tries again by itself.
type onGroupError func(error)

// OnGroupManageError implements [kgo.HookGroupManageError].
func (hear onGroupError) OnGroupManageError(err error) { hear(err) }

func explainJoin(err error) error {
	switch {
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return fmt.Errorf("'ingest resume' or another program holds the group (kafka.group): %w", err)
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return fmt.Errorf("the brokers do not allow this ingest.session_timeout: %w", err)
	}
	return err
}

// ErrGroupInUse means that the consumer group has a member already.
var ErrGroupInUse = errors.New("stop every member first. One that was killed, like a resume that was, leaves the group after ingest.session_timeout")

// holdGroup joins the group with a protocol that nobody else speaks. The broker
// then refuses it while the group has members, and refuses them while it is there.
func (o Options) holdGroup(ctx context.Context) (*generation, error) {
	// Only the first outcome counts, and the client does not wait for a taker.
	outcome := make(chan error, 1)
	tell := func(err error) {
		select {
		case outcome <- err:
		default:
		}
	}
	client, err := o.newGroupClient(
		kgo.Balancers(soleBalancer{kgo.RoundRobinBalancer(), "saltline-resume-" + rand.Text()}),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { tell(nil) }),
		kgo.WithHooks(onGroupError(tell)),
		kgo.WithLogger(kgo.BasicLogger(io.Discard, kgo.LogLevelNone, nil)), // A refusal is returned.
	)
	if err != nil {
		return nil, err
	}
	select {
	case err = <-outcome:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		return currentGeneration(client, o.Group), nil
	}
	client.Close()
	if errors.Is(err, kerr.InconsistentGroupProtocol) {
		return nil, fmt.Errorf("group %s is in use: %w", o.Group, ErrGroupInUse)
	}
	return nil, fmt.Errorf("join group %s: %w", o.Group, explainJoin(err))
}

type soleBalancer struct {
	kgo.GroupBalancer
	name string
}

func (b soleBalancer) ProtocolName() string { return b.name }
