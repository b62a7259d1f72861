package notation

import (
	"math"
	"time"
)

// AppendSerial appends a spreadsheet's serial date, in days since 30 December 1899, as RFC 3339
// with no offset. It rounds to the second, as spreadsheets show it: the digits of a saved
// serial rarely reach further.
func AppendSerial(dst []byte, days float64) ([]byte, bool) {
	const (
		lastDay       = 2958465 // 31 December 9999
		unixEpochDay  = 25569
		secondsPerDay = 24 * 60 * 60
	)
	if !(days >= 1 && days <= lastDay) {
		return dst, false
	}
	seconds := int64(math.Round((days - unixEpochDay) * secondsPerDay))
	return time.Unix(seconds, 0).UTC().AppendFormat(dst, "2006-01-02T15:04:05"), true
}
