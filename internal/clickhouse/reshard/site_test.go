package reshard_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

// site is a cluster and a topic, with numbered readings: the nth has the value n.
type site struct {
	t       *testing.T
	cfg     config.Config
	servers []*embedded.Server
	cluster *cluster.Cluster
	kafka   *kgo.Client

	sending sync.Mutex
	sent    atomic.Uint64
}

// newSite starts with every slot on the first server, which was set up as a server on its own.
func newSite(t *testing.T, shards int) *site {
	t.Helper()
	servers := testenv.PrivateClickHouse(t, shards)
	s := &site{t: t, cfg: config.Default(), servers: servers.Servers}
	s.cfg.Kafka, s.cfg.ClickHouse = testenv.Kafka(t), servers.Servers[0].Config()
	s.cfg.Kafka.Partitions, s.cfg.Ingest.Listen = 4, "127.0.0.1:0"
	s.kafka = testenv.KafkaClient(t, s.cfg.Kafka, kgo.DefaultProduceTopic(s.cfg.Kafka.Topic))
	service := s.service(s.cfg)
	testenv.Must(t, service.Prepare(t.Context()))
	s.cfg.ClickHouse = servers.Config()
	s.cluster = s.open(s.cfg.ClickHouse)
	return s
}

// spreadSite has its slots on all of its servers.
func spreadSite(t *testing.T, shards int) *site {
	t.Helper()
	s := newSite(t, shards)
	testenv.Must(t, s.mover(nil).Start(t.Context(), reshard.Request{Kind: reshard.Add}))
	return s
}

func (s *site) open(cfg config.ClickHouse) *cluster.Cluster {
	c, err := connect.Cluster(cfg)
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (s *site) service(cfg config.Config) *ingest.Service {
	service, err := ingest.New(cfg, nil, slog.New(slog.NewTextHandler(s.t.Output(), &slog.HandlerOptions{Level: slog.LevelError})))
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { _ = service.Close() })
	return service
}

// background runs work until the returned function is called, or the test ends.
func (s *site) background(work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	done := make(chan error)
	go func() { done <- work(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(stop)
	return stop
}

// repeat calls work in the background, with a pause in between.
func (s *site) repeat(pause time.Duration, work func() error) (stop func()) {
	return s.background(func(ctx context.Context) error {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			if err := work(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *site) startIngest(cfg config.Config) (stop func()) { return s.background(s.service(cfg).Run) }

func (s *site) startLoad() (stop func()) {
	return s.repeat(50*time.Millisecond, func() error { return s.send(50) })
}

const (
	devices  = 20_000
	hotEvery = 5
	// deadEvery readings come with a record that cannot be read.
	deadEvery = 500
)

// send spreads readings over two days. Every fifth is of the device "hot", which is
// salted. Its many salts stand in for the many batches of a longer run.
func (s *site) send(count uint64) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	var records []*kgo.Record
	for n := s.sent.Load(); n < s.sent.Load()+count; n++ {
		device, salt, at := fmt.Sprint("d", n%devices), 0, time.Unix(1_767_225_600+int64(n%2*86400+n/10%86400), 0)
		if n%hotEvery == 0 {
			device, salt = "hot", int(n/hotEvery%4096+1)
		}
		records = append(records, &kgo.Record{
			Key: reading.AppendKey(nil, device, at, salt), Value: fmt.Appendf(nil, `{"device":%q,"ts":%d,"values":{"n":%d}}`, device, at.Unix(), n),
		})
		if n%deadEvery == 0 {
			records = append(records, kgo.StringRecord("not JSON"))
		}
	}
	defer s.sent.Add(count)
	return s.kafka.ProduceSync(context.Background(), records...).FirstErr()
}

func (s *site) mover(report func(reshard.Move)) *reshard.Mover {
	if report == nil {
		report = func(reshard.Move) {}
	}
	return &reshard.Mover{
		Cluster: s.cluster, Kafka: s.kafka, Groups: map[string]string{s.cfg.Kafka.Topic: s.cfg.Kafka.Group},
		Planned: func(reshard.Plan) {}, Report: report,
	}
}

// interrupted starts a move, and stops it at the first report for which stop holds.
func (s *site) interrupted(request reshard.Request, stop func(reshard.Move) bool) {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	err := s.mover(func(move reshard.Move) {
		if stop(move) {
			cancel()
		}
	}).Start(ctx, request)
	if ctx.Err() == nil || err == nil {
		s.t.Fatalf("the move was not interrupted, and ended with %v", err)
	}
}

func (s *site) status() reshard.Status {
	s.t.Helper()
	status, err := reshard.NewMonitor(s.cluster).Status(s.t.Context())
	testenv.Must(s.t, err)
	return status
}

func (s *site) expectSlots(want ...int) {
	s.t.Helper()
	var got []int
	for _, shard := range s.status().Shards {
		got = append(got, shard.Slots)
	}
	if !sameIgnoringRounding(got, want) {
		s.t.Errorf("the shards have %v slots, want %v", got, want)
	}
}

// sameIgnoringRounding allows for the odd slot, which goes by the shards' random ids.
func sameIgnoringRounding(got, want []int) bool {
	for i := range want {
		if got[i] != want[i] && (want[i] == 0 || got[i] != want[i]+1) {
			return false
		}
	}
	return len(got) == len(want)
}

// checkFirst fails unless the views of one server show each of the first n readings once.
func checkFirst(server *cluster.Cluster, n uint64) error {
	var got, want [2]uint64
	err := server.Conn().QueryRow(context.Background(), `SELECT count(), sum(cityHash64(toUInt64(assumeNotNull(value)))),
		assumeNotNull((SELECT sum(cityHash64(number)) FROM numbers($1))) FROM saltline.readings WHERE value < $1`, n).Scan(&got[0], &got[1], &want[1])
	if want[0] = n; err == nil && got != want {
		return wrongAnswerError{fmt.Errorf("count and checksum are %v, want %v", got, want)}
	}
	return err
}

// awaitStored waits until all that was sent is stored once, and returns how much that is.
func (s *site) awaitStored() uint64 {
	s.t.Helper()
	sent := s.sent.Load()
	testenv.Eventually(s.t, func() error { return checkFirst(s.cluster, sent) })
	return sent
}

// expectExact is for when nothing is being sent or moved: the tables hold what was sent, and no copy of it.
func (s *site) expectExact() {
	s.t.Helper()
	sent := s.awaitStored()
	dead := (sent + deadEvery - 1) / deadEvery
	testenv.Eventually(s.t, func() error {
		var got [4]uint64
		err := s.cluster.Conn().QueryRow(s.t.Context(), `SELECT (SELECT count() FROM cluster(saltline, saltline.readings_wide_local)),
			(SELECT count() FROM cluster(saltline, saltline.dead_letters_local)), (SELECT count() FROM saltline.dead_letters),
			(SELECT count() FROM cluster(saltline, system.tables) WHERE name LIKE 'shard_staging%')`).Scan(&got[0], &got[1], &got[2], &got[3])
		if want := [4]uint64{sent, dead, dead, 0}; err == nil && got != want {
			return fmt.Errorf("rows, dead letters stored and shown, and staging tables are %v, want %v", got, want)
		}
		return err
	})
}

// watch repeats queries of the readings that are stored now, on each server in
// turn and through the router, and fails the test if one gives a wrong answer.
// A query may fail only if mayFail is set.
func (s *site) watch(mayFail bool) (stop func()) {
	settled, router := s.awaitStored(), schema.NewRouter(s.cluster)
	var servers []*cluster.Cluster
	for _, server := range s.servers {
		servers = append(servers, s.open(server.Config()))
	}
	var turn, answered uint64
	stopAsking := s.repeat(100*time.Millisecond, func() error {
		turn++
		err := checkFirst(servers[turn%uint64(len(servers))], settled)
		if err == nil {
			err = checkDevice(router, "hot", settled, (settled+hotEvery-1)/hotEvery)
		}
		if n := turn*hotEvery + 1; err == nil && n < settled {
			err = checkDevice(router, fmt.Sprint("d", n), min(settled, devices), 1)
		}
		if err == nil {
			answered++
		}
		if mayFail && !isWrongAnswer(err) {
			return nil
		}
		return err
	})
	return func() {
		if stopAsking(); answered == 0 {
			s.t.Error("no query was answered")
		}
		s.t.Logf("%d of %d rounds of queries were answered, all rightly", answered, turn)
	}
}

func checkDevice(router *schema.Router, device string, below, want uint64) error {
	route, err := router.Device(context.Background(), device)
	if err != nil {
		return err
	}
	var got uint64
	query := "SELECT count() FROM " + route.Table(schema.Readings) + " WHERE device = ? AND value < ?"
	if err := route.Conn.QueryRow(context.Background(), query, device, below).Scan(&got); err != nil || got == want {
		return err
	}
	return wrongAnswerError{fmt.Errorf("device %s has %d rows, want %d", device, got, want)}
}

type wrongAnswerError struct{ error }

func isWrongAnswer(err error) bool {
	_, wrong := errors.AsType[wrongAnswerError](err)
	return wrong
}

func withQueryID(ctx context.Context, id string) context.Context {
	return clickhouse.Context(ctx, clickhouse.WithQueryID(id))
}
