package reshard_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/testenv"
)

// moverVariable makes the test binary a mover. It is not the saltline command only so as to do without the insert horizon.
const moverVariable = "SALTLINE_TEST_MOVER"

func TestMain(m *testing.M) {
	if file := os.Getenv(moverVariable); file != "" {
		fmt.Println("the mover lived:", moveUntilKilled(file, os.Args[1]))
		os.Exit(1)
	}
	m.Run()
}

func moveUntilKilled(file, fatal string) error {
	cfg, err := config.Load(file, nil)
	if err != nil {
		return err
	}
	shards, err := connect.Cluster(cfg.ClickHouse)
	if err != nil {
		return err
	}
	client, err := connect.Kafka(context.Background(), cfg.Kafka)
	if err != nil {
		return err
	}
	s := site{cfg: cfg, cluster: shards, kafka: client}
	return s.mover(func(move reshard.Move) {
		if momentOf(move) == fatal {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}).Start(context.Background(), reshard.Request{Kind: reshard.Add})
}

// moments are the start of each step, and a point within each step that has more than one part.
func moments() []string {
	return []string{"prepare", "announce", "copy", "within copy", "switch", "settle", "within settle", "delete", "within delete"}
}

func momentOf(move reshard.Move) string {
	for _, sign := range []string{"copied ", "cleared ", "waiting 0s"} {
		if strings.HasPrefix(move.Note, sign) {
			return "within " + string(move.Step)
		}
	}
	return string(move.Step)
}

// underLoad runs a move from one shard to two while readings come in and queries are repeated.
func (s *site) underLoad(queriesMayFail bool, move func()) {
	s.t.Helper()
	testenv.Must(s.t, s.send(5000))
	stopWatching, stopLoad := s.watch(queriesMayFail), s.startLoad()
	move()
	stopLoad()
	stopWatching()
	s.expectSlots(512, 512)
	s.expectExact()
}

// strikeAtEachMoment carries out the move, and calls strike the first time that it reaches each moment.
func (s *site) strikeAtEachMoment(strike func()) {
	struck := map[string]bool{}
	testenv.Must(s.t, s.mover(func(move reshard.Move) {
		if moment := momentOf(move); !struck[moment] && move.Step != reshard.Done {
			struck[moment] = true
			strike()
		}
	}).Start(s.t.Context(), reshard.Request{Kind: reshard.Add}))
	for _, moment := range moments() {
		if !struck[moment] {
			s.t.Errorf("the move never reached %q", moment)
		}
	}
}

func (s *site) startMember(file string) *testenv.Process {
	return testenv.Start(s.t, "ingest", "run", "--config", file)
}

func TestKillingTheMoverAtEachStep(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	s.startIngest(s.cfg)
	file := testenv.ConfigFile(t, s.cfg)
	self, err := os.Executable()
	testenv.Must(t, err)
	s.underLoad(false, func() {
		for _, moment := range moments() {
			command := exec.Command(self, moment)
			command.Env = append(os.Environ(), moverVariable+"="+file)
			if mover := testenv.StartCommand(t, command); mover.Wait() != -1 {
				t.Fatalf("at %q: %s", moment, mover.Output())
			}
		}
		testenv.Must(t, s.mover(nil).Resume(t.Context()))
	})
}

func TestKillingAShardAtEachStep(t *testing.T) {
	testenv.Long(t)
	for victim, name := range []string{"the source", "the target"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2)
			s.startIngest(s.cfg)
			s.underLoad(true, func() {
				s.strikeAtEachMoment(func() {
					s.servers[victim].Kill()
					testenv.Must(t, s.servers[victim].Start(t.Context()))
				})
			})
		})
	}
}

func TestKillingAMemberAtEachStep(t *testing.T) {
	testenv.Long(t)
	s := newSite(t, 2)
	s.cfg.Log.Level, s.cfg.Ingest.SessionTimeout = slog.LevelDebug, time.Second
	file := testenv.ConfigFile(t, s.cfg)
	member := s.startMember(file)
	s.underLoad(false, func() {
		s.strikeAtEachMoment(func() {
			member.WaitFor("batch noted") // It has a batch pending most of the time from then on.
			member.Kill()
			member = s.startMember(file)
		})
	})
}

func TestAMoveOutlastsAShardThatIsAway(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	stopIngest := s.startIngest(s.cfg)
	testenv.Must(t, s.send(2000))
	s.awaitStored()
	stopIngest()
	target, killed := s.servers[1], false
	testenv.Must(t, s.mover(func(move reshard.Move) {
		if !killed && momentOf(move) == "within copy" {
			killed = true
			target.Kill()
		} else if strings.HasPrefix(move.Note, "trying again") && strings.Contains(move.Note, target.Addr()) {
			testenv.Must(t, target.Start(t.Context()))
		}
	}).Start(t.Context(), reshard.Request{Kind: reshard.Add}))
	s.expectSlots(512, 512)
	s.expectExact()
}

func TestCancellingAMoveWhoseTargetIsLostForGood(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	s := newSite(t, 2)
	stopIngest := s.startIngest(s.cfg)
	s.interrupted(reshard.Request{Kind: reshard.Add}, func(move reshard.Move) bool { return move.Step == reshard.Copy })
	stopLoad := s.startLoad()
	testenv.Eventually(t, func() error {
		return s.open(s.servers[1].Config()).Conn().Exec(t.Context(), "SELECT throwIf(count() = 0) FROM saltline.readings_wide_local")
	})
	s.servers[1].Kill()
	stopLoad()
	testenv.Must(t, s.send(100))
	testenv.Redefine(t, s.servers[0], testenv.Shard{Weight: 1, Replicas: s.servers[:1]})
	testenv.Must(t, s.mover(nil).Cancel(t.Context()))
	s.expectSlots(1024)
	s.expectExact()
	stopIngest()
}

func TestIngestOutlastsAShardThatIsDown(t *testing.T) {
	t.Parallel()
	outage, perTick := 2*time.Second, uint64(50)
	if testenv.IsLong() {
		outage, perTick = time.Minute, 1000
	}
	s := spreadSite(t, 2)
	member := s.startMember(testenv.ConfigFile(t, s.cfg))
	stopLoad := s.repeat(50*time.Millisecond, func() error { return s.send(perTick) })
	testenv.Must(t, s.send(1000))
	s.awaitStored()

	s.servers[1].Kill()
	if status := s.status(); status.UnreachableSlots != 512 || !strings.Contains(status.Shards[1].Error, s.servers[1].Addr()) {
		t.Errorf("the status with a shard down is %+v", status)
	}
	if testenv.IsLong() {
		expectFlatMemory(t, member, outage)
	} else {
		time.Sleep(outage) // Too few readings come in for a leak to show.
	}
	testenv.Must(t, s.servers[1].Start(t.Context()))
	stopLoad()
	s.expectExact()
	t.Logf("%d readings are stored once each", s.sent.Load())
}

func expectFlatMemory(t *testing.T, member *testenv.Process, outage time.Duration) {
	t.Helper()
	time.Sleep(outage / 4)
	early := residentMegabytes(t, member)
	time.Sleep(outage * 3 / 4)
	late := residentMegabytes(t, member)
	if t.Logf("ingest held %d MB early in the outage, and %d MB at its end", early, late); late > early+32 {
		t.Error("its memory grew")
	}
}

func residentMegabytes(t *testing.T, process *testenv.Process) int {
	t.Helper()
	out, err := exec.Command(testenv.Program(t, "ps"), "-o", "rss=", "-p", strconv.Itoa(process.Pid())).Output()
	testenv.Must(t, err)
	kilobytes, err := strconv.Atoi(strings.TrimSpace(string(out)))
	testenv.Must(t, err)
	return kilobytes / 1000
}
