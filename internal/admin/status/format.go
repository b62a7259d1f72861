package status

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Span writes a length of time, as in 1m40s or 7.0 days.
func Span(seconds float64) string {
	if days := seconds / (24 * time.Hour.Seconds()); days >= 2 {
		return fmt.Sprintf("%.1f days", days)
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Second).String()
}

// Ranges writes sorted partitions as 0-3,7, and only the first few of many.
func Ranges(partitions []int32) string {
	const most = 8
	var runs []string
	for rest := partitions; len(rest) > 0; {
		if len(runs) == most {
			return fmt.Sprintf("%s and %d more", strings.Join(runs, ","), len(rest))
		}
		length := 1
		for length < len(rest) && rest[length] == rest[0]+int32(length) {
			length++
		}
		run := strconv.Itoa(int(rest[0]))
		if length > 1 {
			run += "-" + strconv.Itoa(int(rest[length-1]))
		}
		runs, rest = append(runs, run), rest[length:]
	}
	return strings.Join(runs, ",")
}
