package connect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
)

// fetchPatience is how long to wait for a broker that sends no records.
const fetchPatience = 30 * time.Second

// ReadCommitted visits all that a topic of one partition holds now, less what was
// aborted. It waits for the transactions that are open.
func ReadCommitted(ctx context.Context, cfg config.Kafka, name string, visit func(*kgo.Record) error) error {
	client, err := Kafka(ctx, cfg, kgo.ConsumeTopics(name), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords()) // The last offset may be a transaction's marker.
	if err != nil {
		return err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, name)
	end, found := ends.Lookup(name, 0)
	if err != nil || !found || end.Err != nil {
		return fmt.Errorf("find the end of topic %s: %w", name, errors.Join(err, ends.Error()))
	}
	for next := int64(0); next < end.Offset; {
		pollCtx, cancel := context.WithTimeout(ctx, fetchPatience)
		fetches := client.PollFetches(pollCtx)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read topic %s: %w", name, err)
		}
		for record := range fetches.RecordsAll() {
			if next = record.Offset + 1; record.Attrs.IsControl() {
				continue
			}
			if err := visit(record); err != nil {
				return fmt.Errorf("read offset %d of topic %s: %w", record.Offset, name, err)
			}
		}
	}
	return nil
}
