package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// query is a heading of the page, and the SQL under it.
type query struct{ question, sql string }

var questionAndSQL = regexp.MustCompile("(?s)### ([^\n]+)\n\n```sql\n(.*?)\n```")

func readQueries(page string) (queries []query, err error) {
	text, err := os.ReadFile(page)
	if err != nil {
		return nil, fmt.Errorf("%w: run this in the root of the repository, or pass -page", err)
	}
	for _, match := range questionAndSQL.FindAllStringSubmatch(string(text), -1) {
		queries = append(queries, query{match[1], match[2]})
	}
	return queries, nil
}

type outcome struct {
	took           time.Duration
	read, returned int64
}

// run takes the time until the last row has arrived.
func (q query) run(ctx context.Context, conn driver.Conn) (o outcome, err error) {
	var read atomic.Int64
	// The cache of conditions would let each run skip what the one before had read in vain.
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{"use_query_condition_cache": 0}),
		clickhouse.WithProgress(func(p *clickhouse.Progress) { read.Add(int64(p.Rows)) }))
	began := time.Now()
	rows, err := conn.Query(ctx, q.sql)
	if err != nil {
		return o, err
	}
	defer rows.Close()
	for rows.Next() {
		o.returned++
	}
	o.took, o.read = time.Since(began), read.Load()
	return o, rows.Err()
}
