package parse

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/saltline/saltline/internal/format/influx"
	"github.com/saltline/saltline/internal/support/notation"
)

// TimeFormat says how times are written. The zero value takes any spelling that is not ambiguous.
type TimeFormat struct {
	order  notation.Orders
	unit   time.Duration
	serial bool
	layout string
}

// datePattern is a pattern such as DD/MM/YYYY hh:mm, or just dmy. Only its order matters.
var datePattern = regexp.MustCompile(`^([dmy])[dmy]*?\W*([dmy])[dmy]*?\W*([dmy])[dmy]*?(?:$|[\Wt]+h)`)

// ParseTimeFormat reads the value of --time-format.
func ParseTimeFormat(text string) (TimeFormat, error) {
	lower := strings.ToLower(text)
	switch lower {
	case "", "auto", "iso", "iso8601", "rfc3339":
		return TimeFormat{}, nil
	case "excel":
		return TimeFormat{serial: true}, nil
	case "unix":
		return TimeFormat{unit: time.Second}, nil
	}
	if unit, err := influx.ParsePrecision(strings.TrimPrefix(lower, "unix_")); err == nil && unit <= time.Second {
		return TimeFormat{unit: unit}, nil
	}
	if datePattern.MatchString(lower) {
		day, month, year := strings.IndexByte(lower, 'd'), strings.IndexByte(lower, 'm'), strings.IndexByte(lower, 'y')
		switch {
		case day >= 0 && day < month && month < year:
			return TimeFormat{order: notation.DMY}, nil
		case month >= 0 && month < day && day < year:
			return TimeFormat{order: notation.MDY}, nil
		case year >= 0 && year < month && month < day:
			return TimeFormat{order: notation.YMD}, nil
		}
	}
	if layout := strftimeLayout(text); strings.Contains(layout, "06") && !strings.Contains(layout, "%") {
		return TimeFormat{layout: layout}, nil
	}
	return TimeFormat{}, fmt.Errorf("%q is none of dmy, mdy, ymd, s, ms, us, ns, excel, or a pattern with a year such as '%%d.%%m.%%Y %%H:%%M'", text)
}

// strftimeLayout turns a strftime pattern into a Go layout, and leaves a Go layout as it is.
func strftimeLayout(pattern string) string {
	return strings.NewReplacer(
		"%Y%m%d", "20060102", "%d%m", "0201", "%m%d", "0102", "%H%M%S", "150405", "%H%M", "1504",
		"%Y", "2006", "%y", "06", "%m", "1", "%d", "2", "%e", "_2", "%j", "002", "%b", "Jan", "%B", "January", "%a", "Mon", "%A", "Monday",
		"%H", "15", "%I", "3", "%M", "4", "%S.%f", "5", "%S", "5", "%p", "PM", "%z", "Z0700", "%:z", "Z07:00",
		"%F", "2006-01-02", "%T", "15:04:05",
	).Replace(pattern)
}

// recognises reports whether cell looks like a time in this format.
func (f TimeFormat) recognises(cell string) bool {
	switch {
	case f.layout != "":
		_, err := time.Parse(f.layout, cell)
		return err == nil || isDate(cell)
	case f.serial || f.unit != 0:
		return isNumber(cell)
	}
	return isDate(cell) || isEpoch(cell)
}

// numberOf reads a time that is a number, whose one mark can only be the decimal mark.
func numberOf(cell string) (float64, bool) {
	number, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	return number, err == nil
}

func orderName(order notation.Orders) string {
	var names []string
	for i, name := range [...]string{"dmy", "mdy", "ymd"} {
		if order&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}
