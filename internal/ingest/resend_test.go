package ingest_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

const newYear = 1_767_225_600

var replacing = kgo.RecordHeader{Key: reading.HeaderReplace, Value: []byte("true")}

func repeat(text string) kgo.RecordHeader {
	return kgo.RecordHeader{Key: reading.HeaderRepeat, Value: []byte(text)}
}

// point is a reading of device p, some seconds into 2026.
func point(seconds int, values string, headers ...kgo.RecordHeader) *kgo.Record {
	return &kgo.Record{Value: fmt.Appendf(nil, `{"device":"p","ts":%d,"values":{%s}}`, newYear+seconds, values), Headers: headers}
}

// rows returns a query's one column.
func (s *site) rows(query string) (rows []string) {
	s.t.Helper()
	s.must(s.conn.QueryRow(s.t.Context(), s.sql("SELECT groupArray(assumeNotNull(toString(*))) FROM ("+query+")")).Scan(&rows))
	return rows
}

// shows checks, at once and in each view, device p's latest numbers and all of them, as metric=value in order of time and metric.
func (s *site) shows(latest []string, values ...string) {
	s.t.Helper()
	const cells, ofNumbers = "SELECT concat(metric, '=', toString(value)) FROM ", " WHERE device = 'p' AND value IS NOT NULL ORDER BY "
	hours := s.rows(`SELECT (metric, toStartOfHour(ts) AS hour, count(), sum(value), min(value), max(value))
		FROM db.readings WHERE device = 'p' GROUP BY metric, hour ORDER BY metric, hour`)
	for query, want := range map[string][]string{
		cells + "db.readings" + ofNumbers + "ts, metric, value":                                                                       values,
		cells + "db.readings_wide ARRAY JOIN mapKeys(values) AS metric, mapValues(values) AS value" + ofNumbers + "ts, metric, value": values,
		cells + "db.readings_latest" + ofNumbers + "metric":                                                                           latest,
		"SELECT (metric, hour, count, sum, min, max) FROM db.readings_hourly WHERE device = 'p' ORDER BY metric, hour":                hours,
	} {
		if got := s.rows(query); !slices.Equal(got, want) {
			s.t.Errorf("%s\n got %q\nwant %q", query, got, want)
		}
	}
	if found := s.findings(); found != nil {
		s.t.Errorf("verify found %q", found)
	}
}

// upkeep does what a member's service would in the background.
func (s *site) upkeep(work func(*cluster.Cluster, cluster.Layout) error) {
	s.t.Helper()
	c, err := connect.Cluster(s.cfg.ClickHouse)
	s.must(err)
	defer c.Close()
	layout, err := c.Current(s.t.Context())
	s.must(err)
	s.must(work(c, layout))
}

func TestResendsAreStoredOnceHoweverLate(t *testing.T) {
	s := newSite(t, onePartition)
	message := func() []*kgo.Record {
		return []*kgo.Record{point(0, `"a":1,"b":2,"s":"x"`), point(1, `"a":5`), point(1, `"a":5`, repeat("1"))}
	}
	m := s.start(nil)
	s.produce(append(message(), message()...)...)
	s.drain()
	s.produce(append(message(), point(0, `"s":"x","b":2.0,"a":true`))...)
	s.drain()
	m.counted("folded_readings", 7)
	m.counted("rows", 5)
	s.must(m.stop())
	s.awaitEmptyGroup()

	// A new member has only the table to go by.
	s.produce(append(message(), point(1, `"a":5`, repeat("2")), point(1, `"a":4`), point(0, `"b":2`, repeat(reading.Keep)), point(0, `"b":2`, repeat(reading.Keep)))...)
	s.store()
	s.shows([]string{"a=4", "b=2"}, "a=1", "b=2", "b=2", "b=2", "a=4", "a=5", "a=5", "a=5")
	s.expect("SELECT toString(count()) FROM db.readings_wide_local", "7")
}

func TestAReadingThatIsAloneAtItsTimeFoldsIntoItsOwnCopyOnly(t *testing.T) {
	s := newSite(t, onePartition)
	tagged := func(device string, seconds int, site string) *kgo.Record {
		return kgo.StringRecord(fmt.Sprintf(`{"device":%q,"ts":%d,"values":{"a":1},"tags":{"site":%q}}`, device, newYear+seconds, site))
	}
	s.produce(point(0, `"a":1,"s":"x"`), point(1, `"a":1`, repeat(reading.Keep)), point(2, `"a":1`, repeat("1")), point(3, `"a":1,"s":"x"`),
		point(4, `"a":1`), tagged("p", 5, "north"), tagged("p", 6, "north"), tagged("q", 7, "north"), point(8, `"a":1`), point(8, `"a":2`, replacing))
	s.store()
	resends := []*kgo.Record{point(0, `"s":"x","a":1`), point(1, `"a":1`), tagged("p", 5, "north"), point(8, `"a":1`)}
	others := []*kgo.Record{point(2, `"a":1`), point(3, `"a":1,"s":"y"`), point(4, `"b":1`), tagged("p", 6, "south"), tagged("p", 7, "north"), tagged("q", 5, "north")}
	s.produce(append(resends, others...)...)
	s.store()
	s.expect(fmt.Sprintf("SELECT toString(arraySort(groupArray(toUnixTimestamp(ts) - %d))) FROM db.readings_wide_local GROUP BY batch ORDER BY batch", newYear),
		"[0,1,2,3,4,5,6,7,8,8]", "[2,3,4,5,6,7]")
	if found := s.findings(); found != nil {
		t.Errorf("verify found %q", found)
	}
}

func TestReadingsWithNoTimeOrUnderRepeatsKeepAreAllStored(t *testing.T) {
	s := newSite(t, onePartition)
	now := time.Now()
	untimed := func() *kgo.Record {
		return &kgo.Record{Value: []byte(`{"device":"u","v":1}`), Timestamp: now, Headers: []kgo.RecordHeader{replacing}}
	}
	s.produce(untimed(), untimed(), point(0, `"a":1`))
	s.store()
	s.cfg.Repeats = reading.Keep
	s.produce(point(0, `"a":1`), point(0, `"a":1`))
	s.store()
	s.shows([]string{"a=1"}, "a=1", "a=1", "a=1")
	s.expect("SELECT toString(count()) FROM db.readings WHERE device = 'u'", "2")
}

func TestACorrectionReplacesOnlyItsOwnValuesForGood(t *testing.T) {
	s := newSite(t, onePartition)
	m := s.start(nil)
	original := func() *kgo.Record { return point(0, `"a":999,"b":2,"s":"x"`) }
	for _, records := range [][]*kgo.Record{
		{original(), point(-7200, `"a":7`)},
		{point(0, `"a":21`, replacing)}, {point(0, `"a":22`, replacing)}, {point(0, `"a":21`, replacing)},
		{point(0, `"a":21`, replacing), original()},
	} {
		s.produce(records...)
		s.drain()
	}
	m.counted("replaced_values", 3)
	m.counted("folded_readings", 2)
	s.must(m.stop())
	s.awaitEmptyGroup()
	check := func() { s.shows([]string{"a=21", "b=2"}, "a=7", "a=21", "b=2") }
	check()
	s.exec("OPTIMIZE TABLE db.readings_wide_local FINAL")
	check()

	s.upkeep(func(c *cluster.Cluster, layout cluster.Layout) error {
		return reshard.MarkReplaced(t.Context(), c, layout)
	})
	s.expect("SELECT toString(count()) FROM db.replaced_values", "0")
	check()
	s.produce(original())
	s.store()
	check()

	// Kafka's records give the same again.
	s.exec("TRUNCATE TABLE db.readings_wide_local")
	_, err := s.service.Resume(t.Context(), consumers.ResumeOptions{From: consumers.FromEarliest})
	s.must(err)
	check()
}

func TestTheLaterOfTwoValuesAtOneTimeIsTheLatest(t *testing.T) {
	s := newSite(t, onePartition)
	s.produce(point(0, `"a":3,"b":1`), point(0, `"a":9,"b":2`), point(0, `"b":0`))
	s.store()
	s.produce(point(0, `"a":5,"b":4`), point(0, `"b":3`))
	s.store()
	for range 2 {
		s.expect("SELECT assumeNotNull(toString(value)) FROM db.readings_latest ORDER BY metric", "5", "3")
		s.exec("OPTIMIZE TABLE db.readings_wide_local FINAL")
	}
}

func TestCopiesThatTwoMembersStoreAtOnceSettle(t *testing.T) {
	for name, frozenAtHome := range map[string]bool{"the home member is last": true, "the home member is first": false} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, func(cfg *config.Config) { cfg.Kafka.Partitions = 2 })
			frozen := int32(s.cfg.Salting.Placement().Place(2).Home("p"))
			if !frozenAtHome {
				frozen = 1 - frozen
			}
			// Whichever member has that partition stops between its lookup and its insert.
			isFrozen := at(fmt.Sprintf("ranges=[%d:0-1]", frozen))
			members := []*process{s.start(isFrozen), s.start(isFrozen)}
			testenv.Eventually(t, func() error {
				groups, err := s.admin.DescribeGroups(t.Context(), s.cfg.Kafka.Group)
				if group := groups[s.cfg.Kafka.Group]; err == nil && (group.State != "Stable" || len(group.Members) != 2) {
					err = fmt.Errorf("the group is %s, with %d members", group.State, len(group.Members))
				}
				return err
			})
			first, second := point(0, `"a":1`), point(0, `"a":1`)
			first.Partition, second.Partition = frozen, 1-frozen
			s.produce(first)
			testenv.Eventually(t, func() error {
				if len(members[0].reached)+len(members[1].reached) == 0 {
					return fmt.Errorf("no member has sealed partition %d", frozen)
				}
				return nil
			})
			s.produce(second)
			s.expect("SELECT toString(count()) FROM db.readings", "1")
			members[0].thaw()
			members[1].thaw()
			s.drain()
			s.expect("SELECT toString(count()) FROM db.readings_wide_local", "2")
			s.shows([]string{"a=1"}, "a=1")
		})
	}
}

func TestRowsAndRecordsOfTheReleaseBeforeStayAndAreResentAndCorrected(t *testing.T) {
	s := newSite(t, onePartition)
	s.exec("ALTER TABLE db.readings_local DROP CONSTRAINT upgrade_this_member", "INSERT INTO db.batches (topic, terms) VALUES ('other', 'd1 now=0')",
		fmt.Sprintf(`INSERT INTO db.readings_local (device, metric, ts, value, slot) SELECT 'p', c.1, toDateTime(%d + c.2), c.3, xxHash64('p') %% 1024
			FROM (SELECT arrayJoin([('a', 0, 1), ('a', 0, 1), ('a', 1, 999), ('b', 1, 2)]) AS c)`, newYear))
	s.prepare()
	early := func() *kgo.Record {
		record := point(2, `"c":3`)
		record.Timestamp = time.Now().Add(-time.Hour)
		return record
	}
	s.produce(early(), early(), point(0, `"a":1`), point(0, `"a":1`, repeat("1")), point(1, `"a":21`, replacing))
	s.store()
	check := func() { s.shows([]string{"a=21", "b=2", "c=3"}, "a=1", "a=1", "a=21", "b=2", "c=3", "c=3") }
	check()
	s.upkeep(func(c *cluster.Cluster, layout cluster.Layout) error {
		members, err := c.Members(t.Context())
		s.must(err)
		_, err = reshard.Convert(t.Context(), c, members)
		s.must(err)
		check()
		return reshard.MarkReplaced(t.Context(), c, layout)
	})
	s.expect("SELECT toString(assumeNotNull((SELECT count() FROM db.readings_local)) + count()) FROM db.replaced_values", "0")
	check()
}
