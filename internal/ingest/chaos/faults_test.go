package chaos

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/saltline/saltline/internal/kafka/control"
	"github.com/saltline/saltline/internal/testenv"
)

// fault is one way to hurt the pipeline. It leaves every process running again,
// but does not wait for recovery, so that the next fault often lands within it.
type fault struct {
	name string
	// inject reports false if its moment did not come.
	inject func(*rig) bool
}

// momentPatience is how long a fault waits for its moment.
const momentPatience = 15 * time.Second

// The steps of the protocol, as a member logs them.
const (
	committing = "committing intent"
	committed  = "intent committed"
	noted      = "batch noted"
	inserting  = "inserting piece"
	inserted   = "piece inserted"
	stored     = "batch stored"
	recovering = "recovering a batch"
)

// commonFaults suit any broker and any number of shards.
func commonFaults() []fault {
	faults := []fault{
		{"kill -9 a member, and then the new owner in recovery", func(r *rig) bool { return r.killMemberAt(noted) && r.killMemberAt(recovering) }},
		{"kill -9 a gateway", (*rig).killGateway},
		{"kill -9 ClickHouse in an insert", (*rig).killClickHouse},
		{"a member joins or leaves", (*rig).joinOrLeave},
		{"the hot device's salts change", (*rig).changeSalts},
	}
	for _, step := range []string{committing, committed, noted, inserting, inserted, stored} {
		faults = append(faults, fault{"kill -9 a member at: " + step, func(r *rig) bool { return r.killMemberAt(step) }})
	}
	for _, step := range []string{committing, committed, inserting} {
		faults = append(faults, fault{"SIGSTOP a member past its session at: " + step, func(r *rig) bool { return r.stallMemberAt(step) }})
	}
	return faults
}

// clickHouseCuts need a rig with one shard.
func clickHouseCuts() (faults []fault) {
	for _, table := range []string{"readings_wide_local", "dead_letters_local", "batches"} {
		faults = append(faults, fault{"cut the answer to an insert into " + table, func(r *rig) bool {
			return happens(r.clickHouseCutter.arm("INSERT INTO "+r.cfg.ClickHouse.Database+"."+table, true))
		}})
	}
	return faults
}

// shardOutages need a rig with several shards. They leave a shard down while other faults go on.
func shardOutages() []fault {
	return slices.Repeat([]fault{{"a shard goes down, or comes back", (*rig).toggleShard}}, 4)
}

// kafkaCuts need the embedded broker.
func kafkaCuts() []fault {
	return []fault{
		{"cut the answer to a commit", func(r *rig) bool { return happens(r.kafkaCutter.arm(`"pending"`, false)) }},
		{"cut the answer to a gateway's produce", func(r *rig) bool { return happens(r.kafkaCutter.arm(`"values"`, false)) }},
	}
}

// brokerKills need Apache Kafka.
func brokerKills() []fault {
	return []fault{{"kill -9 the leader of a partition", (*rig).killLeader}}
}

// suffer injects the faults in shuffled rounds until count of them have happened, or with 0 for one round.
func (r *rig) suffer(faults []fault, count int) {
	r.t.Helper()
	r.catchUp()
	began, happened, total := time.Now(), map[string]int{}, 0
	for round := 0; round == 0 || total < count; round++ {
		r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, f := range faults {
			if count > 0 && total == count {
				break
			}
			testenv.Eventually(r.t, func() error {
				if r.requireRunning(); !f.inject(r) {
					return fmt.Errorf("the moment for %q does not come", f.name)
				}
				return nil
			})
			happened[f.name]++
			total++
		}
		r.t.Logf("%d faults after %s", total, time.Since(began).Round(time.Second))
	}
	r.requireRunning()
	for _, name := range slices.Sorted(maps.Keys(happened)) {
		r.t.Logf("%4d  %s", happened[name], name)
	}
}

func (r *rig) changeSalts() bool {
	if r.random.IntN(3) == 0 {
		return r.salt(control.Change{Action: control.ActionNever}) == nil
	}
	return r.salt(control.Change{Action: control.ActionPin, Buckets: 2 + r.random.IntN(6)}) == nil
}

func happens(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(momentPatience):
		return false
	}
}

// at calls act, as fast as it can, on the first member that logs a step. It returns that member's place, or -1.
func (r *rig) at(step string, act func(*testenv.Process)) int {
	var first sync.Once
	place, acted := -1, make(chan struct{})
	for i, member := range r.members {
		member.Watch(func(text []byte) {
			if bytes.Contains(text, []byte(step)) {
				first.Do(func() {
					act(member)
					place = i
					close(acted)
				})
			}
		})
	}
	happens(acted)
	first.Do(func() {})
	return place
}

func (r *rig) killMemberAt(step string) bool {
	i := r.at(step, func(member *testenv.Process) { member.Signal(syscall.SIGKILL) })
	if i >= 0 {
		r.members[i].Wait()
		r.members[i] = r.startMember()
	}
	return i >= 0
}

// stallMemberAt wakes the member only after others have stored its partitions, its own batch included.
func (r *rig) stallMemberAt(step string) bool {
	i := r.at(step, func(member *testenv.Process) { member.Signal(syscall.SIGSTOP) })
	if i >= 0 {
		r.catchUp()
		r.members[i].Signal(syscall.SIGCONT)
	}
	return i >= 0
}

func (r *rig) killGateway() bool {
	i := r.random.IntN(len(r.gateways))
	r.gateways[i].Kill()
	r.startGateway(i)
	return true
}

func (r *rig) killClickHouse() bool {
	server := r.clickHouse.Servers[r.random.IntN(len(r.clickHouse.Servers))]
	// The delay spreads the kills over the stages of an insert.
	delay := time.Duration(r.random.IntN(15_000)) * time.Microsecond
	hit := r.at(inserting, func(*testenv.Process) {
		time.Sleep(delay)
		server.Kill()
	})
	if server != r.down {
		r.must(server.Start(r.t.Context()))
	}
	return hit >= 0
}

// toggleShard spares the DSN's server, through which a member that starts finds the others.
func (r *rig) toggleShard() bool {
	if r.down != nil {
		r.startShard()
		return true
	}
	server := r.clickHouse.Servers[1+r.random.IntN(len(r.clickHouse.Servers)-1)]
	if r.at(inserting, func(*testenv.Process) { server.Kill() }) < 0 {
		return false
	}
	r.down = server
	r.catchUp() // The others must go on.
	return true
}

func (r *rig) startShard() {
	if r.down != nil {
		r.must(r.down.Start(r.t.Context()))
		r.down = nil
	}
}

func (r *rig) joinOrLeave() bool {
	if len(r.members) < usualMembers || len(r.members) == usualMembers && r.random.IntN(2) == 0 {
		r.members = append(r.members, r.startMember())
		return true
	}
	i := r.at(committed, func(member *testenv.Process) { member.Signal(syscall.SIGTERM) })
	if i >= 0 {
		if code := r.members[i].Wait(); code != 0 {
			r.t.Errorf("a member stopped with code %d", code)
		}
		r.members = slices.Delete(r.members, i, i+1)
	}
	return i >= 0
}

// killLeader leaves the broker down until the others, if there are any, have taken over and ingest has caught up.
func (r *rig) killLeader() bool {
	topics, err := kadm.NewClient(r.client).ListTopics(r.t.Context(), r.cfg.Kafka.Topic)
	partition := topics[r.cfg.Kafka.Topic].Partitions[r.random.Int32N(int32(r.cfg.Kafka.Partitions))]
	if err != nil || partition.Leader < 1 || len(partition.ISR) < r.brokers {
		return false
	}
	if r.at(committing, func(*testenv.Process) { r.apache.Kill(int(partition.Leader)) }) < 0 {
		return false
	}
	if r.brokers > 1 {
		r.catchUp()
	}
	r.apache.Restart(int(partition.Leader))
	return true
}
