package parse

import (
	"slices"
	"strings"

	"github.com/saltline/saltline/internal/format/table"
)

// The usual names of columns, as table.Fold leaves them. Earlier ones are preferred.
const (
	timeNames = "timestamp datetime time ts timestamputc datetimeutc timeutc utc lastchanged lastupdated measuredat " +
		"observedat recordedat createdat receivedat epoch unixtime unix date day dt " +
		"zeitstempel datumzeit datumuhrzeit zeitpunkt datum zeit uhrzeit horodatage heure fecha hora data ora tijd"
	clockNames  = "time timeofday hour zeit uhrzeit heure hora ora tijd"
	deviceNames = "device deviceid deveui devicename devid entityid sensorid stationid stationsid feedid nodeid loggerid meterid machineid assetid " +
		"serialnumber serial mac macaddress station stationname node logger sensorname sensor gerät appareil dispositivo hostname host id"
	tagNames     = "location site room building zone unit units uom unitofmeasurement sensortype devicetype model channel"
	metricNames  = "field metric metricname variable parameter measurement quantity measure key tag tagname signal sensor sensortype type name channel"
	valueNames   = "value val reading state"
	counterNames = "entryid record recno row rownumber index"
)

// Ranks of a name in a list. Lower is better.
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
