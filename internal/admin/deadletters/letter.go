// Package deadletters reads the records that could not be stored, and sends
// them through the pipeline again, once.
package deadletters

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/saltline/saltline/internal/kafka/letterpart"
)

// ID is a letter's place in the topic, written partition:offset. It repeats
// only if the topic was deleted and made again.
type ID struct {
	Partition int32
	Offset    int64
}

// ParseID reads what [ID.String] writes.
func ParseID(text string) (ID, error) {
	before, after, _ := strings.Cut(text, ":")
	partition, partitionErr := strconv.ParseUint(before, 10, 31)
	offset, offsetErr := strconv.ParseUint(after, 10, 63)
	if partitionErr != nil || offsetErr != nil {
		return ID{}, fmt.Errorf("%q is not the id of a dead letter, which is partition:offset, as in 3:1207", text)
	}
	return ID{int32(partition), int64(offset)}, nil
}

func (id ID) String() string { return fmt.Sprintf("%d:%d", id.Partition, id.Offset) }

// Letter is one record that could not be stored.
type Letter struct {
	ID      ID
	TopicID uuid.UUID
	// Received is the record's Kafka timestamp.
	Received time.Time
	Reason   string
	// Source is http:PATH, mqtt:TOPIC or kafka:TOPIC for a message that a gateway or a
	// relay could not read, and empty for a record that ingest refused.
	Source string
	// Key and Payload are the record's bytes, which need not be text.
	Key, Payload string
	// Size is the length of the whole payload, of which a listing holds only the start.
	Size     int
	Replayed bool

	label letterpart.Label
}

// MarshalJSON gives a key or payload that is not UTF-8 in base64, under a name that says so.
func (l Letter) MarshalJSON() ([]byte, error) {
	out := struct {
		ID            string    `json:"id"`
		Partition     int32     `json:"partition"`
		Offset        int64     `json:"offset"`
		Received      time.Time `json:"received"`
		Reason        string    `json:"reason"`
		Source        string    `json:"source,omitempty"`
		Replayed      bool      `json:"replayed"`
		Size          int       `json:"size"`
		Key           string    `json:"key,omitempty"`
		KeyBase64     string    `json:"key_base64,omitempty"`
		Payload       string    `json:"payload,omitempty"`
		PayloadBase64 string    `json:"payload_base64,omitempty"`
	}{
		ID: l.ID.String(), Partition: l.ID.Partition, Offset: l.ID.Offset, Received: l.Received,
		Reason: l.Reason, Source: l.Source, Replayed: l.Replayed, Size: l.Size,
	}
	out.Key, out.KeyBase64 = textOrBase64(l.Key)
	out.Payload, out.PayloadBase64 = textOrBase64(l.Payload)
	return json.Marshal(out)
}

func textOrBase64(bytes string) (text, encoded string) {
	if utf8.ValidString(bytes) {
		return bytes, ""
	}
	return "", base64.StdEncoding.EncodeToString([]byte(bytes))
}
