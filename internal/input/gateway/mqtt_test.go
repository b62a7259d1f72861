package gateway

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/format/mapping"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

const topicA = "devices/a/readings"

// device speaks MQTT byte by byte, for what no client library lets one do.
type device struct {
	net.Conn
	t       testing.TB
	version byte
	in      *bufio.Reader
}

func eachVersion(t *testing.T, test func(t *testing.T, version byte)) {
	t.Parallel()
	t.Run("3.1.1", func(t *testing.T) { test(t, 4) })
	t.Run("5", func(t *testing.T) { test(t, 5) })
}

func text(s string) []byte { return append(binary.BigEndian.AppendUint16(nil, uint16(len(s))), s...) }

func packet(first byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...)
}

// dial connects with a persistent session, and returns the body of the CONNACK.
func dial(t testing.TB, g *running, version byte, id, password string) (*device, []byte) {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", g.MQTTAddr())
	testenv.Must(t, err)
	return connectOver(t, conn, version, id, password)
}

func connectOver(t testing.TB, conn net.Conn, version byte, id, password string) (*device, []byte) {
	t.Helper()
	t.Cleanup(func() { _ = conn.Close() })
	d := &device{conn, t, version, bufio.NewReader(conn)}
	const userAndPassword, sessionExpiry = 0xc0, 0x11
	d.send(packet(0x10, text("MQTT"), []byte{version, userAndPassword, 0, 0}, d.properties(sessionExpiry, 0, 0, 1, 0), text(id), text("user"), text(password)))
	_, body := d.read()
	return d, body
}

func (d *device) properties(content ...byte) []byte {
	if d.version < 5 {
		return nil
	}
	return append([]byte{byte(len(content))}, content...)
}

func (d *device) publish(flags byte, id uint16, topic, payload string) []byte {
	return packet(0x30|flags, text(topic), binary.BigEndian.AppendUint16(nil, id), d.properties(), []byte(payload))
}

const qos1, qos2, dup = 0x02, 0x04, 0x08

func (d *device) send(packets ...[]byte) {
	d.t.Helper()
	_, err := d.Write(slices.Concat(packets...))
	testenv.Must(d.t, err)
}

// read returns the next packet, or 0 once the connection is closed.
func (d *device) read() (first byte, body []byte) {
	testenv.Must(d.t, d.SetReadDeadline(time.Now().Add(time.Minute)))
	first, err := d.in.ReadByte()
	if err != nil {
		return 0, nil
	}
	length, err := binary.ReadUvarint(d.in)
	testenv.Must(d.t, err)
	body = make([]byte, length)
	_, err = io.ReadFull(d.in, body)
	testenv.Must(d.t, err)
	return first, body
}

func (d *device) expect(first byte, body ...byte) {
	d.t.Helper()
	if gotFirst, got := d.read(); gotFirst != first || !bytes.Equal(got, body) {
		d.t.Fatalf("got packet %#x %q, want %#x %q", gotFirst, got, first, body)
	}
}

// expectClosed expects the end of the connection, which MQTT 5 explains first.
func (d *device) expectClosed(reason string) {
	d.t.Helper()
	if d.version == 5 {
		if first, body := d.read(); first != 0xe0 || !bytes.Contains(body, []byte(reason)) {
			d.t.Fatalf("got packet %#x %q, want a DISCONNECT with %q", first, body, reason)
		}
	}
	d.expect(0)
}

func TestManyInFlightAreAcknowledgedInOrder(t *testing.T) {
	eachVersion(t, func(t *testing.T, version byte) {
		g := start(t, nil)
		d, _ := dial(t, g, version, "a", "")
		var packets [][]byte
		for id := range uint16(3000) {
			// DUP on a message seen for the first time must not lose it.
			packets = append(packets, d.publish(qos1|dup, id+1, topicA, fmt.Sprintf(`{"v":%d}`, id)))
		}
		d.send(packets...)
		for id := range uint16(3000) {
			d.expect(0x40, byte((id+1)>>8), byte(id+1))
		}
		records := g.records()
		for i, record := range records {
			if len(records) != 3000 || !bytes.Contains(record.Value, fmt.Appendf(nil, `{"v":%d}`, i)) {
				t.Fatalf("record %d of %d is %s", i, len(records), record.Value)
			}
		}
	})
}

func TestQoS2IsStoredOnceAcrossAReconnect(t *testing.T) {
	eachVersion(t, func(t *testing.T, version byte) {
		g := start(t, nil)
		old, _ := dial(t, g, version, "a", "")
		old.send(old.publish(qos2|dup, 7, topicA, `{"v":1}`))
		old.expect(0x50, 0, 7)

		d, connack := dial(t, g, version, "a", "")
		if connack[0] != 1 {
			t.Error("the session is not present")
		}
		old.expectClosed("takeover")
		d.send(d.publish(qos2|dup, 7, topicA, `{"v":1}`), packet(0x62, []byte{0, 7}), d.publish(qos2, 7, topicA, `{"v":2}`))
		d.expect(0x50, 0, 7)
		d.expect(0x70, 0, 7)
		d.expect(0x50, 0, 7)
		g.expectStored("a v=1", "a v=2")
	})
}

func TestNoSuccessWhileKafkaIsSilent(t *testing.T) {
	eachVersion(t, func(t *testing.T, version byte) {
		g, release := silentKafka(t, func(cfg *config.Config) { cfg.Publisher.Timeout = 200 * time.Millisecond })
		defer release()
		for _, qos := range []byte{qos1, qos2} {
			d, _ := dial(t, g, version, "a", "")
			d.send(d.publish(qos, 1, topicA, `{"v":1}`))
			d.expectClosed("unknown")
		}
	})
}

func TestMessagesAreHeldWhileKafkaIsDown(t *testing.T) {
	eachVersion(t, func(t *testing.T, version byte) {
		t.Parallel()
		g := startWith(t, settings(absentKafka(t)))
		old, _ := dial(t, g, version, "a", "")
		old.send(old.publish(qos1, 1, topicA, `{"v":1}`), old.publish(qos2, 2, topicA, `{"v":2}`))
		g.expect(g.post(readings, one), 503)

		// The device gives up and tries again. It was told nothing, and its repeats count as new.
		d, _ := dial(t, g, version, "a", "")
		old.expectClosed("takeover")
		d.send(d.publish(qos1|dup, 1, topicA, `{"v":1}`), d.publish(qos2|dup, 2, topicA, `{"v":2}`))
		startKafka(t, g.cfg.Kafka)
		d.expect(0x40, 0, 1)
		d.expect(0x50, 0, 2)
		g.expectStored("a v=1", "a v=2")
	})
}

func TestUnreadablePayloadsBecomeDeadLetters(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Mappings = []mapping.Config{{Preset: "esphome"}} })
	d, _ := dial(t, g, 4, "a", "")
	for _, m := range [][2]string{
		{topicA, "\x00\xffnot JSON"}, {topicA, `[{"v":1},{"ts":0,"v":2}]`}, {"other/topic", "lost"},
		{"porch/status", "online"}, {topicA, ""}, {"porch/sensor/lux/state", "nan"}, {"porch/sensor/lux/state", "3"},
	} {
		d.send(d.publish(qos1, 1, m[0], m[1]))
		d.expect(0x40, 0, 1)
	}
	g.expectStored("dead: \x00\xffnot JSON", "a v=1", "dead: {\"ts\":0,\"v\":2}", "dead: lost", "porch lux=3")
}

func TestADeviceIsKeptToItself(t *testing.T) {
	eachVersion(t, func(t *testing.T, version byte) {
		g := start(t, func(cfg *config.Config) {
			cfg.Access.Mode, cfg.Mappings = config.AccessToken, []mapping.Config{{Topic: []string{"fleet"}}}
		})
		if _, connack := dial(t, g, version, "a", "guess"); connack[1] != map[byte]byte{4: 5, 5: 0x87}[version] {
			t.Errorf("with no token: %q", connack)
		}
		secret := g.token(access.Token{Scope: access.Write, Device: "a"})
		d, _ := dial(t, g, version, "a", secret)
		d.send(packet(0x82, []byte{0, 1}, d.properties(), text("#"), []byte{1}))
		d.expect(0x90, slices.Concat([]byte{0, 1}, d.properties(), []byte{1})...)

		// Another device uses the same client id, which must not end d's connection.
		other := g.token(access.Token{Scope: access.Write, Device: "b"})
		for topic, payload := range map[string]string{topicA: "junk", "fleet": `[{"v":1},{"device":"a","v":1}]`} {
			b, _ := dial(t, g, version, "a", other)
			if b.send(b.publish(qos1, 1, topic, payload)); version == 5 {
				b.expect(0x40, 0, 1, 0x87)
			} else {
				b.expect(0)
			}
		}
		b, _ := dial(t, g, version, "b", other)
		b.send(b.publish(qos1, 1, "fleet", `{"private":1}`))
		b.expect(0x40, 0, 1)

		// Nothing of that reaches d's subscription.
		d.send(d.publish(qos1, 2, "fleet", `{"v":2}`), packet(0xc0))
		d.expect(0x40, 0, 2)
		d.expect(0xd0)
		testenv.Must(t, g.tokens.Revoke(t.Context(), access.IDOf(secret)))
		d.expectClosed("revoked")
		g.expectStored("a v=2", "b private=1")
	})
}

func TestMQTTLimitsNameTheirSetting(t *testing.T) {
	g := start(t, func(cfg *config.Config) {
		cfg.MQTT.MaxPacket, cfg.MQTT.PacketMemory, cfg.MQTT.MaxConnections = 100_000, 100_000, 2
	})
	large := `{"v":1}` + strings.Repeat(" ", 90_000)
	a, _ := dial(t, g, 5, "a", "")
	b, _ := dial(t, g, 5, "b", "")
	if _, connack := dial(t, g, 5, "c", ""); !bytes.Contains(connack, []byte("mqtt.max_connections")) {
		t.Errorf("a third connection got %q", connack)
	}
	whole := a.publish(qos1, 1, topicA, large)
	a.send(whole[:80_000])
	g.awaitMetric("saltline_mqtt_packet_bytes", 100_000-2048)
	b.send(whole)
	b.expectClosed("mqtt.packet_memory")
	a.send(whole[80_000:], a.publish(qos1, 2, topicA, large+large)[:100])
	a.expect(0x40, 0, 1)
	a.expectClosed("mqtt.max_packet")
	g.awaitMetric("saltline_mqtt_packet_bytes", 0)
}

func TestStopTellsDevicesWhy(t *testing.T) {
	g := start(t, nil)
	d, _ := dial(t, g, 5, "a", "")
	g.stop()
	d.expectClosed("shutting down")
}

// mosquittoPub publishes each line of input.
func mosquittoPub(t *testing.T, address, input string, args ...string) {
	t.Helper()
	host, port, _ := net.SplitHostPort(address)
	if strings.Contains(input, "\n") {
		args = append(args, "-l")
	} else {
		args = append(args, "-s")
	}
	command := exec.CommandContext(t.Context(), testenv.Program(t, "mosquitto_pub"), append(args, "-h", host, "-p", port)...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil || len(output) > 0 {
		t.Fatalf("mosquitto_pub %v: %v: %s", args, err, output)
	}
}

func TestMosquittoPubOverTLS(t *testing.T) {
	testenv.Program(t, "mosquitto_pub")
	files, trust := certificate(t)
	g := start(t, func(cfg *config.Config) { cfg.Access.Mode, cfg.MQTT.TLS = config.AccessToken, files })
	secret := g.token(access.Token{Scope: access.Write, Prefix: "mqtt"})
	var want []string
	for _, version := range []string{"mqttv31", "mqttv311", "mqttv5"} {
		for _, qos := range []string{"0", "1", "2"} {
			mosquittoPub(t, g.MQTTAddr(), `{"qos":`+qos+`}`, "-V", version, "-q", qos, "-t", "devices/"+version+"/readings",
				"--cafile", trust.CAFile, "-u", "any", "-P", secret, "--will-topic", topicA, "--will-payload", `{"will":1}`)
			want = append(want, version+" qos="+qos)
		}
	}
	g.awaitMetric(`saltline_gateway_readings_total{input="mqtt",outcome="accepted"}`, len(want))
	g.expectStored(want...)
}

func TestADeadLetterKeepsItsSendersLimits(t *testing.T) {
	g := start(t, nil)
	for _, token := range []access.Token{{Scope: access.Write, Device: "a"}, {Scope: access.Write, Prefix: `b" `}, {Scope: access.Write}} {
		d, _ := dial(t, g, 5, "a", g.token(token))
		d.send(d.publish(qos1, 1, "not/mapped", `{"device":"c","v":1}`))
		d.expect(0x40, 0, 1)
	}
	var sources []string
	for _, record := range g.records() {
		sources = append(sources, string(record.Headers[1].Value))
	}
	slices.Sort(sources)
	if want := []string{`device="a" mqtt:not/mapped`, "mqtt:not/mapped", `prefix="b\" " mqtt:not/mapped`}; !slices.Equal(sources, want) {
		t.Errorf("got %q, want %q", sources, want)
	}
}

func TestMessagesWithoutATimeKeepTheirOrder(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Kafka.Partitions = 1 })
	d, _ := dial(t, g, 4, "a", "")
	d.send(d.publish(qos1, 1, topicA+"/relay", "ON"), d.publish(qos1, 2, topicA+"/relay", "OFF"))
	d.expect(0x40, 0, 1)
	d.expect(0x40, 0, 2)
	var on, off reading.Reading
	records := g.records()
	testenv.Must(t, new(reading.Decoder).Decode(records[0].Value, &on))
	testenv.Must(t, new(reading.Decoder).Decode(records[1].Value, &off))
	if !off.Time.After(on.Time) {
		t.Errorf("%s is not later than %s", records[1].Value, records[0].Value)
	}
}

func TestACStringsTerminatorIsNoPartOfThePayload(t *testing.T) {
	g := start(t, nil)
	d, _ := dial(t, g, 4, "a", "")
	d.send(d.publish(qos1, 1, topicA, "{\"v\":1}\x00"), d.publish(qos1, 2, topicA+"/temp", "21.5\x00\x00"))
	d.expect(0x40, 0, 1)
	d.expect(0x40, 0, 2)
	g.expectStored("a v=1", "a temp=21.5")
}

func TestQoS1RedeliveryIsStoredOnce(t *testing.T) {
	eachVersion(t, func(t *testing.T, version byte) {
		g := start(t, nil)
		input, want := numbered("v", 500)
		for _, flags := range []byte{qos1, qos1 | dup, qos1 | dup} {
			d, _ := dial(t, g, version, "a", "")
			for i, payload := range strings.Fields(input) {
				d.send(d.publish(flags, uint16(i+1), topicA, payload))
			}
			for i := range want {
				d.expect(0x40, byte((i+1)>>8), byte(i+1))
			}
			_ = d.Close()
		}
		// These are new: with no DUP flag, with another payload, and in another session.
		d, _ := dial(t, g, version, "a", "")
		d.send(d.publish(qos1, 1, topicA, `{"v":0}`), d.publish(qos1|dup, 2, topicA, `{"v":-1}`))
		other, _ := dial(t, g, version, "other", "")
		other.send(other.publish(qos1|dup, 3, topicA, `{"v":2}`))
		g.awaitStored(append(want, "a v=0", "a v=-1", "a v=2")...)
	})
}
