package control

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/kafka/topic"
)

// RefusalList is one message on the refusals topic: all that a gateway remembers. It replaces the gateway's last.
type RefusalList struct {
	Gateway  string    `json:"gateway"`
	Refusals []Refusal `json:"refusals"`
	// Unlisted counts the refusals that there was no room to list.
	Unlisted int64 `json:"unlisted"`
}

// Refusal sums up the times that one sender was refused for one kind of reason.
type Refusal struct {
	// Device is empty if the refusal came before one was named. Token is an id, and never a secret.
	Device string `json:"device,omitempty"`
	Token  string `json:"token,omitempty"`
	// From is the sender's address or MQTT topic.
	From   string `json:"from,omitempty"`
	Reason string `json:"reason"`
	// Count is of bad readings, or of whole requests, messages or connections.
	Count int64     `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Validate reports whether the list is safe to use.
func (l RefusalList) Validate() error {
	if l.Gateway == "" {
		return errors.New("it names no gateway")
	}
	return nil
}

// Refusals returns the topic of the gateways' lists of refusals.
func (t Topics) Refusals() topic.Spec {
	spec := t.Reports()
	spec.Name = t.Readings + ".refusals"
	return spec
}

// SendRefusals stores a list, and creates the topic if that is missing.
func (t Topics) SendRefusals(ctx context.Context, client *kgo.Client, list RefusalList) error {
	value, err := encode(list)
	if err != nil {
		return err
	}
	if _, err := topic.Ensure(ctx, client, t.Refusals()); err != nil {
		return err
	}
	return topic.Produce(ctx, client, t.Refusals().Name, &kgo.Record{Key: []byte(list.Gateway), Value: value})
}
