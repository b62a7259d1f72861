package mapping

import "github.com/saltline/saltline/reading"

// DeviceOfError returns the device of the message for which an error was just yielded, if
// the route or the message's JSON still tells. It is valid until the next is yielded.
func (rd *Reader) DeviceOfError() string {
	message := rd.body.current()
	if rd.envelope != nil {
		message = rd.elements.current() // Checking the envelope for each of its elements would be quadratic.
	}
	if rd.parser != nil || !isObject(message) || !isJSON(message) {
		message = nil
	}
	if template := rd.route.shape.device; template != nil {
		device, _ := rd.expand(template, message)
		return device
	}
	for _, key := range reading.DeviceKeys() {
		if device := rd.label(message, key); device != "" {
			return device
		}
	}
	return rd.route.Device
}
