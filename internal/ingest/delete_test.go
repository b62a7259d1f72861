package ingest_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/clickhouse/deletion"
	"github.com/saltline/saltline/internal/clickhouse/reshard"
	"github.com/saltline/saltline/reading"
)

func wholeDevice() deletion.Deletion {
	return deletion.Deletion{Device: "p", End: deletion.Forever, Who: "ops", Why: "it's ? {asked}"}
}

func (s *site) delete(request deletion.Deletion) (extent deletion.Extent) {
	s.t.Helper()
	_, err := s.service.Delete(s.t.Context(), request, func(e deletion.Extent) error {
		extent = e
		return nil
	})
	s.must(err)
	return extent
}

// startOver loses the database, and stores the topic again.
func (s *site) startOver() {
	s.t.Helper()
	s.exec("DROP DATABASE " + s.cfg.ClickHouse.Database + " SYNC")
	s.awaitEmptyGroup()
	s.loseOffsets()
	s.prepare()
	_, err := s.service.Resume(s.t.Context(), consumers.ResumeOptions{From: consumers.FromEarliest})
	s.must(err)
	s.awaitEmptyGroup()
	s.store()
}

func letter(source, payload string) *kgo.Record {
	return &kgo.Record{Value: []byte(payload), Headers: []kgo.RecordHeader{{Key: reading.HeaderError, Value: []byte("bad")}, {Key: reading.HeaderSource, Value: []byte(source)}}}
}

func TestADeletedDeviceStaysGoneUntilItSendsAgain(t *testing.T) {
	s := newSite(t, onePartition)
	m := s.start(nil)
	s.produce(point(0, `"a":1`), point(86400, `"a":2`), kgo.StringRecord(`{"device":"pp","ts":1767225600,"a":3}`),
		letter("mqtt:fleet/p/state", "?"), letter("http:/v1/readings", `{"device_id": "p", `), letter("mqtt:fleet/pp", `{"device":"pp","note":"p","grid":"p"`),
		letter("mqtt:lines", "t,sensor_id=p v="), letter("mqtt:packs", `[{"bn":"p:","v":`))
	s.exec("INSERT INTO db.devices_local (device) VALUES ('p'), ('pp')")
	s.drain()

	refused := errors.New("no")
	if _, err := s.service.Delete(t.Context(), wholeDevice(), func(deletion.Extent) error { return refused }); !errors.Is(err, refused) {
		t.Fatalf("a deletion that was refused gave %v", err)
	}
	if e := s.delete(wholeDevice()); e.Values != 2 || e.DeadLetters != 4 || e.Entries != 1 || e.Last.Sub(e.First) != 24*time.Hour {
		t.Errorf("it would remove %+v", e)
	}
	s.expect("SELECT device FROM db.devices", "pp")
	s.expect("SELECT DISTINCT concat(who, ': ', why) FROM db.deletions", "ops: it's ? {asked}")
	s.shows(nil)
	s.produce(point(0, `"a":1`))
	s.drain()
	s.must(m.stop())
	s.awaitEmptyGroup()
	check := func() {
		s.shows([]string{"a=1"}, "a=1")
		s.expect("SELECT device FROM db.readings_wide_local ORDER BY device", "p", "pp")
		s.expect("SELECT source FROM db.dead_letters_local", "mqtt:fleet/pp")
	}
	check()
	_, err := s.service.Resume(t.Context(), consumers.ResumeOptions{From: consumers.FromEarliest})
	s.must(err)
	check()
	s.startOver()
	check()
}

func TestDeletingAMetricLeavesTheOthersAndTheRestOfItsTime(t *testing.T) {
	s := newSite(t, onePartition)
	s.produce(point(0, `"a":1,"b":1`), point(10, `"a":2,"b":"2","s":"x"`), point(10, `"a":3,"b":"2","s":"x"`), point(11, `"a":4`), point(20, `"a":5,"b":5`))
	s.store()
	s.exec("INSERT INTO db.hourly_archive_local VALUES ('p', 3600, '', 'a\\xFFb', 0, 2, [1, 2], [3, 4], [4, 6], 3600), ('p', 3600, '', 'b', 0, 1, [5], [5], [5], 3600)")
	s.produce(point(12, `"a":6,"b":6`)) // It is only in Kafka.
	request := wholeDevice()
	request.Metric, request.End = "a", 3601*int64(time.Second)
	if e := s.delete(request); e.Values != 0 || e.ArchivedHours != 1 {
		t.Errorf("it would remove %+v", e)
	}
	s.expect("SELECT toString((metric, count, sum)) FROM db.readings_hourly WHERE hour = 3600", "('b',3,11)")
	s.exec("TRUNCATE TABLE db.hourly_archive_local")

	request.Start, request.End = (newYear+10)*int64(time.Second), (newYear+20)*int64(time.Second)
	if e := s.delete(request); e.Values != 3 {
		t.Errorf("it would remove %+v", e)
	}
	s.store()
	s.shows([]string{"a=5", "b=5"}, "a=1", "b=1", "b=2", "b=2", "b=6", "a=5", "b=5")
	s.expect("SELECT concat(metric, '=', text) FROM db.readings WHERE text != '' ORDER BY metric", "b=2", "b=2", "s=x", "s=x")
}

func TestABatchThatWasBuiltBeforeADeletionStoresNoneOfIt(t *testing.T) {
	s := newSite(t, onePartition)
	m := s.start(at("committing intent"))
	s.produce(point(0, `"a":1`), kgo.StringRecord(`{"device":"q","ts":1767225600,"a":3}`))
	m.awaitFreeze()
	s.delete(wholeDevice())
	m.thaw()
	s.drain()
	s.expect("SELECT device FROM db.readings_wide_local", "q")
	s.produce(point(0, `"a":1`))
	s.drain()
	s.shows([]string{"a=1"}, "a=1")
}

func TestADeletionReachesAShardThatWasAddedWhileItAsked(t *testing.T) {
	p := newPair(t, false)
	for second := range 40 {
		p.produce(point(second, `"a":1`), kgo.KeyStringRecord(fmt.Sprintf("p|1|%d", second+1), fmt.Sprintf(`{"device":"p","ts":%d,"b":1}`, newYear+second)))
	}
	p.send(100)
	p.store()
	p.joinCluster()
	_, err := p.service.Delete(t.Context(), wholeDevice(), func(deletion.Extent) error {
		p.must(p.mover().Start(t.Context(), reshard.Request{Kind: reshard.Add}))
		for server := range 2 {
			p.on(server).expect("SELECT toString(count() > 0) FROM db.readings_wide_local WHERE device = 'p'", "1")
		}
		return nil
	})
	p.must(err)
	p.expect("SELECT toString(count()) FROM cluster(saltline, db.readings_wide_local) WHERE device = 'p'", "0")
	p.must(p.mover().Start(t.Context(), reshard.Request{Kind: reshard.Drain, Shards: []string{"1"}}))
	p.exactlyOnceOnBoth()
}
