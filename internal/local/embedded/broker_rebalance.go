package embedded

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/support/pause"
)

// sessionKeeper sends heartbeats for the members of a group that wait for the others in a rebalance.
//
// A client sends none while it waits for the answer to a join or a sync, and Kafka expects
// none. kfake lets the session expire, and drops the member without an answer. The member
// then stands still until its request times out, which takes the whole rebalance timeout.
type sessionKeeper struct {
	cluster *kfake.Cluster
	addr    string

	mu      sync.Mutex // orders the start of a keeper with stop
	running context.Context
	cancel  context.CancelFunc
	keepers sync.WaitGroup
}

func keepSessions(cluster *kfake.Cluster) *sessionKeeper {
	k := &sessionKeeper{cluster: cluster, addr: cluster.ListenAddrs()[0]}
	k.running, k.cancel = context.WithCancel(context.Background())
	for _, key := range []kmsg.Key{kmsg.JoinGroup, kmsg.SyncGroup} {
		cluster.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			k.observe(request)
			return nil, nil, false
		})
	}
	return k
}

// observe sees a request just before the broker handles it.
func (k *sessionKeeper) observe(request kmsg.Request) {
	heartbeat, waitsIn := kmsg.NewPtrHeartbeatRequest(), "CompletingRebalance"
	switch request := request.(type) {
	case *kmsg.SyncGroupRequest:
		heartbeat.Group, heartbeat.MemberID, heartbeat.Generation = request.Group, request.MemberID, request.Generation
	case *kmsg.JoinGroupRequest:
		group := k.cluster.GroupInfo(request.Group)
		if group == nil || request.MemberID == "" {
			return
		}
		heartbeat.Group, heartbeat.MemberID, heartbeat.Generation = request.Group, request.MemberID, group.Epoch
		waitsIn = "PreparingRebalance"
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.running.Err() == nil {
		k.keepers.Go(func() { k.keep(heartbeat, waitsIn) })
	}
}

// keep sends the heartbeat for as long as the group stays in that generation and state.
func (k *sessionKeeper) keep(heartbeat *kmsg.HeartbeatRequest, state string) {
	waiting := func() bool {
		if pause.For(k.running, minSessionTimeout/2) != nil {
			return false
		}
		group := k.cluster.GroupInfo(heartbeat.Group)
		return group != nil && group.Epoch == heartbeat.Generation && group.State == state
	}
	if !waiting() {
		return
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(k.addr))
	if err != nil {
		return
	}
	defer client.Close()
	for more := true; more; more = waiting() {
		_, _ = heartbeat.RequestWith(k.running, client) // If it fails, the next is due well within any session.
	}
}

// stop must be called while the broker still runs.
func (k *sessionKeeper) stop() {
	k.mu.Lock()
	k.cancel()
	k.mu.Unlock()
	k.keepers.Wait()
}
