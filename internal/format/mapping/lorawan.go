package mapping

import (
	"math"
	"strconv"

	"github.com/saltline/saltline/internal/support/borrow"
	"github.com/saltline/saltline/reading"
)

// appendSignal adds the RSSI and SNR at the gateway that heard an uplink loudest. The
// names have a prefix because a device's own payload may have an rssi too.
func (rd *Reader) appendSignal(receivers []byte) {
	var best []byte
	loudest := math.Inf(-1)
	for list := (splitter{body: receivers}); list.next(); {
		receiver := list.cut()
		if rssi, err := strconv.ParseFloat(borrow.String(rd.find(receiver, "rssi")), 64); err == nil && rssi > loudest {
			best, loudest = receiver, rssi
		}
	}
	for _, signal := range [...]struct{ field, metric string }{{"rssi", "radio.rssi"}, {"snr", "radio.snr"}} {
		if value, ok := reading.ParseNumber(signal.metric, borrow.String(rd.find(best, signal.field))); ok {
			rd.reading.Values = append(rd.reading.Values, value)
		}
	}
}
