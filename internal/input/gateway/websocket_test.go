package gateway

import (
	"bytes"
	"crypto/tls"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

// dialWebSocket is dial over a WebSocket, with TLS if trust is set.
func dialWebSocket(t *testing.T, g *running, trust *tls.Config, origin, id, password string) (*device, []byte) {
	t.Helper()
	options := &websocket.DialOptions{
		Subprotocols: []string{"mqtt"}, HTTPHeader: http.Header{"Origin": {origin}},
		HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: trust}},
	}
	scheme := "ws://"
	if trust != nil {
		scheme = "wss://"
	}
	socket, _, err := websocket.Dial(t.Context(), scheme+g.MQTTAddr()+"/mqtt", options)
	testenv.Must(t, err)
	if socket.Subprotocol() != "mqtt" {
		t.Errorf("the subprotocol is %q", socket.Subprotocol())
	}
	return connectOver(t, websocket.NetConn(t.Context(), socket, websocket.MessageBinary), 5, id, password)
}

func TestWebSocketHasTheListenersTokensAndLimits(t *testing.T) {
	files, client := certificate(t)
	trust, err := client.Client()
	testenv.Must(t, err)
	g := start(t, func(cfg *config.Config) {
		cfg.Access.Mode, cfg.MQTT.TLS, cfg.MQTT.MaxPacket, cfg.MQTT.MaxConnections = config.AccessToken, files, 100_000, 1
	})
	secret := g.token(access.Token{Scope: access.Write, Device: "a"})
	d, _ := dialWebSocket(t, g, trust, "https://dashboard.example", "a", secret)
	if _, connack := dialWebSocket(t, g, trust, "", "b", secret); !bytes.Contains(connack, []byte("mqtt.max_connections")) {
		t.Errorf("a second connection got %q", connack)
	}

	// A packet may span messages, and a message may hold several packets.
	large := d.publish(qos1, 1, topicA, `{"v":1}`+strings.Repeat(" ", 90_000))
	d.send(large[:1])
	d.send(large[1:], d.publish(qos1, 2, "devices/b/readings", `{"v":2}`))
	d.expect(0x40, 0, 1)
	d.expect(0x40, 0, 2, 0x87)
	// Giving the large buffer back takes a read that times out, which must not end the connection.
	g.awaitMetric("saltline_mqtt_packet_bytes", 0)
	d.send(d.publish(qos1, 3, topicA, `{"v":3}`), d.publish(qos1, 4, topicA, strings.Repeat(" ", 100_000))[:100])
	d.expect(0x40, 0, 3)
	d.expectClosed("mqtt.max_packet")
	g.expectStored("a v=1", "a v=3")

	g.awaitMetric("saltline_mqtt_connections", 0)
	if _, connack := dialWebSocket(t, g, trust, "", "a", ""); connack[1] != 0x87 {
		t.Errorf("with no token: %q", connack)
	}
}

func TestAPageOnAnotherSiteNeedsATokenForAWebSocket(t *testing.T) {
	g := start(t, nil)
	if _, connack := dialWebSocket(t, g, nil, "https://other.example", "a", ""); !bytes.Contains(connack, []byte("needs a token")) {
		t.Errorf("got %q", connack)
	}
	d, _ := dialWebSocket(t, g, nil, "http://"+g.MQTTAddr(), "a", "")
	d.send(d.publish(qos1, 1, topicA, `{"v":1}`))
	d.expect(0x40, 0, 1)
	g.stop()
	d.expectClosed("shutting down")
}

// It is not parallel, so no other test's goroutines come and go meanwhile.
func TestWebSocketsSparkplugAndASharedBridgeLeaveNoGoroutine(t *testing.T) {
	cfg, _ := startMosquitto(t, 5)
	cfg.MQTT.Bridge.Share = "gateways"
	before := goleak.IgnoreCurrent()
	g := startBridge(t, cfg)
	d, _ := dialWebSocket(t, g, nil, "", "n", "")
	d.sparkplug(nodeData, double("", 1, 1))
	g.stop()
	_ = d.Close()
	// The embedded broker keeps a goroutine for each consumer group.
	goleak.VerifyNone(t, before, goleak.IgnoreAnyFunction("github.com/twmb/franz-go/pkg/kfake.(*group).manage"))
}
