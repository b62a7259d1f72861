package gateway

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	influxdb "github.com/influxdata/influxdb-client-go/v2"
	influxhttp "github.com/influxdata/influxdb-client-go/v2/api/http"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

func TestInfluxClient(t *testing.T) {
	g := start(t, func(cfg *config.Config) { cfg.Access.Mode = config.AccessToken })
	secret := g.token(access.Token{Scope: access.Write, Prefix: "edge"})
	point := influxdb.NewPoint("hot water", map[string]string{"host": "edge 3", "loop": "a,b"},
		map[string]any{"c": 71.5, "starts": 12, "mode": `"eco"`, "on": true}, time.Unix(1790000000, 0))
	for _, precision := range []time.Duration{time.Nanosecond, time.Microsecond, time.Millisecond, time.Second} {
		client := influxdb.NewClientWithOptions(g.URL(), secret, influxdb.DefaultOptions().SetPrecision(precision).SetUseGZip(precision == time.Second))
		testenv.Must(t, client.WriteAPIBlocking("org", "bucket").WritePoint(t.Context(), point))
		client.Close()
	}
	const want = `{"device":"edge 3","ts":1790000000000000000,"values":{"hot water.c":71.5,"hot water.mode":"\"eco\"","hot water.on":true,"hot water.starts":12},"tags":{"loop":"a,b"}}`
	var got []string
	for _, record := range g.records() {
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, slices.Repeat([]string{want}, 4)) {
		t.Errorf("got %s", got)
	}

	client := influxdb.NewClient(g.URL(), "not ours")
	defer client.Close()
	_, pingErr := client.Ping(t.Context())
	_, healthErr := client.Health(t.Context())
	_, readyErr := client.Ready(t.Context())
	testenv.Must(t, errors.Join(pingErr, healthErr, readyErr))
	err := client.WriteAPIBlocking("org", "bucket").WritePoint(t.Context(), point)
	if refusal, ok := errors.AsType[*influxhttp.Error](err); !ok || refusal.StatusCode != http.StatusUnauthorized || refusal.Code != "unauthorized" {
		t.Errorf("with a wrong token: %v", err)
	}
}

func TestInfluxAsTelegrafUsesIt(t *testing.T) {
	g := start(t, nil)
	g.expect(g.post("/query", url.Values{"q": {`CREATE DATABASE "telegraf"`}}.Encode(), "Content-Type", "application/x-www-form-urlencoded"), 200, `"results"`)
	g.expect(g.request("GET", "/query?q=SELECT+1", nil), 400, `"error":`)
	g.expect(g.request("HEAD", "/ping", nil), 204)
	g.expect(g.post("/write?db=telegraf", zipped("cpu,host=a v=1\n"), "Content-Encoding", "gzip", "Authorization", "Token placeholder"), 204)
	g.expect(g.post("/api/v3/write_lp?db=x&precision=second", "cpu,host=b v=1 1790000000"), 204)
	g.expect(g.post("/api/v2/write", ""), 204)
	g.expect(g.post("/api/v2/write?precision=days", "cpu,host=c v=1"), 400, "precision")
	g.expect(g.post("/api/v2/write?precision=ns", "cpu,host=c v=1 1790000000"), 400, "limits.earliest")
	g.expect(g.post("/api/v2/write", strings.Join([]string{"cpu,host=d v=1", "cpu,host=e v=", "cpu,host=f v=1"}, "\n")), 400,
		`"code":"invalid"`, `"message":"partial write: 2 stored, 1 rejected; line 2`, `"error":"partial write`)
	g.expectStored("a cpu.v=1", "b cpu.v=1", "d cpu.v=1", "f cpu.v=1")
}

func TestWithoutAcceptPartialOneBadLineStoresNothing(t *testing.T) {
	g := start(t, nil)
	const write = "/api/v3/write_lp?db=x&accept_partial="
	g.expect(g.post(write+"false", "cpu,host=a v=1\ncpu,host=b v="), 400, `"outcome":"none"`, `"message":"0 stored, 1 rejected; line 2`)
	g.expect(g.post(write+"false", "cpu,host=c v=1"), 204)
	g.expect(g.post(write+"true", "cpu,host=d v=1\ncpu,host=b v="), 400, `"outcome":"partial"`)
	g.expect(g.post(write+"maybe", "cpu,host=e v=1"), 400, "accept_partial")
	g.expectStored("c cpu.v=1", "d cpu.v=1")
}

func TestUntimedReadingsOfARequestGetRisingTimes(t *testing.T) {
	g := start(t, nil)
	const count = 200
	g.expect(g.post("/v1/readings", strings.Repeat(`{"device":"a","v":1}`+"\n", count)), 200)
	g.expect(g.post("/write", strings.Repeat("m,device=a v=1\n", count)), 204)
	var times []int64
	for _, record := range g.records() {
		var r reading.Reading
		testenv.Must(t, new(reading.Decoder).Decode(record.Value, &r))
		times = append(times, r.Time.UnixNano())
	}
	if !slices.IsSorted(times) || len(slices.Compact(times)) != 2*count {
		t.Errorf("the times do not rise: %v", times)
	}
}

func TestWhichTagNamesTheDevice(t *testing.T) {
	g := start(t, nil)
	host := g.token(access.Token{Scope: access.Write, Device: "rack-1"})
	g.expect(g.post("/write?p="+host, "disk,device=vda1,host=rack-1 a=1\nsmart_attribute,device=vda,host=rack-1,id=9 b=2\ntemp,device=0,host=rack-1,sensor=nvme c=3"), 204)
	g.expect(g.post("/write", "valve,device=v9,host=rack-1 d=4\ntemp,device=v9,host=rack-1 e=5\ndisk,device=nas f=6\nW,domain=sensor,entity_id=oven value=7"), 204)
	g.expectStored("rack-1 disk.a=1", "rack-1 smart_attribute.b=2", "rack-1 temp.c=3", "v9 valve.d=4", "v9 temp.e=5", "nas disk.f=6", "oven W.value=7")
	if !slices.ContainsFunc(g.records(), func(r *kgo.Record) bool { return strings.HasSuffix(string(r.Value), `"tags":{"device":"vda1"}}`) }) {
		t.Error("the disk's name is not kept as a tag")
	}
}
