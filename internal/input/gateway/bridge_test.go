package gateway

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

const bridged = `saltline_gateway_readings_total{input="bridge",outcome="accepted"}`

// eachBridge runs a test for both versions, with settings for a bridge to a
// Mosquitto of its own. Publishers reach that at plain; the bridge uses TLS.
func eachBridge(t *testing.T, test func(t *testing.T, cfg config.Config, plain string)) {
	eachVersion(t, func(t *testing.T, version byte) {
		t.Parallel()
		cfg, plain := startMosquitto(t, version)
		test(t, cfg, plain)
	})
}

func startMosquitto(t *testing.T, version byte) (cfg config.Config, plain string) {
	program := testenv.Program(t, "mosquitto")
	cfg, plain = settings(testenv.Kafka(t)), testenv.FreeAddr(t)
	files, trust := certificate(t)
	bridge := &cfg.MQTT.Bridge
	bridge.Broker, bridge.TLS, bridge.Version = testenv.FreeAddr(t), trust, map[byte]string{4: "3.1.1", 5: "5"}[version]
	_, plainPort, _ := net.SplitHostPort(plain)
	_, securePort, _ := net.SplitHostPort(bridge.Broker)
	// Started as root, Mosquitto would become a user that cannot read the key.
	file := filepath.Join(t.TempDir(), "mosquitto.conf")
	testenv.Must(t, os.WriteFile(file, fmt.Appendf(nil, "user root\nallow_anonymous true\nlistener %s 127.0.0.1\nlistener %s 127.0.0.1\ncertfile %s\nkeyfile %s\n",
		plainPort, securePort, files.CertFile, files.KeyFile), 0o600))
	testenv.StartCommand(t, exec.CommandContext(t.Context(), program, "-c", file)).WaitFor("running")
	return cfg, plain
}

func startBridge(t *testing.T, cfg config.Config) *running {
	g := startWith(t, cfg)
	g.awaitMetric("saltline_bridge_up", 1)
	return g
}

func TestBridgeKeepsItsSessionAndStoresARetainedReadingOnce(t *testing.T) {
	eachBridge(t, func(t *testing.T, cfg config.Config, broker string) {
		mosquittoPub(t, broker, `{"ts":1790000000,"retained":1}`, "-t", topicA, "-q", "1", "-r")
		mosquittoPub(t, broker, `{"stale":1}`, "-t", "devices/b/readings", "-q", "1", "-r")
		g := startBridge(t, cfg)
		g.awaitMetric(bridged, 1)
		want := []string{"a retained=1"}
		for i := range 3 {
			g.stop()
			mosquittoPub(t, broker, fmt.Sprintf(`{"queued":%d}`, i), "-t", topicA, "-q", "1")
			g = startBridge(t, cfg)
			g.awaitMetric("saltline_bridge_ignored_messages_total", 2)
			want = append(want, fmt.Sprint("a queued=", i))
		}
		mosquittoPub(t, broker, `{"live":1}`, "-t", topicA, "-q", "1", "-r")
		g.awaitMetric(bridged, 2)
		g.expectStored(append(want, "a live=1")...)
	})
}

func TestBridgeLeavesMessagesWithTheBrokerWhileKafkaIsDown(t *testing.T) {
	eachBridge(t, func(t *testing.T, cfg config.Config, broker string) {
		cfg.MQTT.Bridge.QoS = 2
		offline := cfg
		offline.Kafka = absentKafka(t)
		g := startBridge(t, offline)
		mosquittoPub(t, broker, `{"v":1}`, "-t", topicA, "-q", "1")
		mosquittoPub(t, broker, `{"v":2}`, "-t", topicA, "-q", "2")
		g.stop()

		g = startBridge(t, cfg)
		g.awaitMetric(bridged, 2)
		g.expectStored("a v=1", "a v=2")
	})
}

func TestBridgeMakesDeadLettersOfWhatItCannotMap(t *testing.T) {
	cfg, broker := startMosquitto(t, 5)
	mosquittoPub(t, broker, "retained", "-t", "other/a", "-q", "1", "-r")
	// The session keeps these filters, which are wider than the mappings.
	earlier := cfg
	earlier.MQTT.Bridge.Topics = []string{"other/#", "spBv1.0/#"}
	g := startBridge(t, earlier)
	g.awaitStored("dead: retained")
	g.stop()

	g = startBridge(t, cfg)
	mosquittoPub(t, broker, "unmapped", "-t", "other/b", "-q", "1")
	mosquittoPub(t, broker, "sparkplug", "-t", nodeData, "-q", "1")
	g.awaitStored("dead: retained", "dead: unmapped", "dead: sparkplug")
}

func TestBridgesShareASubscription(t *testing.T) {
	eachBridge(t, func(t *testing.T, cfg config.Config, broker string) {
		cfg.MQTT.Bridge.Share, cfg.MQTT.Bridge.ClientID = "gateways", "first"
		first := startBridge(t, cfg)
		cfg.MQTT.Bridge.ClientID = "second"
		second := startBridge(t, cfg)
		mosquittoPub(t, broker, strings.Repeat("{\"v\":1}\n", 200), "-t", topicA, "-q", "1")
		first.awaitMetric(bridged, 100)
		second.awaitMetric(bridged, 100)
		first.expectStored(slices.Repeat([]string{"a v=1"}, 200)...)
	})
}

// numbered returns messages with no time of their own, one a line, and how they are stored.
func numbered(metric string, count int) (input string, stored []string) {
	for i := range count {
		input += fmt.Sprintf("{%q:%d}\n", metric, i)
		stored = append(stored, fmt.Sprintf("a %s=%d", metric, i))
	}
	return input, stored
}

func TestASharedBridgeLeavesNoSessionBehind(t *testing.T) {
	eachBridge(t, func(t *testing.T, cfg config.Config, broker string) {
		var want []string
		publish := func(metric string) {
			input, stored := numbered(metric, 60)
			mosquittoPub(t, broker, input, "-t", topicA, "-q", "1")
			want = append(want, stored...)
		}
		// The first release named its session after the host.
		host, err := os.Hostname()
		testenv.Must(t, err)
		cfg.MQTT.Bridge.Share, cfg.MQTT.Bridge.ClientID = "gateways", "saltline-"+host
		startBridge(t, cfg).stop()
		publish("upgrade")

		cfg.MQTT.Bridge.ClientID = ""
		old := startBridge(t, cfg)
		old.awaitStored(want...)
		old.stop()
		publish("between")
		first, second := startBridge(t, cfg), startBridge(t, cfg)
		testenv.Eventually(t, func() error {
			publish(fmt.Sprint("joining", len(want)))
			if second.metric(bridged) == 0 {
				return errors.New("the second gateway has no share")
			}
			return nil
		})
		first.stop()
		publish("scaled_down")
		second.awaitStored(want...)
	})
}

// lossyLink is a connection from which nothing more gets through once mute is set.
type lossyLink struct {
	net.Conn
	mute *atomic.Bool
}

func (l lossyLink) Read(into []byte) (int, error) {
	for {
		if n, err := l.Conn.Read(into); err != nil || !l.mute.Load() {
			return n, err
		}
	}
}

type lossyListener struct {
	net.Listener
	mute     atomic.Bool
	accepted chan net.Conn
}

func (l *lossyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.mute.Store(false)
		l.accepted <- conn
	}
	return lossyLink{conn, &l.mute}, err
}

func TestBridgeStoresOnceWhatTheBrokerSendsAgain(t *testing.T) {
	eachBridge(t, func(t *testing.T, cfg config.Config, broker string) {
		link := &lossyListener{Listener: testenv.Listen(t), accepted: make(chan net.Conn, 100)}
		cfg.MQTT.Bridge.Broker, cfg.MQTT.Bridge.TLS = testenv.Proxy(t, link, broker), config.TLS{}
		g := startBridge(t, cfg)
		link.mute.Store(true)
		mosquittoPub(t, broker, strings.Repeat("{\"v\":1}\n", 10), "-t", topicA, "-q", "1")
		g.awaitMetric(bridged, 10)
		_ = (<-link.accepted).Close()
		g.awaitMetric("saltline_bridge_redelivered_messages_total", 10)
		mosquittoPub(t, broker, `{"v":1}`, "-t", topicA, "-q", "1")
		g.awaitStored(slices.Repeat([]string{"a v=1"}, 11)...)
	})
}

func TestAnOversizedMessageDoesNotBlockTheBridge(t *testing.T) {
	eachBridge(t, func(t *testing.T, cfg config.Config, broker string) {
		cfg.MQTT.MaxPacket = 1024
		g := startBridge(t, cfg)
		mosquittoPub(t, broker, strings.Repeat("x", 50_000), "-t", topicA, "-q", "1")
		mosquittoPub(t, broker, `{"v":1}`, "-t", topicA, "-q", "1")
		g.awaitMetric(bridged, 1)
		if got := g.stored(); len(got) != 2 || got[0] != "a v=1" || !strings.HasPrefix(got[1], "dead: xxx") {
			t.Errorf("got %.100q", got)
		}
	})
}
