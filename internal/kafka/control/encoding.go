package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/kafka/topic"
)

// version is the format of every kind of message. Fields may be added within a
// version; a new action or a new meaning needs the next.
const version = 1

// ErrNewerVersion means that a later release wrote a message.
var ErrNewerVersion = errors.New("written by a newer saltline: upgrade this one")

// Message is a value on one of the control topics.
type Message interface {
	Change | Report | RefusalList
	Validate() error
}

type envelope[Body any] struct {
	Version int  `json:"version"`
	Body    Body `json:"body"`
}

func encode[M Message](message M) ([]byte, error) {
	if err := message.Validate(); err != nil {
		return nil, err
	}
	return json.Marshal(envelope[M]{version, message})
}

func decode[M Message](value []byte) (M, error) {
	var e envelope[M]
	// Unmarshal goes on past a field of the wrong type, so the version is known even then.
	err := json.Unmarshal(value, &e)
	switch {
	case e.Version > version:
		err = fmt.Errorf("version %d is past %d, and so %w", e.Version, version, ErrNewerVersion)
	case err == nil && e.Version < 1:
		err = errors.New("it has no version")
	case err == nil:
		err = e.Body.Validate()
	}
	return e.Body, err
}

// Backlog returns the messages that a control topic holds now. It passes over those that are malformed,
// as gateways do, but not over those of a newer release: what it returned would then be wrong.
func Backlog[M Message](ctx context.Context, follower topic.Follower) ([]M, error) {
	records, err := follower.Backlog(ctx)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, nil // Nobody has written to it yet.
	}
	messages, skipped := Decode[M](records)
	if errors.Is(skipped, ErrNewerVersion) {
		return nil, skipped
	}
	return messages, err
}

// Decode returns the messages in the records of a control topic. If it had to
// skip some, the error names one, and is an [ErrNewerVersion] if any was.
func Decode[M Message](records []*kgo.Record) (messages []M, skipped error) {
	for _, record := range records {
		message, err := decode[M](record.Value)
		if err == nil {
			messages = append(messages, message)
		} else if skipped == nil || errors.Is(err, ErrNewerVersion) {
			skipped = fmt.Errorf("message %d of %s: %w", record.Offset, record.Topic, err)
		}
	}
	return messages, skipped
}
