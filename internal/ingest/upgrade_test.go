package ingest_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

// firstRelease is the commit that wrote version 1 of every stored format.
const firstRelease = "ec8e08d"

// releasedIngest builds that commit's ingest from the checkout's history.
func releasedIngest(t *testing.T) string {
	dir := t.TempDir()
	build := exec.Command("sh", "-ec", `git -C "$(git rev-parse --show-toplevel)" archive "$1" | tar -x -C "$2"; cd "$2"; go build -trimpath ./cmd/ingest`, "sh", firstRelease, dir)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(dir, "ingest")
}

func TestAnUpgradeFromTheFirstReleaseOutlastsKills(t *testing.T) {
	testenv.Long(t)
	servers := testenv.PrivateClickHouse(t, 2)
	s := &site{t: t, cfg: config.Default()}
	s.cfg.Kafka, s.cfg.ClickHouse = testenv.Kafka(t), servers.Config()
	s.cfg.Kafka.Partitions, s.cfg.Ingest.Listen, s.cfg.Ingest.SessionTimeout = 4, "127.0.0.1:0", time.Second
	s.conn = testenv.ClickHouseConn(t, s.cfg.ClickHouse)
	s.connectKafka()

	released := exec.Command(releasedIngest(t), "run")
	for key, value := range map[string]string{
		"KAFKA_BROKERS": strings.Join(s.cfg.Kafka.Brokers, ","), "KAFKA_TOPIC": s.cfg.Kafka.Topic, "KAFKA_GROUP": s.cfg.Kafka.Group, "KAFKA_PARTITIONS": "4",
		"CLICKHOUSE_DSN": s.cfg.ClickHouse.DSN.Reveal(), "CLICKHOUSE_PASSWORD": s.cfg.ClickHouse.Password.Reveal(), "CLICKHOUSE_CLUSTER": s.cfg.ClickHouse.Cluster,
		"INGEST_LISTEN": "127.0.0.1:0", "INGEST_SESSION_TIMEOUT": "1s", "LOG_LEVEL": "debug",
	} {
		released.Env = append(released.Env, "SALTLINE_"+key+"="+value)
	}
	released.Env = append(os.Environ(), released.Env...)
	old := testenv.StartCommand(t, released)
	old.WaitFor("partitions assigned")
	sendDays := func() {
		var records []*kgo.Record
		for range 3000 {
			value := fmt.Appendf(nil, `{"device":"d%d","ts":%d,"n":%d}`, s.sent%101, 1_767_225_600+s.sent%30*86400+s.sent, s.sent)
			records, s.sent = append(records, &kgo.Record{Value: value, Partition: int32(s.sent % 4)}), s.sent+1
		}
		s.produce(records...)
	}
	sendDays()
	s.drain()
	old.Watch(func(text []byte) {
		if strings.Contains(string(text), "piece inserted") {
			old.Signal(syscall.SIGKILL)
		}
	})
	sendDays()
	old.Wait()
	if !s.positions()[0].Mark.IsPending() && !s.positions()[1].Mark.IsPending() {
		t.Fatal("the release left no batch pending")
	}

	unconverted := func() (values uint64) {
		s.must(s.conn.QueryRow(t.Context(), "SELECT count() FROM cluster(saltline, saltline.readings_local)").Scan(&values))
		return values
	}
	settings, random, kills := testenv.ConfigFile(t, s.cfg), rand.New(rand.NewPCG(1, 1)), 0
	for left := unconverted(); left > 0; kills++ {
		member := testenv.Start(t, "ingest", "run", "--config", settings)
		if kills < 5 { // These land in the migration, and the others in the conversion of a day.
			member.WaitFor("ingest started")
		} else {
			testenv.Eventually(t, func() error {
				if now := unconverted(); now == left && now > 0 {
					return errors.New("nothing more was converted")
				}
				return nil
			})
		}
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		if member.Kill(); kills%4 == 3 {
			servers.Servers[1].Kill()
			s.must(servers.Servers[1].Start(t.Context()))
		}
		s.expect("SELECT toString((count(), uniqExact(value))) FROM db.readings WHERE value < 3000", "(3000,3000)")
		s.expect("SELECT toString(count() = uniqExact(value) AND count() = (SELECT sum(count) FROM db.readings_hourly)) FROM db.readings", "1")
		left = unconverted()
	}
	t.Logf("the upgrade took %d kills", kills)
	testenv.Start(t, "ingest", "run", "--config", settings)
	s.prepare()
	sendDays()
	s.exactlyOnce()
}
