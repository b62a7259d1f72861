package births

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/format/sparkplug"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

const (
	// A birth of the Int32 v with alias 1, and data for the aliases 1 and 2.
	birthOfV          = "\x12\x07\x0a\x01v\x10\x01\x20\x03"
	aliased, unknown  = "\x12\x04\x10\x01\x50\x07", "\x12\x04\x10\x02\x50\x07"
	takeoverAfter     = 15 * time.Second
	mine, anothersOwn = "self", "other"
)

// gateway is a table that is given the records of the topic by hand.
type gateway struct {
	table
	offset int64
}

func newGateway() *gateway { return &gateway{table: newTable(new(reading.DefaultRules()), 64<<10)} }

func message(topic, payload string, after time.Duration) *Message {
	parsed, _ := sparkplug.ParseTopic("spBv1.0/g/" + topic)
	return &Message{Topic: parsed, Payload: []byte(payload), Arrived: noon.Add(after), ListeningSince: noon, CanRequest: true}
}

func (g *gateway) record(writer string, m *Message) {
	if m.Topic.Kind == sparkplug.KindBirth && writer == mine {
		birth, _ := sparkplug.ParseBirth(m.Payload, g.rules, g.limit)
		g.setBirth(m.Topic, birth, m.Arrived)
	}
	record := newRecord(m, m.Payload, writer)
	g.offset++
	record.Offset = g.offset
	g.apply(record, mine)
}

// dueAfter returns the first whole second at which the one held message is due.
func (g *gateway) dueAfter() (after time.Duration) {
	for _, h := range g.held {
		for _, due := g.due(h, noon, takeoverAfter); !due; _, due = g.due(h, noon.Add(after), takeoverAfter) {
			after += time.Second
		}
	}
	return after
}

func TestWhenHeldDataIsStored(t *testing.T) {
	const second = time.Second
	for name, c := range map[string]struct {
		holder, data, birthWriter string
		birthAt, want             time.Duration
	}{
		"its birth comes here":             {anothersOwn, aliased, mine, 3 * second, 3 * second},
		"its birth comes to another":       {mine, aliased, anothersOwn, 3 * second, 3*second + takeoverAfter},
		"there is only an earlier birth":   {mine, aliased, anothersOwn, -time.Hour, rebirthWait},
		"the birth lacks its alias":        {mine, unknown, mine, 3 * second, holdLimit},
		"no birth comes":                   {mine, aliased, "", 0, holdLimit},
		"no birth comes, and it is astray": {anothersOwn, aliased, "", 0, holdLimit + takeoverAfter},
	} {
		g, birth := newGateway(), message("NBIRTH/n", birthOfV, c.birthAt)
		if c.birthAt < 0 {
			g.record(c.birthWriter, birth)
		}
		g.record(c.holder, message("NDATA/n", c.data, 0))
		if c.birthAt > 0 {
			g.record(c.birthWriter, birth)
		}
		if got := g.dueAfter(); got != c.want {
			t.Errorf("%s: after %s, want %s", name, got, c.want)
		}
	}
}

func TestATakeoverCountsFromTheEndOfAnOutage(t *testing.T) {
	for writer, want := range map[string]time.Duration{mine: time.Second, anothersOwn: time.Minute + takeoverAfter} {
		g := newGateway()
		g.record(writer, message("NDATA/n", aliased, 0))
		g.record(writer, message("NBIRTH/n", birthOfV, time.Second))
		if g.interrupted = noon.Add(time.Minute); g.dueAfter() != want {
			t.Errorf("written by %s: due after %s, want %s", writer, g.dueAfter(), want)
		}
	}
}

func TestOnlyTheDeletionOfAStoredMessageIsRetried(t *testing.T) {
	cfg := testenv.Kafka(t)
	follower, err := newFollower(cfg)
	testenv.Must(t, err)
	// The store has no intake to send the message to again, and at first no topic to delete it from.
	s := &Store{table: newGateway().table, client: testenv.KafkaClient(t, cfg)}
	_, err = topic.Ensure(t.Context(), s.client, follower.Topic)
	testenv.Must(t, err)
	record := newRecord(message("NDATA/n", aliased, 0), []byte(aliased), mine)
	testenv.Must(t, topic.Produce(t.Context(), s.client, follower.Topic.Name, record))
	s.undeleted = []release{{key: string(record.Key)}}
	if s.releaseDue(t.Context(), 0) == nil {
		t.Fatal("the deletion did not fail")
	}
	s.follower = follower
	s.apply(record, mine) // as when the topic is loaded again
	testenv.Must(t, s.releaseDue(t.Context(), 0))
	if left, err := follower.Backlog(t.Context()); err != nil || len(left)+len(s.held) != 0 {
		t.Errorf("%d in the topic and %d held: %v", len(left), len(s.held), err)
	}
}

func TestABirthIsDoubtedWhenANewerMayBeMissing(t *testing.T) {
	g, data := newGateway(), message("DDATA/n/d", aliased, time.Minute)
	expect := func(when string, want bool) {
		t.Helper()
		if birth, doubtful := g.lookup(data); birth == nil || doubtful != want {
			t.Errorf("%s: doubtful is %v", when, doubtful)
		}
	}
	g.record(anothersOwn, message("DBIRTH/n/d", birthOfV, -time.Hour))
	expect("it is from before the input was listening", true)
	g.record(mine, data)
	g.dueAfter()
	expect("the node has not answered", false)
	g.record(mine, message("NBIRTH/n", birthOfV, 2*time.Minute))
	expect("its node is born again", true)
	g.record(mine, message("DBIRTH/n/d", birthOfV, 2*time.Minute))
	expect("it is born again", false)
	g.death(message("NDEATH/n", "", 3*time.Minute))
	expect("its node is dead", true)
}

func TestTheDeathOfAnEarlierSessionIsPassedOver(t *testing.T) {
	sequence := func(n byte) string { return "\x12\x09\x0a\x05bdSeq\x58" + string([]byte{n}) }
	for name, c := range map[string]struct {
		sequence  byte
		lastHeard time.Time
		skip      bool
	}{
		"the same":                        {5, time.Time{}, false},
		"earlier":                         {4, time.Time{}, true},
		"advanced":                        {6, time.Time{}, false},
		"the will of this connection":     {5, noon, false},
		"the will of an older connection": {5, noon.Add(-time.Second), true},
	} {
		g, death := newGateway(), message("NDEATH/n", sequence(c.sequence), time.Minute)
		g.record(anothersOwn, message("NBIRTH/n", sequence(5), 0))
		if death.LastHeard = c.lastHeard; g.death(death).Skip != c.skip {
			t.Errorf("%s: want skip to be %v", name, c.skip)
		}
	}
}

func TestMemoryAndRequestsAreBounded(t *testing.T) {
	g, requests := newGateway(), 0
	for i := range 1000 {
		data := message("NDATA/n", aliased, time.Duration(i)*rebirthWait/500)
		d := g.lacksBirth(data, maxValue)
		if d.Skip {
			g.record(mine, data)
		}
		if d.RequestRebirth {
			requests++
		}
	}
	for i := range 1000 {
		g.record(mine, message(fmt.Sprint("NBIRTH/n", i), birthOfV, 0))
		g.record(mine, message(fmt.Sprint("DBIRTH/crowded/d", i), birthOfV, 0))
	}
	if most := g.limit / entryBytes; requests != 2 || len(g.held) > most || len(g.nodes) > most || g.birthBytes > g.limit {
		t.Errorf("%d requests, %d held, and %d nodes in %d bytes", requests, len(g.held), len(g.nodes), g.birthBytes)
	}
}

func TestRecordFixture(t *testing.T) {
	fixture, err := os.ReadFile("testdata/header-v1.json")
	testenv.Must(t, err)
	m := message("DDATA/n/d", aliased, 0)
	m.Input, m.Sender = "mqtt", &access.Grant{Token: access.Token{Prefix: "g/"}}
	if written := newRecord(m, m.Payload, mine).Headers[0].Value; string(written) != strings.TrimSpace(string(fixture)) {
		t.Errorf("wrote %s", written)
	}
	got, writer, ok := parseRecord(&kgo.Record{Headers: []kgo.RecordHeader{{Key: headerKey, Value: fixture}}})
	if !ok || writer != mine || got.Topic != m.Topic || !got.Arrived.Equal(noon) || got.Input != m.Input || got.Sender.Token != m.Sender.Token {
		t.Errorf("read %+v", got)
	}
}
