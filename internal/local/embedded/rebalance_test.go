package embedded_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/testenv"
)

// answerTimeout is well below the rebalance timeout, after which a client would try again.
const answerTimeout = 20 * time.Second

// member speaks the group protocol step by step, and sends no heartbeats.
type member struct {
	t          *testing.T
	client     *kgo.Client
	session    time.Duration
	metadata   string
	id         string
	generation int32
}

func (m *member) join() error {
	request := kmsg.NewPtrJoinGroupRequest()
	request.Group, request.MemberID, request.ProtocolType = testGroup, m.id, "test"
	request.SessionTimeoutMillis, request.RebalanceTimeoutMillis = int32(m.session.Milliseconds()), 60_000
	request.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "test", Metadata: []byte(m.metadata)}}
	ctx, cancel := context.WithTimeout(m.t.Context(), answerTimeout)
	defer cancel()
	answer, err := request.RequestWith(ctx, m.client)
	if err != nil {
		return err
	}
	if m.id, m.generation = answer.MemberID, answer.Generation; answer.ErrorCode == kerr.MemberIDRequired.Code {
		return m.join()
	}
	return kerr.ErrorForCode(answer.ErrorCode)
}

func (m *member) sync() error {
	request := kmsg.NewPtrSyncGroupRequest()
	request.Group, request.MemberID, request.Generation = testGroup, m.id, m.generation
	ctx, cancel := context.WithTimeout(m.t.Context(), answerTimeout)
	defer cancel()
	answer, err := request.RequestWith(ctx, m.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(answer.ErrorCode)
}

func TestAMemberThatWaitsForADeadOneIsAnswered(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		wait func(*member) error
		want error
	}{
		"in a join": {func(m *member) error { m.metadata = "changed"; return m.join() }, nil},
		"in a sync": {(*member).sync, kerr.RebalanceInProgress},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker, cfg := testenv.PrivateKafka(t)
			// The follower's session would end long before that of the leader, which dies after the second join.
			leader := &member{t: t, client: testenv.KafkaClient(t, cfg), session: 4 * time.Second}
			follower := &member{t: t, client: testenv.KafkaClient(t, cfg), session: 2 * time.Second}
			testenv.Must(t, leader.join())
			joined := make(chan error)
			go func() { joined <- follower.join() }()
			testenv.Eventually(t, func() error {
				if group := broker.GroupInfo(testGroup); len(group.Members) < 2 {
					return errors.New("the follower has not joined")
				}
				return nil
			})
			testenv.Must(t, errors.Join(leader.join(), <-joined))
			if err := test.wait(follower); !errors.Is(err, test.want) {
				t.Errorf("got %v, want %v", err, test.want)
			}
		})
	}
}
