package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/testenv"
)

// site is a topic and a database, with numbered readings: the nth has the value n.
type site struct {
	t       *testing.T
	cfg     config.Config
	service *ingest.Service
	client  *kgo.Client
	admin   *kadm.Client
	conn    driver.Conn
	sent    int
}

// newSite makes the test parallel. Its topic has four partitions unless adjust says otherwise.
func newSite(t *testing.T, adjust ...func(*config.Config)) *site {
	t.Helper()
	t.Parallel()
	s := &site{t: t, cfg: testenv.Config(t)}
	s.cfg.Kafka.Partitions = 4
	for _, change := range adjust {
		change(&s.cfg)
	}
	s.prepare()
	s.conn = testenv.ClickHouseConn(t, s.cfg.ClickHouse)
	return s
}

func onePartition(cfg *config.Config) { cfg.Kafka.Partitions = 1 }

// prepare takes the settings, the topic and the database as they are now.
func (s *site) prepare() {
	s.t.Helper()
	service, err := ingest.New(s.cfg, nil, slog.New(slog.DiscardHandler))
	s.must(err)
	s.t.Cleanup(func() { _ = service.Close() })
	s.must(service.Prepare(s.t.Context()))
	s.service = service
	s.connectKafka()
}

func (s *site) connectKafka() {
	s.client = testenv.KafkaClient(s.t, s.cfg.Kafka, kgo.DefaultProduceTopic(s.cfg.Kafka.Topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(50*time.Millisecond))
	s.admin = kadm.NewClient(s.client)
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// readings makes the next ones, spread over the partitions and over two days.
func (s *site) readings(count int) (records []*kgo.Record) {
	for range count {
		n := s.sent
		s.sent++
		value := fmt.Appendf(nil, `{"device":"d%d","ts":%d,"values":{"n":%d}}`, n%101, 1_767_225_600+n/8%2*86400, n)
		records = append(records, &kgo.Record{Value: value, Partition: int32(n % s.cfg.Kafka.Partitions)})
	}
	return records
}

func (s *site) produce(records ...*kgo.Record) {
	s.t.Helper()
	s.must(s.client.ProduceSync(s.t.Context(), records...).FirstErr())
}

func (s *site) send(count int) { s.produce(s.readings(count)...) }

// sql puts the database in place of each "db.".
func (s *site) sql(text string) string {
	return strings.ReplaceAll(text, "db.", s.cfg.ClickHouse.Database+".")
}

func (s *site) exec(statements ...string) {
	s.t.Helper()
	for _, statement := range statements {
		s.must(s.conn.Exec(s.t.Context(), s.sql(statement)))
	}
}

func (s *site) expect(query string, want ...string) {
	s.t.Helper()
	expect(s.t, s.conn, s.sql(query), want...)
}

func (s *site) positions() []consumers.Position {
	s.t.Helper()
	_, positions, err := consumers.Source{Topic: s.cfg.Kafka.Topic}.Positions(s.t.Context(), s.client, s.cfg.Kafka.Group)
	s.must(err)
	return positions
}

// drain waits until every record is confirmed.
func (s *site) drain() {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		for _, p := range s.positions() {
			if p.Mark.Needed() != p.End || p.Mark.IsPending() || !p.Committed {
				return fmt.Errorf("partition %d ends at %d, and has the mark %+v", p.Partition, p.End, p.Mark)
			}
		}
		return nil
	})
}

// store runs a member until every record is confirmed.
func (s *site) store() {
	s.t.Helper()
	m := s.start(nil)
	s.drain()
	s.must(m.stop())
	s.awaitEmptyGroup()
}

// holds checks that count different readings are stored, each once.
func (s *site) holds(count int) {
	s.t.Helper()
	var rows, different uint64
	s.must(s.conn.QueryRow(s.t.Context(), s.sql("SELECT count(), uniqExact(value) FROM db.readings")).Scan(&rows, &different))
	if int(rows) != count || int(different) != count {
		s.t.Fatalf("%d rows hold %d different readings, want %d", rows, different, count)
	}
}

func (s *site) findings() (found []string) {
	s.t.Helper()
	_, err := s.service.Verify(s.t.Context(), time.Time{}, time.Time{}, func(finding string) { found = append(found, finding) })
	s.must(err)
	return found
}

// exactlyOnce waits for the members, and checks that all that was sent is stored once.
func (s *site) exactlyOnce() {
	s.t.Helper()
	s.drain()
	s.holds(s.sent)
	if found := s.findings(); found != nil {
		s.t.Errorf("verify found %q", found)
	}
}

func (s *site) expire(partition int32, upTo int64) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(s.cfg.Kafka.Topic, partition, upTo, -1)
	deleted, err := s.admin.DeleteRecords(s.t.Context(), offsets)
	s.must(errors.Join(err, deleted.Error()))
}

func (s *site) commit(offsets ...kadm.Offset) {
	s.t.Helper()
	var all kadm.Offsets
	for _, offset := range offsets {
		offset.Topic = s.cfg.Kafka.Topic
		all.Add(offset)
	}
	s.must(s.admin.CommitAllOffsets(s.t.Context(), s.cfg.Kafka.Group, all))
}

func (s *site) commits() []kadm.Offset {
	s.t.Helper()
	fetched, err := s.admin.FetchOffsets(s.t.Context(), s.cfg.Kafka.Group)
	s.must(err)
	return fetched.Offsets().Sorted()
}

func (s *site) loseOffsets() {
	s.t.Helper()
	_, err := s.admin.DeleteGroup(s.t.Context(), s.cfg.Kafka.Group)
	s.must(err)
}

// refuses checks that a new member stops with an error that holds text.
func (s *site) refuses(text string) {
	s.t.Helper()
	m := s.start(nil)
	testenv.Eventually(s.t, func() error {
		select {
		case <-m.ended:
			return nil
		default:
			return errors.New("the member is still running")
		}
	})
	if _, stops := errors.AsType[*consumers.StopError](m.err); !stops || !strings.Contains(m.err.Error(), text) {
		s.t.Fatalf("the member ended with %v, want a stop that says %q", m.err, text)
	}
	s.awaitEmptyGroup()
}

// process is a member or a resume that can be frozen at a line of its log, as by SIGSTOP.
// One that is never woken stands for one that was killed.
type process struct {
	site     *site
	registry *prometheus.Registry
	cancel   context.CancelFunc
	ended    chan struct{}
	err      error

	freezeAt      func(line string) bool
	reached, wake chan struct{}

	mu      sync.Mutex
	lines   []string
	conns   []net.Conn
	offline bool
}

func at(text string) func(string) bool {
	return func(line string) bool { return strings.Contains(line, text) }
}

func (s *site) start(freezeAt func(string) bool) *process {
	return s.spawn(freezeAt, func(ctx context.Context, options consumers.Options, sink consumers.Archive) error {
		return consumers.NewMember(options, sink).Run(ctx)
	})
}

func (s *site) spawn(freezeAt func(string) bool, run func(context.Context, consumers.Options, consumers.Archive) error) *process {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	p := &process{
		site: s, registry: prometheus.NewRegistry(), cancel: cancel, freezeAt: freezeAt,
		ended: make(chan struct{}), reached: make(chan struct{}, 1), wake: make(chan struct{}),
	}
	log := slog.New(&lineHandler{slog.NewTextHandler(nil, &slog.HandlerOptions{Level: slog.LevelDebug}), p})
	source, err := wiring.Source(s.cfg, log)
	s.must(err)
	source.Client = append(source.Client, kgo.Dialer(p.dial))
	sink, err := wiring.Sink(s.cfg, p.registry, log)
	s.must(err)
	s.must(sink.Migrate(ctx))
	options := consumers.Options{Source: source, Group: s.cfg.Kafka.Group, Log: log, Metrics: p.registry}
	go func() {
		defer close(p.ended)
		defer sink.Close()
		p.err = run(ctx, options, sink)
	}()
	s.t.Cleanup(func() {
		p.thaw()
		if err := p.stop(); s.t.Failed() {
			s.t.Logf("a process ended with %v after:\n%s", err, strings.Join(p.lines[max(len(p.lines)-30, 0):], "\n"))
		}
	})
	return p
}

type lineHandler struct {
	slog.Handler
	process *process
}

func (h *lineHandler) Handle(_ context.Context, record slog.Record) error {
	p, line := h.process, record.Message
	for attribute := range record.Attrs {
		line += " " + attribute.String()
	}
	p.mu.Lock()
	p.lines = append(p.lines, line)
	p.mu.Unlock()
	if p.freezeAt != nil && p.freezeAt(line) {
		select {
		case p.reached <- struct{}{}:
		default:
		}
		<-p.wake
	}
	return nil
}

func (p *process) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.offline {
		return nil, net.ErrClosed
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err == nil {
		p.conns = append(p.conns, conn)
	}
	return conn, err
}

func (p *process) awaitFreeze() {
	p.site.t.Helper()
	testenv.Eventually(p.site.t, func() error {
		if len(p.reached) == 0 {
			return errors.New("the process has not reached its line")
		}
		return nil
	})
}

// expel waits for the freeze, and then empties the group as the end of the session would.
func (p *process) expel() {
	s := p.site
	s.t.Helper()
	p.awaitFreeze()
	p.mu.Lock()
	p.offline = true
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.mu.Unlock()
	s.emptyGroup()
}

func (s *site) emptyGroup() {
	s.t.Helper()
	groups, err := s.admin.DescribeGroups(s.t.Context(), s.cfg.Kafka.Group)
	s.must(err)
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group = s.cfg.Kafka.Group
	for _, member := range groups[request.Group].Members {
		request.Members = append(request.Members, kmsg.LeaveGroupRequestMember{MemberID: member.MemberID})
	}
	_, err = request.RequestWith(s.t.Context(), s.client)
	s.must(err)
}

func (p *process) thaw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offline = false
	select {
	case <-p.wake:
	default:
		close(p.wake)
	}
}

func (p *process) stop() error {
	p.cancel()
	<-p.ended
	return p.err
}

func (p *process) awaitLine(text string) {
	p.site.t.Helper()
	testenv.Eventually(p.site.t, func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !slices.ContainsFunc(p.lines, at(text)) {
			return fmt.Errorf("the process has not logged %q", text)
		}
		return nil
	})
}

func (p *process) counted(name string, want float64) {
	p.site.t.Helper()
	families, err := p.registry.Gather()
	p.site.must(err)
	got := -1.0
	for _, family := range families {
		if family.GetName() == "saltline_ingest_"+name+"_total" {
			got = family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	if got != want {
		p.site.t.Errorf("the counter of %s is %v, want %v", name, got, want)
	}
}
