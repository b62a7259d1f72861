package status

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/saltline/saltline/internal/app/cli"
)

// Print writes the report for a terminal.
func (r *Report) Print(w io.Writer) error {
	if len(r.Problems) == 0 {
		fmt.Fprintln(w, "All is well.")
	}
	for _, problem := range r.Problems {
		fmt.Fprintf(w, "%s: %s\n", problem.Severity, cli.Safe(problem.Text))
	}
	var tables []*cli.Table
	line := func(name, format string, arguments ...any) {
		fmt.Fprintf(w, "%-13s %s\n", name, fmt.Sprintf(format, arguments...))
	}
	fmt.Fprintln(w)
	if f := r.Flow; f != nil {
		line("topic", "%s, %d partitions", r.Topic, len(f.Partitions))
		line("group", "%s, %s", cli.Safe(r.Group), cli.Safe(strings.ToLower(f.State)))
		line("records/s", "%s arriving, %s stored", rate(f.ArrivalRate), rate(f.StoreRate))
		line("lag", "%s records, %s", humanize.Comma(f.LagRecords), span(f.LagSeconds))
		line("drains in", "%s", spanOr(f.DrainSeconds, "never, at these rates"))
		line("headroom", "%s", spanOr(f.HeadroomSeconds, "unlimited"))
		if len(f.Pending) == 0 {
			line("pending", "0")
		} else {
			line("pending", "%d, the oldest for %s", len(f.Pending), span(f.Pending[0].AgeSeconds))
		}
		members := cli.NewTable("MEMBER", "HOST", "PARTITIONS", "RECORDS/S", "LAG", "OLDEST")
		for _, m := range f.Members {
			members.Row(fmt.Sprintf("%.17s", m.ID), m.Host, ranges(m.Partitions), rate(m.StoreRate), humanize.Comma(m.LagRecords), span(m.LagSeconds))
		}
		if len(f.Members) > 0 {
			tables = append(tables, members)
		}
	}
	if s := r.Storage; s != nil {
		line("dead letters", "%s", humanize.Comma(int64(s.DeadLetters)))
		shards := cli.NewTable("SHARD", "ROWS", "SIZE", "PARTS", "MOST IN A PARTITION", "DISK FREE")
		for _, p := range s.Shards {
			shards.Row(p.Shard, humanize.Comma(int64(p.Rows)), humanize.Bytes(p.Bytes),
				strconv.FormatUint(p.Active, 10), strconv.FormatUint(p.Busiest, 10), humanize.Bytes(p.DiskFree))
		}
		tables = append(tables, shards)
	}
	for _, table := range tables {
		fmt.Fprintln(w)
		if err := table.Print(w); err != nil {
			return err
		}
	}
	return nil
}

func rate(perSecond float64) string {
	if perSecond < 10 {
		return humanize.FtoaWithDigits(perSecond, 2)
	}
	return humanize.Comma(int64(perSecond))
}

func span(seconds float64) string {
	if days := seconds / (24 * time.Hour.Seconds()); days >= 2 {
		return fmt.Sprintf("%.1f days", days)
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Second).String()
}

func spanOr(seconds *float64, otherwise string) string {
	if seconds == nil {
		return otherwise
	}
	return span(*seconds)
}

// ranges writes sorted partitions as 0-3,7, and only the first few of many.
func ranges(partitions []int32) string {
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
