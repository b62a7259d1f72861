package sinks

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/reading"
)

// mixedRecords spread over three partitions. Their rows are also given as text.
func mixedRecords(random *rand.Rand, count, devices, days int) (partitions [3][]*kgo.Record, rows []string) {
	for range count {
		device := random.IntN(devices)
		r := reading.Reading{Device: fmt.Sprint("device-", device), Time: time.Unix(1767225600+random.Int64N(int64(days)*86400), 0)}
		if random.IntN(4) == 0 {
			r.Tags = []reading.Tag{{Name: "site", Value: fmt.Sprint(random.IntN(300))}}
		}
		for _, metric := range random.Perm(5)[:1+random.IntN(3)] {
			value := reading.Int(fmt.Sprint("m", metric), int64(len(rows)))
			if random.IntN(8) == 0 {
				value.Kind = reading.KindText
			}
			r.Values = append(r.Values, value)
			site := ""
			if r.Tags != nil {
				site = r.Tags[0].Value
			}
			rows = append(rows, fmt.Sprintf("%s %s %d %s %t %s", r.Device, value.Name, r.Time.Unix(), value.Text, value.Kind == reading.KindText, site))
		}
		partition := random.IntN(len(partitions))
		partitions[partition] = append(partitions[partition], &kgo.Record{Partition: int32(partition), Value: r.AppendJSON(nil)})
	}
	return partitions, rows
}

// The batches differ in size, keys' widths and pieces. As in a member, each is
// built while the last is being stored, and takes over its memory.
func TestBatchesAreStoredAsTheyWereSent(t *testing.T) {
	for name, host := range map[string]string{"plain": "127.0.0.1", "compressed": "LOCALHOST"} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t, func(o *clickhouse.Options) { o.Addr = []string{strings.Replace(o.Addr[0], "127.0.0.1", host, 1)} })
			random := rand.New(rand.NewPCG(1, 1))
			want := map[consumers.BatchID][]string{}
			var (
				storing errgroup.Group
				last    *batch
			)
			for _, shape := range []struct{ readings, devices, days int }{
				{80_000, 1_000_000, 1}, {40_000, 300, 1}, {30_000, 5000, 30}, {3000, 256, 12}, {3000, 255, 2}, {1, 1, 1},
			} {
				partitions, rows := mixedRecords(random, shape.readings, shape.devices, shape.days)
				builder := tr.build(partitions)
				if intent := tr.intent; last != nil {
					toStore, begun := last, make(chan struct{})
					storing.Go(func() error {
						close(begun)
						return toStore.Store(t.Context(), intent, time.Now())
					})
					<-begun
				}
				tr.intent.Batch = consumers.NewBatchID(time.Now(), tr.intent.Batch, consumers.Topic{}, 0, 1)
				last, want[tr.intent.Batch] = tr.seal(builder), rows
			}
			tr.must(errors.Join(last.Store(t.Context(), tr.intent, time.Now()), storing.Wait()))

			for id, rows := range want {
				got, err := last.layout.Shards[0].Replicas[0].Strings(t.Context(), `SELECT concatWithSeparator(' ', toString(device), toString(metric),
					toString(toUnixTimestamp(ts)), if(value IS NULL, text, toString(assumeNotNull(value))), if(value IS NULL, 'true', 'false'), JSONExtractString(tags, 'site'))
					FROM `+tr.sink.options.Database+`.readings_stored WHERE batch = ?`, uint64(id))
				tr.must(err)
				slices.Sort(got)
				if slices.Sort(rows); !slices.Equal(got, rows) {
					t.Errorf("the %d stored rows differ from the %d sent", len(got), len(rows))
				}
			}
		})
	}
}

func (tr *trial) build(partitions [3][]*kgo.Record) consumers.Builder {
	builder := tr.sink.Begin()
	for _, records := range partitions {
		for chunk := range slices.Chunk(records, 1000) {
			builder.Add(chunk)
		}
	}
	return builder
}

// The server would sort a block that is out of order, so only its speed would tell.
func TestBlocksAreInTheTablesOrder(t *testing.T) {
	tr := newTrial(t)
	partitions, _ := mixedRecords(rand.New(rand.NewPCG(2, 2)), 80_000, 5000, 1)
	piece := tr.seal(tr.build(partitions)).pieces[0]
	columns := piece.columns(tr.intent.Topic)
	var devices proto.ColStr
	tr.must(devices.DecodeColumn(proto.NewReader(bytes.NewReader(columns[0].Data.(encodedColumn).data)), piece.rows))
	times := columns[1].Data.(*proto.ColDateTime64).Data
	for row := 1; row < piece.rows; row++ {
		if cmp.Or(cmp.Compare(devices.Row(row-1), devices.Row(row)), cmp.Compare(times[row-1], times[row])) > 0 {
			t.Fatalf("row %d of %d comes before the one above it", row, piece.rows)
		}
	}
}

func TestRanksFollowTheBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	dictionaries, want := []*dictionary{{}, {}, {}}, []string{""}
	for _, d := range dictionaries {
		d.reset()
		for range 3000 {
			// Long common starts, and zero bytes that look like the padding of a key.
			word := strings.Repeat("a", []int{1, 7, 8, 15, 200}[random.IntN(5)])
			for range random.IntN(6) {
				word += []string{"\x00", "a", "\xff"}[random.IntN(3)]
			}
			if id := d.id(word); string(d.word(id)) != word || d.id(word) != id {
				t.Fatalf("%q has number %d, which is %q", word, id, d.word(id))
			}
			want = append(want, word)
		}
	}
	slices.Sort(want)
	want = slices.Compact(want)
	ranked := rank(dictionaries)
	for i, d := range dictionaries {
		for id, at := range ranked.ranks[i] {
			if word := string(d.word(uint32(id))); want[at] != word || string(ranked.word(at)) != word {
				t.Fatalf("%q has rank %d, which belongs to %q", word, at, want[at])
			}
		}
	}
}

func TestValuesAreStoredInOneOrder(t *testing.T) {
	tr := newTrial(t)
	builder := tr.sink.Begin()
	builder.Add([]*kgo.Record{
		kgo.StringRecord(`{"device":"a","ts":1767225600,"values":{"mode":"eco","rpm":1,"frost":"-2.50","on":true,"note":""}}`),
		kgo.StringRecord(`{"device":"a","ts":1767225601,"values":{"note":"","on":true,"frost":"-2.50","rpm":1,"mode":"eco"}}`),
	})
	tr.must(tr.seal(builder).Store(t.Context(), tr.intent, time.Now()))
	got, err := tr.sink.latest.Load().Shards[0].Replicas[0].Strings(t.Context(), "SELECT DISTINCT (values, texts) FROM "+tr.sink.options.Database+".readings_wide")
	if want := "({'on':1,'rpm':1,'frost':-2.5},{'frost':'-2.50','mode':'eco','note':''})"; len(got) != 1 || got[0] != want {
		t.Errorf("got %q and %v, want %s", got, err, want)
	}
}

// With a row for each value, the server held the tags once for each of them: 600 MB.
func TestAReadingCostsTheServerInProportionToItsSize(t *testing.T) {
	tr := newTrial(t)
	r := reading.Reading{Device: "wide", Time: time.Unix(1767225600, 0)}
	for i := range 60 {
		r.Tags = append(r.Tags, reading.Tag{Name: fmt.Sprint("tag", i), Value: strings.Repeat("x", 1000)})
	}
	for i := range 9999 {
		r.Values = append(r.Values, reading.Int(fmt.Sprint("v", i), int64(i)))
	}
	database, server := tr.sink.options.Database, tr.sink.cluster.Conn()
	for range 2 {
		r.Time = r.Time.Add(time.Second)
		builder := tr.sink.Begin()
		builder.Add([]*kgo.Record{{Value: r.AppendJSON(nil)}})
		tr.intent.Batch = consumers.NewBatchID(time.Now(), tr.intent.Batch, consumers.Topic{}, 0, 1)
		b := tr.seal(builder)
		w := tr.writer(b, time.Now().Add(time.Minute))
		query := w.query(b.pieces[0], 0)
		query.Settings = append(query.Settings, ch.Setting{Key: "max_memory_usage", Value: "100000000", Important: true})
		tr.must(w.to.Insert(t.Context(), query))
	}
	// A merge builds the projection with the same statement.
	const limit = " SETTINGS max_memory_usage = 100000000"
	tr.must(server.Exec(t.Context(), "SELECT minForEach(numbers), argMax(numbers, ts) FROM "+database+".readings_wide_local GROUP BY device, tags, metrics"+limit))
	tr.must(server.Exec(t.Context(), "OPTIMIZE TABLE "+database+".readings_wide_local FINAL"))
	var size uint64
	tr.must(server.QueryRow(t.Context(), `SELECT sum(data_uncompressed_bytes) FROM (SELECT database, active, data_uncompressed_bytes FROM system.parts
		UNION ALL SELECT database, active, data_uncompressed_bytes FROM system.projection_parts) WHERE database = ? AND active`, database).Scan(&size))
	if tr.holds(2*9999, 0); size > 2<<20 {
		t.Errorf("two readings of 180 KB take %d bytes before compression", size)
	}
}
