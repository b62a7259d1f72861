package config

import (
	"errors"
	"math"
	"net"
	"strings"
)

// MQTT is the two ways in for MQTT: a listener for devices, and a bridge to a broker.
type MQTT struct {
	Listen          string    `key:"listen" default:"127.0.0.1:1883" doc:"Address of the MQTT listener, for TCP and WebSocket, or off. Off loopback, devices need a token (see access.mode)."`
	TLS             ServerTLS `key:"tls" doc:"Listen with TLS."`
	MaxPacket       Size      `key:"max_packet" default:"4MiB" doc:"Largest MQTT packet, for the listener and the bridge."`
	PacketMemory    Size      `key:"packet_memory" default:"64MiB" doc:"Memory for what all the listener's connections are reading, beyond 2 KiB for each."`
	MaxConnections  int       `key:"max_connections" default:"20000" doc:"Most MQTT connections open at one time."`
	SparkplugMemory Size      `key:"sparkplug_memory" default:"128MiB" doc:"Memory for Sparkplug: half for the births, and half for data that waits for one."`
	Bridge          Bridge    `key:"bridge" doc:"A subscription to your own broker."`
}

// Listening reports whether the listener is on.
func (m MQTT) Listening() bool { return m.Listen != "" && m.Listen != "off" }

// Validate implements the check that follows loading.
func (m MQTT) Validate() error {
	switch {
	case m.MaxPacket < 1<<10 || m.MaxPacket > 256<<20:
		return errors.New("max_packet: must be from 1KiB to 256MiB")
	case m.PacketMemory < m.MaxPacket:
		return errors.New("packet_memory: must be at least mqtt.max_packet")
	case m.SparkplugMemory < 64<<10:
		return errors.New("sparkplug_memory: must be at least 64KiB")
	case m.MaxConnections < 1:
		return errors.New("max_connections: must be above 0")
	}
	return nil
}

// Bridge subscribes to a broker that the devices already publish to.
type Bridge struct {
	Broker    string   `key:"broker" doc:"The broker, as host:port. Empty turns the bridge off."`
	Version   string   `key:"version" default:"3.1.1" doc:"MQTT version to speak: 3.1.1 or 5."`
	User      string   `key:"user" doc:"User name."`
	Password  Secret   `key:"password" doc:"Password."`
	TLS       TLS      `key:"tls" doc:"Encryption of the connection to the broker."`
	Topics    []string `key:"topics" doc:"Filters to subscribe to. By default those of the mappings."`
	Sparkplug bool     `key:"sparkplug" doc:"Also subscribe to spBv1.0/#, the topics of Sparkplug B."`
	QoS       int      `key:"qos" default:"1" doc:"QoS of the subscriptions: 0, 1 or 2."`
	Share     string   `key:"share" doc:"Name of a shared subscription, over which the broker spreads the messages among several gateways."`
	ClientID  string   `key:"client_id" doc:"Names the session in which the broker queues messages, so keep it the same across restarts. By default saltline. With share, leave it out: the gateways then deal out six sessions among themselves."`
	InFlight  int      `key:"in_flight" default:"1000" doc:"Messages that a broker may send ahead of their acknowledgements, with version 5."`
}

// Validate implements the check that follows loading.
func (b Bridge) Validate() error {
	_, _, err := net.SplitHostPort(b.Broker)
	switch {
	case b.Broker != "" && (err != nil || strings.ContainsAny(b.Broker, "/@")):
		return errors.New("broker: write it as host:port, with no scheme; for mqtts, set mqtt.bridge.tls.enabled")
	case b.Version != "3.1.1" && b.Version != "5":
		return errors.New("version: must be 3.1.1 or 5")
	case b.QoS < 0 || b.QoS > 2:
		return errors.New("qos: must be 0, 1 or 2")
	case strings.ContainsAny(b.Share, "/+#"):
		return errors.New("share: must not hold /, + or #")
	case b.Sparkplug && b.Share != "" && b.ClientID != "":
		return errors.New("client_id: leave it out with share and sparkplug, so that one session gets each node's messages in order")
	case b.InFlight < 1 || b.InFlight > math.MaxUint16:
		return errors.New("in_flight: must be from 1 to 65535")
	}
	return nil
}
