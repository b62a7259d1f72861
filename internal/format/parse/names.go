package parse

import (
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/reading"
)

// Files try the names that every format takes, and then guesses that a sample of the rows must bear out.
// A spelled-out name for the time comes first, as loggers write "TS" in their row of units.
var (
	timeNames = "timestamp datetime time " + foldAll(reading.TimeKeys()) + "timestamputc datetimeutc timeutc utc lastchanged lastupdated measuredat " +
		"observedat recordedat createdat receivedat epoch unixtime unix date day dt " +
		"zeitstempel datumzeit datumuhrzeit zeitpunkt datum zeit uhrzeit horodatage heure fecha hora data ora tijd"
	deviceNames = foldAll(reading.DeviceKeys()) + "deveui devicename devid entityid sensorid stationid stationsid feedid nodeid loggerid meterid " +
		"machineid assetid serialnumber serial mac macaddress station stationname node logger sensorname sensor gerät appareil dispositivo hostname host meter id"
)

// The usual names of other columns, as table.Fold leaves them. Earlier ones are preferred.
const (
	clockNames   = "time timeofday hour zeit uhrzeit heure hora ora tijd"
	tagNames     = "location site room building zone unit units uom unitofmeasurement sensortype devicetype model channel"
	metricNames  = "field metric metricname valuetype series variable parameter measurement quantity measure key tag tagname signal sensor sensortype type name channel"
	seriesNames  = "series phase probe port line circuit register tariff depth height"
	valueNames   = "value val reading state"
	counterNames = "entryid record recno row rownumber index indexlevel0"
	zoneNames    = "utcoffset timeoffset gmtoffset tzoffset timezoneoffset timezone tz"
)

func foldAll(names []string) (list string) {
	for _, name := range names {
		list += table.Fold(name) + " "
	}
	return list
}

// Ranks of a name in a list. Lower is better, and no list has as many as nestedRank names.
const (
	nestedRank = 100  // only the last part of a dotted name matches
	deepest    = 4    // the most dots that make a difference
	looseRank  = 500  // the name merely mentions time
	noRank     = 1000 // no match
)

// rank returns the position of a column's name among names, leaving out any unit or zone after it.
func rank(names, column string) int {
	if end := strings.IndexAny(column, "([,"); end > 0 {
		column = column[:end]
	}
	list := strings.Fields(names)
	if i := slices.Index(list, table.Fold(column)); i >= 0 {
		return i
	}
	// What lies less deep is more likely to be about the whole record.
	if i := slices.Index(list, table.Fold(column[strings.LastIndexByte(column, '.')+1:])); i >= 0 {
		return nestedRank*min(strings.Count(column, "."), deepest) + i
	}
	return noRank
}

func isOneOf(names, column string) bool { return rank(names, column) < nestedRank }

func timeRank(column string) int {
	if r := rank(timeNames, column); r < noRank {
		return r
	}
	folded := table.Fold(column)
	for _, word := range [...]string{"time", "date", "epoch", "zeit", "datum"} {
		if strings.Contains(folded, word) && !strings.Contains(folded, "timezone") {
			return looseRank
		}
	}
	return noRank
}
