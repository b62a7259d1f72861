package testenv

import (
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// ValueTable returns the name of a table with the columns of the view readings_stored, for tests that
// write rows by hand. Each row that is inserted into it is stored on that server, as a reading of one value.
func ValueTable(t testing.TB, conn driver.Conn, database string) string {
	t.Helper()
	table := database + ".test_values"
	Must(t, conn.Exec(t.Context(), `CREATE TABLE IF NOT EXISTS `+table+` (device String DEFAULT 'device', metric String DEFAULT 'metric',
		ts DateTime64(9, 'UTC'), value Nullable(Float64), text String, tags String, slot UInt16, batch UInt64) ENGINE = Null`))
	Must(t, conn.Exec(t.Context(), `CREATE MATERIALIZED VIEW IF NOT EXISTS `+table+`_stored TO `+database+`.readings_wide_local AS
		SELECT device, ts, tags, metric AS metrics, if(value IS NULL, [], [assumeNotNull(value)]) AS numbers,
			if(value IS NULL OR text != '', [text], []) AS texts, slot, batch FROM `+table))
	return table
}
