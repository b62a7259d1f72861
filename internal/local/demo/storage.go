package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/dustin/go-humanize"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/input/fleet"
	"github.com/saltline/saltline/internal/query/sqltext"
)

const (
	busiestQuery = `SELECT device, tags['site'] AS site, count() AS values
FROM readings GROUP BY device, site ORDER BY values DESC, device LIMIT 3`
	summaryQuery = `SELECT metric, min(value) AS min, round(avg(value), 2) AS avg, max(value) AS max
FROM readings WHERE device = '` + hotDevice + `' AND value IS NOT NULL GROUP BY metric ORDER BY metric`

	countInterval = 100 * time.Millisecond
	// drainPatience is how long the count of rows may stand still short of the total.
	drainPatience = 15 * time.Second
)

func (d demo) showStorage(ctx context.Context, totals fleet.Totals) error {
	conn, err := sqltext.Connect(ctx, d.cfg.ClickHouse)
	if err != nil {
		return err
	}
	defer conn.Close()
	rows, err := awaitRows(ctx, conn, totals.Acknowledged*valuesPerReading)
	if err != nil {
		return err
	}

	d.heading("3. Analysts query one view in ClickHouse, and never see a salt")
	for _, query := range []string{busiestQuery, summaryQuery} {
		var table strings.Builder
		if err := sqltext.Run(ctx, conn, query, sqltext.Table, &table); err != nil {
			return err
		}
		fmt.Fprintf(d.out, "\n%s\n\n%s\n", d.style.cool(indent(query)), indent(table.String()))
	}
	return d.compare(totals, rows)
}

// awaitRows returns the number of stored rows, once it has reached want or has
// stopped growing.
func awaitRows(ctx context.Context, conn driver.Conn, want int64) (int64, error) {
	var rows int64
	for grew := time.Now(); rows < want && time.Since(grew) < drainPatience; time.Sleep(countInterval) {
		earlier := rows
		if err := conn.QueryRow(ctx, "SELECT toInt64(count()) FROM readings").Scan(&rows); err != nil {
			return 0, fmt.Errorf("count the stored rows: %w", err)
		}
		if rows > earlier {
			grew = time.Now()
		}
	}
	return rows, nil
}

func (d demo) compare(totals fleet.Totals, rows int64) error {
	values := totals.Acknowledged * valuesPerReading
	d.heading("4. Each value is stored exactly once")
	fmt.Fprintf(d.out, "  acknowledged by Kafka  %10s values, in %s readings\n", humanize.Comma(values), humanize.Comma(totals.Acknowledged))
	fmt.Fprintf(d.out, "  stored in ClickHouse   %10s rows\n", humanize.Comma(rows))
	if rows != values || rows == 0 {
		return cli.Exit(cli.ExitData, fmt.Errorf("%d values were acknowledged, but %d rows are stored; Kafka gave no answer for %d more readings", values, rows, totals.Unknown))
	}
	fmt.Fprintf(d.out, "  %s\n", d.style.good("✓ they match"))
	return nil
}

func indent(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n  ")
}
