package query

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

const (
	// pageBytes ends a page early if its rows hold long texts, and blockRows bounds how many such rows arrive at once.
	pageBytes = 2 << 20
	blockRows = 8192
	// patience is the wait for a server that does not even report that its time is up.
	patience = 5 * time.Second
)

// The error of a valid request wraps one of these.
var (
	// ErrTooCostly means that the query was stopped at a limit of [config.Query].
	ErrTooCostly = errors.New("the query is too costly")
	// ErrUnavailable means that ClickHouse did not answer, or refused.
	ErrUnavailable = errors.New("the query failed")
)

// Reader runs requests. It is safe for concurrent use.
type Reader struct {
	cluster *cluster.Cluster
	router  *schema.Router
	limits  config.Query
}

// NewReader returns a reader that needs only the right to SELECT.
func NewReader(c *cluster.Cluster, limits config.Query) *Reader {
	return &Reader{cluster: c, router: schema.NewRouter(c), limits: limits}
}

// Pages yields every page from the request's cursor on. It ends after an error.
func (r *Reader) Pages(ctx context.Context, request Request) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		for {
			page, err := r.Page(ctx, request)
			if !yield(page, err) || page.Next == "" {
				return
			}
			request.Cursor = page.Next
		}
	}
}

// Page returns one page. Over all pages, each row that was stored before the first appears once.
func (r *Reader) Page(ctx context.Context, request Request) (Page, error) {
	p, err := request.plan(time.Now())
	if err != nil {
		return Page{}, err
	}
	// With a deadline, the driver would replace max_execution_time with a longer one.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	wait := r.limits.Timeout + patience
	defer time.AfterFunc(wait, func() { cancel(fmt.Errorf("no answer within %s", wait)) }).Stop()

	page, err := r.run(ctx, p)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return page, r.explain(err)
}

func (r *Reader) run(ctx context.Context, p plan) (page Page, err error) {
	route := r.router.All()
	if p.Device != "" {
		if route, err = r.router.Device(ctx, p.Device); err != nil {
			return Page{}, err
		}
	}
	watch := r.cluster.Watch
	if route.Shard != nil {
		watch = route.Shard.Watch
	}
	err = watch(ctx, func(ctx context.Context) (err error) {
		page, err = r.ask(ctx, p, route)
		return err
	})
	return page, err
}

func (r *Reader) ask(ctx context.Context, p plan, route schema.Route) (Page, error) {
	statement := p.statement(route, r.cluster.Database)
	rows, err := route.Conn.Query(clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{
		"max_execution_time": r.limits.Timeout.Seconds(), "max_memory_usage": int64(r.limits.Memory), "max_block_size": blockRows,
		// A page needs the next few rows in order, and nothing read ahead of them.
		"read_in_order_use_buffering": 0,
		// Whatever the user's profile says, part of an answer must not pass for all of it.
		"timeout_overflow_mode": "throw", "skip_unavailable_shards": 0,
	})), statement.sql, p.parameters()...)
	if err != nil {
		return Page{}, err
	}
	defer rows.Close()
	return p.read(rows, statement)
}

func (p plan) read(rows driver.Rows, statement statement) (Page, error) {
	page := Page{Columns: statement.columns, Rows: []Row{}}
	next, repeats, size := p.cursor, p.seen, 0
	for rows.Next() {
		var at position
		row := statement.newRow()
		if err := rows.Scan(append([]any{&at.Name, &at.Time, &at.Series, &at.Content}, row.targets()...)...); err != nil {
			return Page{}, err
		}
		if at == p.after && repeats > 0 {
			repeats--
			continue
		}
		if len(page.Rows) == p.Limit || size > pageBytes {
			page.Next = next.encode(p.subject())
			return page, nil
		}
		page.Rows = append(page.Rows, row)
		next.pass(at)
		size += textBytes(row)
	}
	if err := rows.Err(); err != nil {
		return Page{}, err
	}
	return page, nil
}

func textBytes(row Row) (size int) {
	for _, target := range row.targets() {
		switch target := target.(type) {
		case *string:
			size += len(*target)
		case *map[string]string:
			for name, value := range *target {
				size += len(name) + len(value)
			}
		}
	}
	return size
}

func (r *Reader) explain(err error) error {
	if err == nil {
		return nil
	}
	const advice = "ask for one metric, a shorter time or a longer step, or raise"
	if refusal, ok := errors.AsType[*clickhouse.Exception](err); ok {
		switch proto.Error(refusal.Code) {
		case proto.ErrTimeoutExceeded, proto.ErrTooSlow:
			return fmt.Errorf("%w: it needs more than %s; %s query.timeout", ErrTooCostly, r.limits.Timeout, advice)
		case proto.ErrMemoryLimitExceeded:
			return fmt.Errorf("%w: it needs more than %s, or than the server has free; %s query.memory", ErrTooCostly, r.limits.Memory, advice)
		}
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, schema.Explain(r.cluster.Database, err))
}
