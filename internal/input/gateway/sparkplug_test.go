package gateway

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

const (
	nodeBirth, nodeData, nodeDeath = "spBv1.0/g/NBIRTH/n", "spBv1.0/g/NDATA/n", "spBv1.0/g/NDEATH/n"
	heldMessages                   = "saltline_sparkplug_held_messages"
)

// double is a metric of a Sparkplug payload, which has only its alias if it has no name.
func double(name string, alias uint64, value float64) []byte {
	var m []byte
	if name != "" {
		m = append(protowire.AppendString([]byte{1<<3 | 2}, name), 4<<3, 10)
	}
	m = protowire.AppendVarint(append(m, 2<<3), alias)
	m = protowire.AppendVarint(append(m, 3<<3), 1790000000000)
	m = protowire.AppendFixed64(append(m, 13<<3|1), math.Float64bits(value))
	return protowire.AppendBytes([]byte{2<<3 | 2}, m)
}

// sparkplug publishes metrics at QoS 1, and waits for the acknowledgement.
func (d *device) sparkplug(topic string, metrics ...[]byte) {
	d.t.Helper()
	d.send(d.publish(qos1, 1, topic, string(slices.Concat(metrics...))))
	d.expect(0x40, 0, 1)
}

func runEdgeNode(t *testing.T, g *running, address, transport string) {
	command := exec.CommandContext(t.Context(), testenv.Program(t, "sparkplug-python"), "testdata/edge_node.py", address, transport)
	proceed, err := command.StdinPipe()
	testenv.Must(t, err)
	testenv.StartCommand(t, command)
	var want []string
	for _, step := range [][]string{
		{"plant/edge load=1", "plant/edge online=true", "plant/edge/pump rpm=2", "plant/edge/pump online=true"},
		{"plant/edge/pump rpm=-3", "plant/edge/pump flow=-4", "plant/edge/pump flow=5", "plant/edge/pump online=true"},
		{"plant/edge online=false", "plant/edge/pump online=false"},
	} {
		want = append(want, step...)
		g.awaitStored(want...)
		_, _ = io.WriteString(proceed, "\n") // After the last step it has gone.
	}
}

func TestPysparkplugThroughTheListener(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"tcp", "websocket"} {
		t.Run(transport, func(t *testing.T) {
			g := start(t, nil)
			runEdgeNode(t, g, g.MQTTAddr(), transport)
		})
	}
}

func TestPysparkplugThroughTheBridge(t *testing.T) {
	eachBridge(t, func(t *testing.T, cfg config.Config, broker string) {
		if cfg.MQTT.Bridge.Sparkplug = true; cfg.MQTT.Bridge.Version == "5" {
			cfg.MQTT.Bridge.Share = "gateways"
		}
		runEdgeNode(t, startBridge(t, cfg), broker, "tcp")
	})
}

func TestDataBeforeItsBirthOutlastsARestart(t *testing.T) {
	g := start(t, nil)
	d, _ := dial(t, g, 4, "n", "")
	d.sparkplug(nodeData, double("", 1, 21.5))
	g.stop()

	first, second := startWith(t, g.cfg), startWith(t, g.cfg)
	first.awaitMetric(heldMessages, 1) // No Sparkplug message has come since the restart.
	d, _ = dial(t, first, 4, "n", "")
	d.sparkplug(nodeData, double("", 1, 22.5))
	first.awaitMetric(heldMessages, 2)
	born, _ := dial(t, second, 4, "n", "")
	born.sparkplug(nodeBirth, double("temp", 1, 23.5))
	first.awaitMetric(heldMessages, 0)
	d.sparkplug(nodeData, double("", 1, 24.5))
	first.expectStored("g/n temp=21.5", "g/n temp=22.5", "g/n temp=23.5", "g/n temp=24.5", "g/n online=true")
}

func TestAliasesFollowTheLatestBirth(t *testing.T) {
	eachVersion(t, func(t *testing.T, version byte) {
		g := start(t, nil)
		d, _ := dial(t, g, version, "n", "")
		var burst [][]byte
		for _, m := range [][2]string{
			{nodeBirth, string(double("a", 1, 1))}, {nodeData, string(double("", 1, 2))},
			{nodeBirth, string(double("b", 1, 3))}, {nodeData, string(double("", 1, 4))},
			// What comes after a death belongs to the birth that has yet to come.
			{nodeDeath, "\x08\x01"}, {nodeData, string(double("", 1, 5))}, {nodeBirth, string(double("c", 1, 6))},
			{"spBv1.0/g/NCMD/n", string(double("setpoint", 1, 7))}, {"spBv1.0/STATE/host", `{"online":true}`},
		} {
			burst = append(burst, d.publish(qos1, uint16(len(burst)+1), m[0], m[1]))
		}
		d.send(burst...)
		const online = "g/n online=true"
		g.awaitStored("g/n a=1", "g/n a=2", "g/n b=3", "g/n b=4", "g/n c=5", "g/n c=6", online, online, online, "g/n online=false")
	})
}

func TestATokenHoldsForSparkplug(t *testing.T) {
	g := start(t, nil)
	d, _ := dial(t, g, 5, "n", g.token(access.Token{Scope: access.Write, Prefix: "g/other"}))
	for _, topic := range []string{nodeBirth, nodeData, nodeDeath} {
		d.send(d.publish(qos1, 1, topic, string(double("", 1, 1))))
		d.expect(0x40, 0, 1, 0x87)
	}
	g.awaitMetric(heldMessages, 0)
	g.expectStored()
}

func TestDataThatCannotBeHeldIsADeadLetter(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.MQTT.SparkplugMemory = 64 << 10 })
	d, _ := dial(t, g, 4, "n", "")
	unknown := bytes.Repeat(double("", 1, 1), 2000)
	d.sparkplug(nodeData, double("named", 2, 2), unknown)
	g.expectStored("g/n named=2", "dead: \x08\x00"+string(unknown))
}

// BenchmarkMQTT sends the same values as JSON and as Sparkplug B, at QoS 1 through the listener into Kafka.
func BenchmarkMQTT(b *testing.B) {
	const inFlight = 1000
	for _, values := range []int{5, 50} {
		var birth []byte
		payloads := map[string][]string{}
		for i := range inFlight {
			var text []string
			var metrics []byte
			for v := range values {
				name, value := fmt.Sprint("sensor_", v), float64((i*7919+v*104729)%100000)/100
				text, metrics = append(text, fmt.Sprintf("%q:%v", name, value)), append(metrics, double("", uint64(v), value)...)
				if i == 0 {
					birth = append(birth, double(name, uint64(v), 0)...)
				}
			}
			payloads["json"] = append(payloads["json"], `{"ts":1790000000000,`+strings.Join(text, ",")+"}")
			payloads["sparkplug"] = append(payloads["sparkplug"], string(metrics))
		}
		for _, format := range [][2]string{{"json", topicA}, {"sparkplug", nodeData}} {
			b.Run(fmt.Sprintf("%s/values=%d", format[0], values), func(b *testing.B) {
				g := startWith(b, settings(testenv.Kafka(b)))
				d, _ := dial(b, g, 4, "n", "")
				d.sparkplug(nodeBirth, birth)
				var burst []byte
				for i, payload := range payloads[format[0]] {
					burst = append(burst, d.publish(qos1, uint16(i+1), format[1], payload)...)
				}
				acks := make([]byte, 4*inFlight)
				testenv.Must(b, d.SetReadDeadline(time.Time{}))
				for b.Loop() {
					d.send(burst)
					if _, err := io.ReadFull(d.in, acks); err != nil || binary.BigEndian.Uint16(acks[len(acks)-2:]) != inFlight {
						b.Fatalf("the last acknowledgement is %x: %v", acks[len(acks)-4:], err)
					}
				}
				b.ReportMetric(float64(b.N*inFlight*values)/b.Elapsed().Seconds(), "values/s")
				if accepted := g.metric(`saltline_gateway_readings_total{input="mqtt",outcome="accepted"}`); accepted != b.N*inFlight+2 {
					b.Fatalf("%d readings were accepted", accepted)
				}
			})
		}
	}
}
