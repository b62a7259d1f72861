package query

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
)

const (
	// blockRows bounds how many rows with long texts arrive at once.
	blockRows = 8192
	// statementBytes is room for maxDevices long ids, which are part of the statement that a server sends to the shards.
	statementBytes = 16 << 20
	// timeoutMargin is the wait for a server that does not even report that its time is up.
	timeoutMargin = 5 * time.Second
)

// The error of a valid request wraps one of these.
var (
	// ErrTooCostly means that the query was stopped at a limit, such as those of [config.Query].
	ErrTooCostly = errors.New("the query is too costly")
	// ErrUnavailable means that ClickHouse did not answer, or refused.
	ErrUnavailable = errors.New("the query failed")
)

// Reader runs requests. It is safe for concurrent use.
type Reader struct {
	cluster *cluster.Cluster
	router  *schema.Router
	limits  config.Query
	// readsInOrder is set once a server has shown that it may.
	readsInOrder atomic.Bool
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
	wait := r.limits.Timeout + timeoutMargin
	defer time.AfterFunc(wait, func() { cancel(fmt.Errorf("no answer within %s", wait)) }).Stop()

	page, err := r.run(ctx, p)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return page, r.explain(err)
}

func (r *Reader) run(ctx context.Context, p plan) (page Page, err error) {
	l := lookup{plan: p, route: r.router.All(), database: r.cluster.Database}
	var ofSite []string
	if p.Site != "" {
		if ofSite, err = r.devicesOfSite(ctx, p); err != nil {
			return Page{}, err
		}
	}
	l.devices = p.selection(ofSite)
	watch := r.cluster.Watch
	if len(l.devices) == 1 {
		if l.route, err = r.router.Device(ctx, l.devices[0]); err != nil {
			return Page{}, err
		}
	}
	if l.route.Shard != nil {
		watch = l.route.Shard.Watch
	}
	err = watch(ctx, func(ctx context.Context) error {
		settings, err := r.settings(ctx, l.route.Conn)
		if err == nil {
			page, err = l.read(clickhouse.Context(ctx, clickhouse.WithSettings(settings)))
		}
		return err
	})
	return page, err
}

func (r *Reader) settings(ctx context.Context, conn driver.Conn) (clickhouse.Settings, error) {
	settings := clickhouse.Settings{
		"max_execution_time": r.limits.Timeout.Seconds(), "max_memory_usage": int64(r.limits.Memory), "max_block_size": blockRows, "max_query_size": statementBytes,
		// A page needs the next few rows in order, and nothing read ahead of them.
		"read_in_order_use_buffering": 0,
		// Whatever the user's profile says, part of an answer must not pass for all of it.
		"timeout_overflow_mode": "throw", "skip_unavailable_shards": 0,
	}
	if !r.readsInOrder.Load() {
		isOld, err := cluster.IsOld(ctx, conn)
		if err != nil {
			return nil, err
		}
		if r.readsInOrder.Store(!isOld); isOld {
			settings["optimize_read_in_order"] = 0
		}
	}
	return settings, nil
}

func (r *Reader) devicesOfSite(ctx context.Context, p plan) (devices []string, err error) {
	query := fmt.Sprintf("SELECT groupArray(%d)(device) FROM %s.devices WHERE site = {site:String} AND startsWith(device, {prefix:String})", maxDevices+1, r.cluster.Database)
	err = r.cluster.WatchEntry(ctx, func(ctx context.Context) error {
		return r.cluster.Conn().QueryRow(ctx, query, clickhouse.Named("site", p.Site), clickhouse.Named("prefix", p.Within.Prefix)).Scan(&devices)
	})
	if len(devices) > maxDevices {
		return nil, fmt.Errorf("%w: site %.80q has over %d devices; ask about it in SQL", ErrTooCostly, p.Site, maxDevices)
	}
	return devices, err
}

// lookup is the making of one page.
type lookup struct {
	plan
	route    schema.Route
	database string
	// devices are sorted. They are nil for the whole fleet, and empty if the request matches none.
	devices []string
}

// selection returns the devices that are left to read, as lookup.devices holds them.
func (p plan) selection(ofSite []string) []string {
	devices := append(p.Named(), ofSite...)
	if !p.namesDevices() {
		if p.Within.Device == "" {
			return nil
		}
		devices = []string{p.Within.Device}
	}
	slices.Sort(devices)
	return append([]string{}, slices.DeleteFunc(slices.Compact(devices), func(id string) bool { return p.Within.hides(id) || id < p.After.Device })...)
}

func (l *lookup) read(ctx context.Context) (_ Page, err error) {
	var notice string
	if l.Kind == Series && l.Cursor == "" {
		if notice, err = l.expiryNotice(ctx); err == nil && l.Wide {
			err = l.findWideMetrics(ctx)
		}
		if err != nil {
			return Page{}, err
		}
	}
	if notice == "" && l.Cursor == "" {
		if notice, err = CatchUpNotice(ctx, l.route.Conn, l.route.Table(schema.CatchingUp)); err != nil {
			return Page{}, err
		}
	}
	out := newPager(l.plan)
	out.page.Notice = notice
	switch {
	case l.Kind == Devices:
		err = l.readDevices(ctx, out)
	case l.Kind == Metrics:
		err = l.readMetrics(ctx, out)
	case l.Kind == Latest:
		err = l.readLatest(ctx, out)
	case l.Step != "":
		err = l.readSteps(ctx, out)
	case l.Wide:
		err = l.readWide(ctx, out)
	default:
		err = l.readValues(ctx, out)
	}
	if err != nil {
		return Page{}, err
	}
	return out.page, nil
}

// each calls row for each row of a statement, until that returns false or an error.
func (l *lookup) each(ctx context.Context, statement string, parameters []any, row func(driver.Rows) (more bool, err error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, err := l.route.Conn.Query(ctx, statement, append(l.parameters(), parameters...)...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if more, err := row(rows); !more || err != nil {
			if l.usesNeighbours() {
				cancel() // Such a statement has no limit, and Close would read the rest.
			}
			return err
		}
	}
	return rows.Err()
}

// scan reads a statement's one row, if it has one.
func (l *lookup) scan(ctx context.Context, statement string, parameters []any, targets ...any) error {
	return l.each(ctx, statement, parameters, func(rows driver.Rows) (bool, error) { return true, rows.Scan(targets...) })
}

func (r *Reader) explain(err error) error {
	if err == nil || errors.Is(err, ErrTooCostly) {
		return err
	}
	const advice = "ask for one metric, fewer devices, a shorter time or a longer step, or raise"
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
