// Package balance is the operators' side of salting: how load lies on the
// partitions, what a rule would do to it, and the rules themselves.
//
// It needs only Kafka. All that it shows comes from the control topics, so it
// sees every gateway and talks to none.
package balance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/kafka/topic"
)

const (
	// callTimeout turns a silent Kafka into an error.
	callTimeout = 20 * time.Second
	// lookback is how much of the reports a view is made from.
	lookback = 8 * time.Second
)

// ErrInvalid marks a change that was refused for what it says.
var ErrInvalid = errors.New("invalid rule")

// Cluster reads and steers the salting of one topic. It is safe for concurrent
// use, and does nothing between calls.
type Cluster struct {
	cfg     config.Config
	options []kgo.Opt
	client  *kgo.Client
	topics  control.Topics
}

// Connect returns a cluster whose Kafka has answered.
func Connect(ctx context.Context, cfg config.Config) (*Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	c, err := New(cfg)
	if err != nil {
		return nil, err
	}
	if err := connect.PingKafka(ctx, cfg.Kafka, c.client); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// New returns a cluster that has not connected yet.
func New(cfg config.Config) (*Cluster, error) {
	options, err := connect.KafkaOptions(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(slices.Clip(options), kgo.RequestRetries(3))...)
	if err != nil {
		return nil, err
	}
	return &Cluster{cfg: cfg, options: options, client: client, topics: connect.ControlTopics(cfg.Kafka)}, nil
}

// Close releases the connections.
func (c *Cluster) Close() { c.client.Close() }

// History returns every change that was ever made, oldest first.
func (c *Cluster) History(ctx context.Context) ([]control.Change, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := c.describe(ctx); err != nil {
		return nil, err
	}
	return control.Backlog[control.Change](ctx, topic.Follower{Client: c.options, Topic: c.topics.Rules()})
}

// Rules returns the pins and nevers in force, by device.
func (c *Cluster) Rules(ctx context.Context) ([]control.Change, error) {
	history, err := c.History(ctx)
	return inForce(control.State{}.With(history...), time.Now()), err
}

func inForce(state control.State, now time.Time) []control.Change {
	rules := []control.Change{}
	for device := range state.Rules(now) {
		rules = append(rules, state.Devices[device])
	}
	slices.SortFunc(rules, func(a, b control.Change) int { return strings.Compare(a.Device, b.Device) })
	return rules
}

// Check returns an [ErrInvalid] if [Cluster.Apply] would refuse the changes.
func (c *Cluster) Check(ctx context.Context, changes ...control.Change) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	info, err := c.describe(ctx)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if err := c.check(change, info.Partitions); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	return nil
}

func (c *Cluster) check(change control.Change, partitions int) error {
	const maxNote = 1024
	switch err := change.Validate(); {
	case err != nil:
		return err
	case change.Action == control.ActionCreated:
		return errors.New("only the creation of the topic records that")
	case len(change.By) > maxNote || len(change.Why) > maxNote:
		return fmt.Errorf("who and why may each take %d bytes", maxNote)
	case change.Action == control.ActionMode:
		return nil
	case change.Buckets > partitions:
		return fmt.Errorf("device %q cannot have %d buckets, as the topic has %d partitions", change.Device, change.Buckets, partitions)
	case !change.Rule().InForce(time.Now()):
		return fmt.Errorf("the rule for device %q has expired already", change.Device)
	}
	return new(c.cfg.Rules()).CheckDevice(change.Device)
}

// Apply stores changes, made now by the given operator, or none of them if one
// is invalid. Gateways follow within a second.
func (c *Cluster) Apply(ctx context.Context, by string, changes ...control.Change) error {
	changes, now := slices.Clone(changes), time.Now().UTC()
	for i := range changes {
		changes[i].At, changes[i].By = now, by
	}
	if err := c.Check(ctx, changes...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.topics.Append(ctx, c.client, changes...)
}

// View returns the topic's load now.
func (c *Cluster) View(ctx context.Context) (View, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	info, err := c.describe(ctx)
	if err != nil {
		return View{}, err
	}
	history, err := control.Backlog[control.Change](ctx, topic.Follower{Client: c.options, Topic: c.topics.Rules()})
	if err != nil {
		return View{}, err
	}
	reports, err := control.Backlog[control.Report](ctx, topic.Follower{Client: c.options, Topic: c.topics.Reports(), Lookback: lookback})
	if err != nil {
		return View{}, err
	}
	view := newView(c.cfg, info, control.State{}.With(history...), reports, time.Now())
	if err := c.addLag(ctx, view.Partitions); err != nil {
		view.Warnings = append(view.Warnings, fmt.Sprintf("the lag of group %s is unknown: %v", c.cfg.Kafka.Group, err))
	}
	return view, nil
}

func (c *Cluster) describe(ctx context.Context) (topic.Info, error) {
	info, err := topic.Describe(ctx, c.client, c.cfg.Kafka.Topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return info, fmt.Errorf("topic %s does not exist: check kafka.topic, or start producer or ingest, which create it", c.cfg.Kafka.Topic)
	} else if err != nil {
		return info, fmt.Errorf("look up topic %s: %w", c.cfg.Kafka.Topic, err)
	}
	return info, nil
}

// addLag leaves the lag unknown if the group has never committed.
func (c *Cluster) addLag(ctx context.Context, partitions []Partition) error {
	source := consumers.Source{Topic: c.cfg.Kafka.Topic}
	_, positions, err := source.Positions(ctx, c.client, c.cfg.Kafka.Group)
	if err != nil || !slices.ContainsFunc(positions, func(p consumers.Position) bool { return p.Committed }) {
		return err
	}
	for _, p := range positions {
		if int(p.Partition) < len(partitions) && p.HasLeader {
			partitions[p.Partition].Lag = new(p.Lag())
		}
	}
	return nil
}
