package mapping

// preset is a mapping with what only the built-in ones can say.
type preset struct {
	Config
	// receivers is the field that lists the LoRaWAN gateways that heard an uplink.
	receivers string
}

// presets are mappings for the default settings of well-known senders. A sender with several
// kinds of message has one for each, the main one first. They all share its Ignore and Exclude.
//
// Ignore names only what is known to hold no reading. Anything else becomes a dead letter.
func presets() map[string][]preset {
	return map[string][]preset{
		"tasmota": {
			{Config: Config{
				// A Zigbee bridge may put a level for each of its devices after its own name.
				Topic: []string{"tele/{device...}/SENSOR", "tele/{device...}/STATE", "tele/{device...}/RESULT"},
				Ignore: []string{
					"tele/{name...}/LWT", "tele/+/INFO1", "tele/+/INFO2", "tele/+/INFO3", "cmnd/#", "tasmota/discovery/#",
					"stat/+/RESULT", "stat/+/LOGGING", "stat/+/UPGRADE", "stat/+/STATUS", "stat/+/STATUS0", "stat/+/STATUS1", "stat/+/STATUS2",
					"stat/+/STATUS3", "stat/+/STATUS4", "stat/+/STATUS5", "stat/+/STATUS6", "stat/+/STATUS7", "stat/+/STATUS9",
					"stat/+/STATUS12", "stat/+/STATUS13",
				},
				Time:    []string{"Epoch", "Time"},
				Exclude: []string{"ENERGY.TotalStartTime", "Uptime", "Wifi.Downtime"},
			}},
			{Config: Config{
				Topic: []string{"stat/{device}/STATUS8", "stat/{device}/STATUS10"},
				Time:  []string{"StatusSNS.Epoch", "StatusSNS.Time"}, Values: []string{"StatusSNS"},
			}},
			{Config: Config{
				Topic: []string{"stat/{device}/STATUS11"},
				Time:  []string{"StatusSTS.Epoch", "StatusSTS.Time"}, Values: []string{"StatusSTS"},
			}},
			{Config: Config{Topic: []string{"stat/{device}/{metric}"}}}, // POWER, POWER2: a relay has switched.
		},
		"zigbee2mqtt": {{Config: Config{
			// A friendly name may hold slashes.
			Topic: []string{"zigbee2mqtt/{device...}"},
			Ignore: []string{
				"zigbee2mqtt/bridge/#", "zigbee2mqtt/{name...}/availability", "zigbee2mqtt/{name...}/set/#", "zigbee2mqtt/{name...}/get/#",
				"zigbee2mqtt/{name...}/action", "zigbee2mqtt/{name...}/click", // The JSON message has these too.
				"homeassistant/{name...}/config", "homeassistant/status",
			},
			Time:    []string{"last_seen"},
			Exclude: []string{"device", "update"},
		}}},
		"esphome": {{Config: Config{
			Topic: []string{
				"{device}/sensor/{metric}/state", "{device}/binary_sensor/{metric}/state", "{device}/switch/{metric}/state",
				"{device}/number/{metric}/state", "{device}/select/{metric}/state", "{device}/text/{metric}/state",
				"{device}/light/{metric}/state", "{device}/fan/{metric}/state", "{device}/cover/{metric}/state",
				"{device}/lock/{metric}/state", "{device}/valve/{metric}/state",
			},
			Ignore: []string{
				"+/status", "+/debug", "+/+/+/command", "esphome/discover/#", "esphome/ping/#", "homeassistant/{name...}/config",
			},
		}}},
		"shelly": {
			{Config: Config{
				// NotifyStatus has its values in params, and NotifyEvent a list of events there.
				Topic:   []string{"{device}/events/rpc"},
				Ignore:  []string{"+/rpc", "+/announce", "+/command/#", "shellies/+/announce", "shellies/{name...}/command", "shellies/{name...}/set"},
				Each:    "params.events",
				Time:    []string{"ts", "params.ts"},
				Metric:  "{component?}",
				Values:  []string{"params", "event"},
				Exclude: []string{"*.id", "*.aenergy.by_minute", "*.aenergy.minute_ts"},
			}},
			{Config: Config{Topic: []string{"{device}/status/{metric}", "shellies/{device}/{metric...}"}}},
			{Config: Config{Topic: []string{"{device}/online"}, Metric: "online"}},
		},
		"thingsboard": {
			{Config: Config{
				// Only the sender's token names the device.
				Topic: []string{"v1/devices/me/telemetry", "v2/t"},
				Path:  []string{"/api/v1/{token}/telemetry"},
				Ignore: []string{
					"v1/devices/me/attributes/request/+", "v1/devices/me/rpc/#", "v1/devices/me/claim",
					"v1/gateway/connect", "v1/gateway/disconnect", "v1/gateway/attributes/request", "v1/gateway/rpc", "v1/gateway/claim",
				},
				Format: jsonFormat.name,
			}},
			{Config: Config{Topic: []string{"v1/gateway/telemetry"}, Format: gatewayFormat.name}},
		},
		"ecowitt": {{Config: Config{
			Path: []string{"/data/report", "/data/report/", "/data/report/{token}"}, Format: formFormat.name, Webhook: true,
		}}},
		"ttn": {{receivers: "uplink_message.rx_metadata", Config: Config{
			Topic: []string{"v3/+/devices/+/up"},
			Path:  []string{"/v1/ttn/#"},
			Ignore: []string{
				"v3/+/devices/+/join", "v3/+/devices/+/down/#", "v3/+/devices/+/up/normalized",
				"v3/+/devices/+/service/data", "v3/+/devices/+/location/solved",
			},
			Device:      "{end_device_ids.device_id}",
			Time:        []string{"received_at"},
			Values:      []string{"uplink_message.decoded_payload"},
			SkipWithout: []string{"uplink_message"},
			Webhook:     true,
		}}},
		"chirpstack": {{receivers: "rxInfo", Config: Config{
			Topic: []string{"application/+/device/+/event/up", "application/+/device/+/event/status"},
			Path:  []string{"/v1/chirpstack"},
			Ignore: []string{
				"application/+/device/+/command/#", "application/+/device/+/event/join", "application/+/device/+/event/ack",
				"application/+/device/+/event/txack", "application/+/device/+/event/log", "application/+/device/+/event/location",
			},
			Device:      "{deviceInfo.devEui}",
			Time:        []string{"time"},
			Values:      []string{"object", "margin", "batteryLevel"},
			SkipWithout: []string{"object", "data", "rxInfo", "margin", "batteryLevel"},
			Webhook:     true,
		}}},
	}
}

// builtIn takes the native JSON, every format that can be recognised, and bare values.
// It comes after the user's mappings.
func builtIn() Config {
	return Config{
		Name:  "native",
		Topic: []string{"devices/{device}/readings", "devices/{device}/readings/{metric...}"},
		Path:  []string{"/v1/readings", "/v1/devices/{device}/readings", "/v1/devices/{device}/readings/{metric...}"},
	}
}
