package births

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/format/sparkplug"
)

// A record's value is a Sparkplug payload, and its one header says the rest as JSON.
// A birth's key is its topic, and a held message's is random. A record with no value deletes its key.
const (
	headerKey     = "saltline-sparkplug"
	formatVersion = 1
)

type header struct {
	Version int       `json:"version"`
	Topic   string    `json:"topic"`
	Arrived time.Time `json:"arrived"`
	// Writer tells one gateway process from another.
	Writer string `json:"writer"`
	Input  string `json:"input,omitempty"`
	// Device and Prefix are the limits of the sender's token.
	Device string `json:"device,omitempty"`
	Prefix string `json:"prefix,omitempty"`
}

func newRecord(m *Message, value []byte, writer string) *kgo.Record {
	h := header{Version: formatVersion, Topic: m.Topic.String(), Arrived: m.Arrived.UTC(), Writer: writer, Input: m.Input}
	if m.Sender != nil {
		h.Device, h.Prefix = m.Sender.Device, m.Sender.Prefix
	}
	key := h.Topic
	if m.Topic.Kind == sparkplug.KindData {
		key = rand.Text()
	}
	encoded, _ := json.Marshal(h) // It has only strings, a number and a time of today.
	return &kgo.Record{Key: []byte(key), Value: value, Headers: []kgo.RecordHeader{{Key: headerKey, Value: encoded}}}
}

// parseRecord reports false for a record of another format, which is left for a release that knows it.
func parseRecord(record *kgo.Record) (m Message, writer string, ok bool) {
	var h header
	if len(record.Headers) == 0 || json.Unmarshal(record.Headers[0].Value, &h) != nil || h.Version != formatVersion {
		return m, "", false
	}
	// The value is copied so that it does not keep its whole fetch in memory.
	m = Message{Payload: bytes.Clone(record.Value), Arrived: h.Arrived, Input: h.Input}
	m.Sender = &access.Grant{Token: access.Token{Device: h.Device, Prefix: h.Prefix}}
	m.Topic, ok = sparkplug.ParseTopic(h.Topic)
	return m, h.Writer, ok
}
