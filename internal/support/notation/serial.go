package notation

import (
	"math"
	"time"
)

// Serial reads a spreadsheet's serial date: days since 30 December 1899 on the clocks of zone.
// It rounds to the second, as spreadsheets show it, since the saved digits rarely reach further.
func Serial(days float64, zone *time.Location) (time.Time, bool) {
	const (
		lastDay       = 2958465 // 31 December 9999
		secondsPerDay = 24 * 60 * 60
	)
	if !(days >= 1 && days <= lastDay) {
		return time.Time{}, false
	}
	whole, part := math.Modf(days)
	return time.Date(1899, time.December, 30+int(whole), 0, 0, int(math.Round(part*secondsPerDay)), 0, zone), true
}
