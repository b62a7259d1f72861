// Package schema creates and upgrades saltline's tables and views in ClickHouse.
package schema

import (
	"embed"
	"errors"
	"strconv"
	"time"
)

//go:embed migrations views
var sources embed.FS

// The tables that each shard has its own rows in. They may also hold copies of
// slots that are moving, which only the views leave out.
const (
	ReadingsTable    = "readings_wide_local"
	DeadLettersTable = "dead_letters_local"
	// ArchiveTable holds the hourly figures of readings that have expired.
	ArchiveTable = "hourly_archive_local"
	// ValuesTable is where schema version 1 stored a row for each value. It takes no more, and [Convert] empties it.
	ValuesTable = "readings_local"
	// ReplacedTable lists the replaced values that [MarkReplaced] has yet to mark in their rows.
	ReplacedTable = "replaced_values"
)

// Two of the tables that every shard has a copy of.
const (
	RoamingTable   = "roaming_devices"
	DeletionsTable = "deletions"
)

// Valid UTF-8 holds neither of these bytes of the column metrics.
const (
	// MetricSeparator joins the names.
	MetricSeparator = 0xFF
	// ReplacedMark begins the name of a value that the views leave out.
	ReplacedMark = 0xFE
)

const identityView = "shard_identity"

// ErrNewer means that a later release has migrated the database.
var ErrNewer = errors.New("upgrade this program")

// Partitioning is the span of time that one table partition covers.
type Partitioning string

// The ways to partition, fixed when the tables are created.
const (
	ByDay   Partitioning = "day"
	ByMonth Partitioning = "month"
)

func (p Partitioning) key() string {
	if p == ByMonth {
		return "toYYYYMM(ts)"
	}
	return "toDate(ts)"
}

// Partition numbers the table partition that holds a time, given in Unix nanoseconds.
func (p Partitioning) Partition(nanos int64) int32 {
	if p == ByMonth {
		year, month, _ := time.Unix(0, nanos).UTC().Date()
		return int32(year*100 + int(month))
	}
	return int32(nanos / int64(24*time.Hour))
}

// PartitionSQL is [Partitioning.Partition] as an expression on a row.
func (p Partitioning) PartitionSQL() string { return "toInt32(" + p.key() + ")" }

// DeadlineComment is the log_comment with which the tables refuse an insert
// that arrives after the given time on the server's clock.
func DeadlineComment(deadline time.Time) string {
	return "saltline deadline " + strconv.FormatInt(deadline.Unix(), 10)
}
