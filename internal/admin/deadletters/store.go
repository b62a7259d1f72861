package deadletters

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/kafka/letterpart"
)

// previewLength is how many characters of each payload a listing holds.
const previewLength = 256

// Store is the dead letters of one topic. Reading it needs only the right to SELECT.
type Store struct {
	Conn     driver.Conn
	Database string // A plain identifier.
	Topic    string
}

// Filter picks letters. The zero value picks all that have not been replayed.
type Filter struct {
	IDs []ID
	// Reason and Source are text that the field must contain, in any case.
	Reason, Source string
	// Since and Until bound the time received, unless they are zero. Until is left out.
	Since, Until time.Time
	// WithReplayed takes in the letters that have been replayed.
	WithReplayed bool
}

// isReplayed is global so that it does not matter which shard holds the letters.
func (s Store) isReplayed() string {
	return fmt.Sprintf(`((topic_id, partition, offset, toUnixTimestamp64Milli(received))
		GLOBAL IN (SELECT topic_id, partition, offset, received_ms FROM %s.replayed_letters))`, s.Database)
}

// from returns the FROM and WHERE clauses for a filter.
func (s Store) from(filter Filter) (clauses string, arguments []any) {
	conditions, arguments := []string{"topic = ?", "NOT match(reason, ?)"}, []any{s.Topic, letterpart.ContinuationPattern}
	add := func(applies bool, condition string, argument any) {
		if applies {
			conditions, arguments = append(conditions, condition), append(arguments, argument)
		}
	}
	ids := make([]string, len(filter.IDs))
	for i, id := range filter.IDs {
		ids[i] = id.String()
	}
	add(len(ids) > 0, "has(?, concat(toString(partition), ':', toString(offset)))", ids)
	add(filter.Reason != "", "positionCaseInsensitiveUTF8(reason, ?) > 0", filter.Reason)
	add(filter.Source != "", "positionCaseInsensitiveUTF8(source, ?) > 0", filter.Source)
	add(!filter.Since.IsZero(), "toUnixTimestamp64Milli(received) >= ?", filter.Since.UnixMilli())
	add(!filter.Until.IsZero(), "toUnixTimestamp64Milli(received) < ?", filter.Until.UnixMilli())
	if !filter.WithReplayed {
		conditions = append(conditions, "NOT "+s.isReplayed())
	}
	return fmt.Sprintf("FROM %s.dead_letters WHERE %s", s.Database, strings.Join(conditions, " AND ")), arguments
}

// Count returns how many letters the filter picks.
func (s Store) Count(ctx context.Context, filter Filter) (int, error) {
	from, arguments := s.from(filter)
	var count uint64
	if err := s.Conn.QueryRow(ctx, "SELECT count() "+from, arguments...).Scan(&count); err != nil {
		return 0, fmt.Errorf("count dead letters: %w", err)
	}
	return int(count), nil
}

// List returns the newest letters, each with only the start of its payload.
func (s Store) List(ctx context.Context, filter Filter, limit int) ([]Letter, error) {
	letters := []Letter{}
	preview := fmt.Sprintf("substringUTF8(payload, 1, %d)", previewLength)
	for letter, err := range s.query(ctx, filter, preview, fmt.Sprintf("received DESC, partition, offset DESC LIMIT %d", limit)) {
		if err != nil {
			return nil, err
		}
		letters = append(letters, letter)
	}
	return letters, nil
}

// All yields whole letters in the order in which they were stored. It ends after an error.
func (s Store) All(ctx context.Context, filter Filter) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		for letter, err := range s.query(ctx, filter, "payload", "batch, partition, offset") {
			if err == nil && letter.label.ID != "" {
				err = s.appendParts(ctx, &letter)
			}
			if !yield(letter, err) || err != nil {
				return
			}
		}
	}
}

// appendParts completes a letter that took several records, as far as they are stored yet.
func (s Store) appendParts(ctx context.Context, l *Letter) error {
	var rest string
	err := s.Conn.QueryRow(ctx, fmt.Sprintf(`SELECT arrayStringConcat(arraySort((part, at) -> at, groupArray(payload), groupArray(offset)))
		FROM %s.dead_letters WHERE topic_id = ? AND partition = ? AND reason = ?`, s.Database),
		l.TopicID, l.ID.Partition, l.label.Continuation()).Scan(&rest)
	if err != nil {
		return fmt.Errorf("read the parts of dead letter %s: %w", l.ID, err)
	}
	l.Payload += rest
	return nil
}

func (s Store) query(ctx context.Context, filter Filter, payload, order string) iter.Seq2[Letter, error] {
	from, arguments := s.from(filter)
	// Small blocks, as a payload may be a megabyte.
	query := fmt.Sprintf(`SELECT partition, offset, topic_id, received, reason, source, key, %s, length(payload), toBool(%s)
		%s ORDER BY %s SETTINGS max_block_size = 256`, payload, s.isReplayed(), from, order)
	return func(yield func(Letter, error) bool) {
		if err := s.scan(ctx, query, arguments, yield); err != nil {
			yield(Letter{}, fmt.Errorf("read dead letters: %w", err))
		}
	}
}

func (s Store) scan(ctx context.Context, query string, arguments []any, yield func(Letter, error) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	rows, err := s.Conn.Query(ctx, query, arguments...)
	if err != nil {
		cancel()
		return err
	}
	defer rows.Close()
	defer cancel() // Before Close, which would otherwise read all the rest.
	for rows.Next() {
		var (
			l    Letter
			size uint64
		)
		if err := rows.Scan(&l.ID.Partition, &l.ID.Offset, &l.TopicID, &l.Received, &l.Reason, &l.Source, &l.Key, &l.Payload, &size, &l.Replayed); err != nil {
			return err
		}
		l.label, l.Reason = letterpart.Cut(l.Reason)
		if l.Size = max(int(size), l.label.Size); !yield(l, nil) {
			return nil
		}
	}
	return rows.Err()
}

// markReplayed copies receipts to where listings can see them.
func (s Store) markReplayed(ctx context.Context, receipts []receipt) error {
	if len(receipts) == 0 {
		return nil
	}
	rows, err := s.Conn.PrepareBatch(ctx, fmt.Sprintf("INSERT INTO %s.replayed_letters (topic_id, partition, offset, received_ms) SETTINGS async_insert = 0", s.Database))
	if err != nil {
		return err
	}
	defer rows.Close()
	for _, r := range receipts {
		if err := rows.Append(r.TopicID, r.Partition, r.Offset, r.Received); err != nil {
			return err
		}
	}
	return rows.Send()
}
