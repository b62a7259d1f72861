package intake

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/access"
)

// The kinds of [Source].
const (
	FromHTTP  = "http"
	FromMQTT  = "mqtt"
	FromKafka = "kafka"
)

// Source says where a message came from. A dead letter keeps it as text, such as
// `key="pump-7" kafka:plant`, so that a replay can read the message as its input would have.
type Source struct {
	// Name is the path or topic.
	Kind, Name string
	// Key is a relayed record's key, if that names the device.
	Key []byte
	// Record, if set, is the relayed record, whose offset goes into the reason.
	Record *kgo.Record
}

func (s Source) marked(sender *access.Grant) string {
	text := s.Kind + ":" + s.Name
	if len(s.Key) > 0 {
		text = fmt.Sprintf("key=%q %s", s.Key, text)
	}
	if sender != nil {
		text = sender.MarkSource(text)
	}
	return text
}

func (s Source) place() string {
	if s.Record == nil {
		return ""
	}
	return fmt.Sprintf(" (in %s, partition %d, offset %d)", s.Record.Topic, s.Record.Partition, s.Record.Offset)
}

// ParseSource reads a dead letter's source, and the limits that its sender's token had.
func ParseSource(text string) (s Source, limits access.Token, err error) {
	if limits, text, err = access.UnmarkSource(text); err != nil {
		return s, limits, err
	}
	if rest, ok := strings.CutPrefix(text, "key="); ok {
		quoted, _ := strconv.QuotedPrefix(rest) // Unquote reports the failure.
		key, err := strconv.Unquote(quoted)
		if err != nil {
			return s, limits, errors.New("the source was cut short, so the record's key is unknown")
		}
		s.Key, text = []byte(key), strings.TrimPrefix(rest[len(quoted):], " ")
	}
	s.Kind, s.Name, _ = strings.Cut(text, ":")
	return s, limits, nil
}
