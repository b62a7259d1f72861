package chaos

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

const usualMembers = 3

// rig is a pipeline of real processes under load.
type rig struct {
	t          *testing.T
	random     *rand.Rand
	cfg        config.Config
	configFile string
	client     *kgo.Client
	service    *ingest.Service // Never run: it prepares and verifies.

	clickHouse *embedded.ClickHouse
	// down is the shard that a fault has left down, if any.
	down *embedded.Server
	// apache is nil on the embedded broker, and kafkaCutter on Apache Kafka.
	apache  *testenv.ApacheCluster
	brokers int
	// clickHouseCutter is in front of the DSN's server, so inserts pass it only if there is one shard.
	clickHouseCutter, kafkaCutter *cutter

	members      []*testenv.Process
	gateways     [2]*testenv.Process
	gatewayAddrs [2]string

	load     load
	stopLoad func()
}

// newRig starts Apache Kafka with that many brokers, or with 0 the embedded one.
func newRig(t *testing.T, brokers, shards int) *rig {
	t.Helper()
	r := &rig{t: t, cfg: config.Default(), brokers: brokers, random: rand.New(rand.NewPCG(uint64(setting(t, "SALTLINE_CHAOS_SEED", 1)), 0))}
	if brokers > 0 {
		r.apache, r.cfg.Kafka = testenv.ApacheKafka(t, brokers)
	} else {
		r.kafkaCutter = &cutter{Listener: testenv.Listen(t)}
		_, r.cfg.Kafka = testenv.PrivateKafka(t, kfake.ListenFn(func(_, _ string) (net.Listener, error) { return r.kafkaCutter, nil }))
	}
	r.clickHouse, r.clickHouseCutter = testenv.PrivateClickHouse(t, shards), &cutter{Listener: testenv.Listen(t)}
	r.cfg.ClickHouse = r.clickHouse.Config()
	dsn, err := url.Parse(r.cfg.ClickHouse.DSN.Reveal())
	r.must(err)
	dsn.Host = testenv.Proxy(t, r.clickHouseCutter, dsn.Host)
	r.cfg.ClickHouse.DSN = config.DSN(dsn.String())
	r.cfg.Kafka.Partitions, r.cfg.Log.Level, r.cfg.MQTT.Listen = 8, slog.LevelDebug, "off"
	r.cfg.Ingest.Listen, r.cfg.Ingest.SessionTimeout = "127.0.0.1:0", time.Second
	r.cfg.Publisher.Compression = "none" // So that a cut can tell a produce by its text.
	r.configFile = testenv.ConfigFile(t, r.cfg)

	r.service, err = ingest.New(r.cfg, nil, slog.New(slog.DiscardHandler))
	r.must(err)
	t.Cleanup(func() { _ = r.service.Close() })
	r.must(r.service.Prepare(t.Context()))
	r.client = testenv.KafkaClient(t, r.cfg.Kafka, kgo.DefaultProduceTopic(r.cfg.Kafka.Topic), kgo.MetadataMinAge(100*time.Millisecond))
	// The load is too light to be salted by itself.
	r.must(r.salt(control.Change{Action: control.ActionPin, Buckets: 4}))

	for range usualMembers {
		r.members = append(r.members, r.startMember())
	}
	for i := range r.gateways {
		r.gatewayAddrs[i] = testenv.FreeAddr(t)
		r.startGateway(i)
	}
	r.startLoad()
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) salt(change control.Change) error {
	change.Device, change.At, change.By = hotDevice, time.Now(), "chaos"
	return connect.ControlTopics(r.cfg.Kafka).Append(r.t.Context(), r.client, change)
}

func (r *rig) startMember() *testenv.Process {
	return testenv.Start(r.t, "ingest", "run", "--config", r.configFile)
}

func (r *rig) startGateway(i int) {
	r.gateways[i] = testenv.Start(r.t, "producer", "serve", "--config", r.configFile, "--listen", r.gatewayAddrs[i], "--log-level", "warn")
}

func (r *rig) startLoad() {
	r.load.midnight = time.Now().Truncate(day)
	ctx, cancel := context.WithCancel(r.t.Context())
	var sending sync.WaitGroup
	for _, addr := range r.gatewayAddrs {
		sending.Go(func() { r.load.post(r.t.Context(), ctx, addr) })
	}
	sending.Go(func() { r.load.producePoison(ctx, r.client) })
	r.stopLoad = func() {
		cancel()
		sending.Wait()
	}
}

// requireRunning fails the test if a process has ended by itself, as no fault should make one do.
func (r *rig) requireRunning() {
	r.t.Helper()
	for _, process := range slices.Concat(r.members, r.gateways[:]) {
		if process.Exited() {
			output := process.Output()
			r.t.Fatalf("a process ended by itself with code %d:\n%s", process.Wait(), output[max(len(output)-2000, 0):])
		}
	}
}

func (r *rig) positions() ([]consumers.Position, error) {
	_, positions, err := consumers.Source{Topic: r.cfg.Kafka.Topic}.Positions(r.t.Context(), r.client, r.cfg.Kafka.Group)
	return positions, err
}

// catchUp waits until all that Kafka holds now is confirmed and, unless a shard is down, owed to none.
func (r *rig) catchUp() {
	r.t.Helper()
	ends := map[int32]int64{}
	testenv.Eventually(r.t, func() error {
		positions, err := r.positions()
		for _, p := range positions {
			if _, known := ends[p.Partition]; !known && p.HasLeader {
				ends[p.Partition] = p.End
			}
			if !p.HasLeader || p.Mark.Offset < ends[p.Partition] || r.down == nil && p.Mark.Needed() < ends[p.Partition] {
				err = fmt.Errorf("partition %d ends at %d, and has the mark %+v", p.Partition, ends[p.Partition], p.Mark)
			}
		}
		return err
	})
}

// check ends the load, and accounts for every reading and dead letter.
func (r *rig) check() {
	r.t.Helper()
	r.stopLoad()
	r.startShard()
	for _, gateway := range r.gateways {
		gateway.Stop()
	}
	r.catchUp()
	for _, member := range r.members {
		member.WaitFor("partitions assigned") // One that the last fault started may not handle signals yet.
		if code := member.Stop(); code != 0 {
			r.t.Errorf("a member stopped with code %d", code)
		}
	}
	for name, a := range map[string]account{"readings": r.countReadings(), "dead letters": r.countDeadLetters()} {
		r.t.Logf("%s: %+v", name, a)
		if a.lost+a.doubled+a.changed > 0 || a.acknowledged == 0 {
			r.t.Errorf("%s are not stored exactly once: %+v", name, a)
		}
	}
	result, err := r.service.Verify(r.t.Context(), time.Time{}, time.Time{}, func(finding string) { r.t.Error("verify:", finding) })
	r.must(err)
	r.t.Logf("requests sent again: %d; verify: %+v", r.load.resends, result)
}

func (r *rig) countReadings() account {
	rows, err := testenv.ClickHouseConn(r.t, r.cfg.ClickHouse).Query(r.t.Context(),
		"SELECT device, metric, ts, ifNull(value, -1), text FROM "+r.cfg.ClickHouse.Database+".readings")
	r.must(err)
	defer rows.Close()
	sent, changed := len(r.load.readings), 0
	levels, labels := make([]int, sent), make([]int, sent)
	for rows.Next() {
		var (
			device, metric, text string
			at                   time.Time
			value                float64
		)
		r.must(rows.Scan(&device, &metric, &at, &value, &text))
		n := numberOf(at)
		wantDevice, wantAt, level, label := r.load.sample(n)
		if isCorrected(n) {
			level = -level
		}
		switch {
		case n >= sent || device != wantDevice || !at.Equal(wantAt):
			changed++
		case metric == "level" && value == level && text == "":
			levels[n]++
		case metric == "label" && value == -1 && text == label:
			labels[n]++
		default:
			changed++
		}
	}
	r.must(rows.Err())
	for n := range levels {
		if levels[n] != labels[n] {
			changed++
		}
	}
	a := newAccount(r.load.readings, levels)
	a.changed = changed
	return a
}

func (r *rig) countDeadLetters() account {
	var payloads []string
	r.must(testenv.ClickHouseConn(r.t, r.cfg.ClickHouse).QueryRow(r.t.Context(),
		"SELECT groupArray(payload) FROM "+r.cfg.ClickHouse.Database+".dead_letters").Scan(&payloads))
	stored, changed := make([]int, len(r.load.poison)), 0
	for _, payload := range payloads {
		if n, err := strconv.Atoi(payload); err == nil && n < len(stored) {
			stored[n]++
		} else {
			changed++
		}
	}
	a := newAccount(r.load.poison, stored)
	a.changed = changed
	return a
}
