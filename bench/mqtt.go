package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/reading"
)

const mqttInFlight = 1000

func mqttCase(r *rig) error {
	w := standard(r.readings / 4)
	var count int
	packets := w.render(1, func(dst []byte, next *reading.Reading) []byte {
		count++
		topic := "devices/" + next.Device + "/readings"
		body := append(binary.BigEndian.AppendUint16(nil, uint16(len(topic))), topic...)
		body = next.AppendJSON(binary.BigEndian.AppendUint16(body, uint16(count%0xffff+1)))
		const publishAtQoS1 = 0x32
		return append(binary.AppendUvarint(append(dst, publishAtQoS1), uint64(len(body))), body...)
	})
	// With no subscriber and no persistence, Mosquitto only has to acknowledge.
	mosquitto := r.rival("Mosquitto", w, func(address string) (*exec.Cmd, error) {
		host, port, _ := strings.Cut(address, ":")
		file := filepath.Join(r.dir, "mosquitto.conf")
		settings := fmt.Sprintf("listener %s %s\nallow_anonymous true\nmax_inflight_messages %d\n", port, host, mqttInFlight)
		return exec.CommandContext(r.ctx, "mosquitto", "-c", file), os.WriteFile(file, []byte(settings), 0o600)
	}, func(address string) error { return publishAll(address, packets) })
	publish := func(cfg config.Config) error { return publishAll(cfg.MQTT.Listen, packets) }
	results, err := compare(r.runs, mosquitto, r.serving("gateway", w, publish), r.onUp(w, publish))
	if err == nil {
		target{1, 2, "x"}.report("MQTT against Mosquitto", results[1].rate()/results[0].rate())
		target{2, 3, "x"}.report("the same on 'saltline up'", results[2].rate()/results[0].rate())
	}
	return err
}

// publishAll sends ready-made MQTT 3.1.1 packets on one connection. A client
// library would be slower than either server, and be what is measured.
func publishAll(address string, packets [][]byte) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	const (
		connect, accepted = "\x10\x11\x00\x04MQTT\x04\x02\x00\x3c\x00\x05bench", "\x20\x02\x00\x00"
		puback, ackBytes  = 0x40, 4
	)
	answers := make([]byte, ackBytes*mqttInFlight)
	if _, err := io.WriteString(conn, connect); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, answers[:len(accepted)]); err != nil || string(answers[:len(accepted)]) != accepted {
		return fmt.Errorf("the connection was not accepted: %w", err)
	}
	var out []byte
	for sent, received := 0, 0; received < ackBytes*len(packets); {
		for out = out[:0]; sent < min(len(packets), received/ackBytes+mqttInFlight); sent++ {
			out = append(out, packets[sent]...)
		}
		if _, err := conn.Write(out); err != nil {
			return err
		}
		n, err := conn.Read(answers)
		if err != nil {
			return err
		}
		for i, b := range answers[:n] {
			if (received+i)%ackBytes == 0 && b != puback {
				return fmt.Errorf("got packet type %#x, not an acknowledgement", b)
			}
		}
		received += n
	}
	return nil
}
