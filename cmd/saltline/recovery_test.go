package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

// run returns the output of a saltline command that must succeed.
func (w workspace) run(args ...string) string {
	w.t.Helper()
	out, complaint, code := testenv.RunCommand(w.t, w.command("saltline", args...))
	if code != 0 {
		w.t.Fatalf("%s exits with %d: %s%s", args, code, out, complaint)
	}
	return out
}

// requestReadings is how many readings a numbered request has, each of another device.
const requestReadings = 50

// postNumbered sends readings whose value is the request's number.
func postNumbered(gateway string, number int) (status int, answer string) {
	var body strings.Builder
	for device := range requestReadings {
		fmt.Fprintf(&body, `{"device":"d%d","values":{"request":%d}}`+"\n", device, number)
	}
	response, err := http.Post(gateway+"/v1/readings", "application/json", strings.NewReader(body.String()))
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// load sends numbered requests one after the other, and remembers which were acknowledged.
type load struct {
	stop func()

	mu           sync.Mutex
	acknowledged []string
}

func startLoad(t *testing.T, gateway string) *load {
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	l := &load{stop: func() { cancel(); sending.Wait() }}
	t.Cleanup(l.stop)
	sending.Go(func() {
		for number := 1; ctx.Err() == nil; number++ {
			if status, _ := postNumbered(gateway, number); status == http.StatusOK {
				l.mu.Lock()
				l.acknowledged = append(l.acknowledged, strconv.Itoa(number))
				l.mu.Unlock()
			}
			time.Sleep(10 * time.Millisecond) // This paces the load.
		}
	})
	return l
}

func (l *load) soFar() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acknowledged
}

// awaitMore waits until further requests are acknowledged, and returns all that are.
func (l *load) awaitMore(t *testing.T) []string {
	t.Helper()
	want := len(l.soFar()) + 20
	testenv.Eventually(t, func() error {
		if got := len(l.soFar()); got < want {
			return fmt.Errorf("%d of %d requests are acknowledged", got, want)
		}
		return nil
	})
	return l.soFar()
}

// awaitStoredOnce waits until the given requests are stored whole, and checks that nothing is doubled or differs from Kafka.
func (w workspace) awaitStoredOnce(requests []string) {
	w.t.Helper()
	w.awaitResult("SELECT countIf(value IN ("+strings.Join(requests, ",")+")), count() - uniqExact(device, value) FROM readings",
		fmt.Sprintf("%d\t0\n", len(requests)*requestReadings))
	testenv.Eventually(w.t, func() error {
		var batches, rows int
		out := strings.ReplaceAll(w.run("verify"), ",", "")
		if _, _ = fmt.Sscanf(out, "Batches compared: %d (rows: %d", &batches, &rows); rows < len(requests)*requestReadings {
			return fmt.Errorf("verify says %s", out)
		}
		return nil
	})
}

func TestABackupUnderLoadIsRestored(t *testing.T) {
	w := newWorkspace(t)
	backup := filepath.Join(t.TempDir(), "monday")
	up, addresses := w.up("--shards", "2")
	testenv.Must(t, os.WriteFile(filepath.Join(w.dir, "devices.csv"), []byte("device,name\nd1,Boiler\n"), 0o600))
	w.run("devices", "import", "devices.csv")
	w.run("token", "create", "--scope", "read", "--name", "grafana")
	w.run("salt", "pin", "d1", "--buckets", "4", "--why", "firmware test")
	kafka := config.Default().Kafka
	kafka.Brokers = []string{addresses["kafka"]}
	testenv.Must(t, testenv.KafkaClient(t, kafka).ProduceSync(t.Context(), &kgo.Record{Topic: kafka.Topic, Value: []byte("no reading")}).FirstErr())

	sending := startLoad(t, addresses["gateway"])
	w.awaitResult("SELECT count() > 0 FROM readings", "1\n")
	before := sending.awaitMore(t)
	w.run("backup", backup)
	after := sending.awaitMore(t)
	sending.stop()
	w.expectRefusal(cli.ExitFailure, "is not empty", "backup", backup)
	w.awaitStoredOnce(after)

	expectBackup := func(w workspace) {
		t.Helper()
		w.awaitStoredOnce(before)
		w.awaitResult("SELECT (SELECT countIf(value = "+after[len(after)-1]+") FROM readings), (SELECT count() FROM dead_letters), "+
			"(SELECT any(name) FROM devices), (SELECT sum(count) FROM readings_hourly) = (SELECT count() FROM readings)", "0\t1\tBoiler\t1\n")
		if tokens, rules := w.run("token", "list"), w.run("salt", "list"); !strings.Contains(tokens, "grafana") || !strings.Contains(rules, "firmware test") {
			t.Errorf("the tokens are\n%s\nand the rules\n%s", tokens, rules)
		}
	}
	w.expectRefusal(cli.ExitUsage, "add --replace", "restore", backup)
	if out := w.run("restore", "--replace", backup); !strings.Contains(out, "has started again") {
		t.Errorf("restore says %s", out)
	}
	expectBackup(w)
	if previous, _ := filepath.Glob(filepath.Join(w.dir, ".saltline", "before-restore-*", "*")); len(previous) != 3 {
		t.Errorf("of the earlier data, %v is kept", previous)
	}

	// A backup of a stopped folder, restored on another machine.
	up.Kill()
	w.awaitClosed(addresses["clickhouse"])
	w.run("backup", backup+"-stopped")
	testenv.Must(t, os.Rename(filepath.Join(w.dir, ".saltline"), filepath.Join(w.dir, "gone")))
	elsewhere := workspace{t, t.TempDir()}
	elsewhere.run("restore", backup+"-stopped")
	elsewhere.up()
	expectBackup(elsewhere)
}

func TestBrokenPartsAreReportedAndRefilled(t *testing.T) {
	w := newWorkspace(t)
	up, addresses := w.up()
	postNumbered(addresses["gateway"], 1)
	w.awaitStoredOnce([]string{"1"})
	part := strings.Fields(w.run("sql", "SELECT table, path FROM system.parts WHERE active AND table LIKE 'readings%' ORDER BY rows DESC LIMIT 1"))
	up.Stop()
	testenv.Must(t, os.Truncate(filepath.Join(part[1], "data.bin"), 1))

	up, _ = w.up()
	const report = "has broken parts of table "
	if out, _, code := testenv.RunCommand(t, w.command("saltline", "status")); code != cli.ExitFailure || !strings.Contains(out, report+part[0]) {
		t.Errorf("status exits with %d and says %s", code, out)
	}
	up.WaitFor(report + part[0])
	w.expectRefusal(cli.ExitData, "ClickHouse differs", "verify")
	up.Stop()

	w.up("--servers-only")
	if w.start("ingest", "resume", "--from", "earliest").Wait() != 0 {
		t.Fatal("the resume failed")
	}
	w.awaitStoredOnce([]string{"1"})
	name := strings.TrimSpace(w.run("sql", "SELECT name FROM system.detached_parts"))
	w.run("sql", "ALTER TABLE "+part[0]+" DROP DETACHED PART '"+name+"' SETTINGS allow_drop_detached = 1")
	w.awaitResult("SELECT count() FROM system.detached_parts", "0\n")
}

func TestTheGatewayOpensWhileIngestCannotRun(t *testing.T) {
	w := newWorkspace(t)
	up, addresses := w.up()
	postNumbered(addresses["gateway"], 1)
	w.awaitStoredOnce([]string{"1"})
	w.run("sql", "DROP DATABASE saltline SYNC")
	up.Kill()

	up, addresses = w.up()
	up.WaitFor("ingest has stopped")
	if status, answer := postNumbered(addresses["gateway"], 2); status != http.StatusOK {
		t.Fatal(answer)
	}
	testenv.Eventually(t, func() error { // Each try of ingest holds the group for a moment.
		if resume := w.start("ingest", "resume", "--from", "stored"); resume.Wait() != 0 {
			return fmt.Errorf("the resume says %s", resume.Stderr())
		}
		return nil
	})
	w.awaitStoredOnce([]string{"1", "2"})
}
