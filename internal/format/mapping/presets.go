package mapping

// presets are mappings for the default settings of well-known senders.
func presets() map[string]Config {
	return map[string]Config{
		"tasmota": {
			Topic:   []string{"tele/{device}/SENSOR"},
			Ignore:  []string{"tele/#", "stat/#", "cmnd/#", "tasmota/discovery/#"},
			Time:    []string{"Epoch", "Time"},
			Exclude: []string{"ENERGY.TotalStartTime"},
		},
		"zigbee2mqtt": {
			// A friendly name may hold slashes.
			Topic: []string{"zigbee2mqtt/{device...}"},
			Ignore: []string{
				"zigbee2mqtt/bridge/#", "zigbee2mqtt/{name...}/availability",
				"zigbee2mqtt/{name...}/set/#", "zigbee2mqtt/{name...}/get/#", "homeassistant/#",
			},
			Time:    []string{"last_seen"},
			Exclude: []string{"device", "update"},
		},
		"esphome": {
			Topic: []string{
				"{device}/sensor/{metric}/state", "{device}/binary_sensor/{metric}/state", "{device}/switch/{metric}/state",
			},
			Ignore: []string{"+/status", "+/debug", "+/+/+/state", "+/+/+/command", "esphome/#", "homeassistant/#"},
		},
		"ttn": {
			Topic:       []string{"v3/+/devices/+/up"},
			Path:        []string{"/v1/ttn/#"},
			Ignore:      []string{"v3/+/devices/#"},
			Device:      "{end_device_ids.device_id}",
			Time:        []string{"received_at"},
			Values:      []string{"uplink_message.decoded_payload"},
			SkipWithout: []string{"uplink_message.decoded_payload", "uplink_message.frm_payload"},
		},
		"chirpstack": {
			Topic:       []string{"application/+/device/+/event/up"},
			Path:        []string{"/v1/chirpstack"},
			Ignore:      []string{"application/+/device/#"},
			Device:      "{deviceInfo.devEui}",
			Time:        []string{"time"},
			Values:      []string{"object"},
			SkipWithout: []string{"object", "data"},
		},
	}
}

// builtIn takes the native JSON and bare values. It comes after the user's mappings.
func builtIn() Config {
	return Config{
		Name:  "native",
		Topic: []string{"devices/{device}/readings", "devices/{device}/readings/{metric...}"},
		Path:  []string{"/v1/readings", "/v1/devices/{device}/readings", "/v1/devices/{device}/readings/{metric...}"},
	}
}
