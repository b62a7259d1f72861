package devices_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/saltline/saltline/internal/admin/devices"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

func read(text, idColumn string) ([]devices.Device, error) {
	return devices.Read(textstream.FromBytes([]byte(text)), idColumn, reading.DefaultRules())
}

func TestRead(t *testing.T) {
	want := []devices.Device{
		{ID: "007", Name: "Pump, north", Site: "Ås", Attributes: map[string]string{"Model": "p2"}},
		{ID: "b", Attributes: map[string]string{}},
	}
	for text, idColumn := range map[string]string{
		"device,name,site,Model\n007,\"Pump, north\",Ås,p2\nb,,,\n":                   "",
		"Inventory\r\nModel;Site;Device ID;Name\r\np2;Ås;007;Pump, north\r\n;;b\r\n":  "",
		"Serial no\tname\tsite\tModel\t\n007\tPump, north\tÅs\tp2\t\n\nb\t\t\t\t\n\n": "serial_no",
	} {
		got, err := read(text, idColumn)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%q: %v (-want +got):\n%s", text, err, diff)
		}
	}
}

func TestBadFilesGiveNoDevices(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "empty",
		"device,name\n":                      "no devices",
		"serial,name\na,b\n":                 "--id-column",
		"device,x,x\na,1,2\n":                `two columns are named "x"`,
		"device,name\na,1\nb,2\na,3\n":       `line 4: device "a" is on line 2 too`,
		"device,name\na,1\n,2\n":             "line 3: ",
		"device,name\na,1\nb,Pump, north\n":  `line 3: "north" is in a column with no heading`,
		"device,name\na,\"open\nb,2\nc,\xff": "line 2: a quote",
		"device,name\na,\xff\n":              "not UTF-8",
	} {
		if got, err := read(text, ""); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestEveryShardGetsTheLastImport(t *testing.T) {
	servers := testenv.PrivateClickHouse(t, 2)
	c, err := connect.Cluster(servers.Config())
	testenv.Must(t, err)
	defer c.Close()
	_, err = schema.Migrate(t.Context(), c, schema.ByDay)
	testenv.Must(t, err)
	members, err := c.Members(t.Context())
	testenv.Must(t, err)
	// An earlier import, from a machine whose clock was ahead.
	testenv.Must(t, members[1].Write(t.Context(), "INSERT INTO "+c.Database+".devices_local (device, site, updated) VALUES ('a', 'stale', now() + 86400)"))

	for _, step := range []struct {
		file string
		only bool
		want string
	}{
		{"device,site,floor\na,north,2\nb,south,\n", false, "a north {'floor':'2'}; b south {}"},
		{"device,site,floor\na,north,2\nb,south,\n", false, "a north {'floor':'2'}; b south {}"},
		{"device,site\na,east\nc,west\n", false, "a east {}; b south {}; c west {}"},
		{"device,site\nc,west\n", true, "c west {}"},
		{"device,site\na,back\n", false, "a back {}; c west {}"},
	} {
		list, err := read(step.file, "")
		testenv.Must(t, err)
		shards, err := devices.Store(t.Context(), c, list, step.only)
		testenv.Must(t, err)
		for _, member := range members {
			rows, err := member.Replicas[0].Strings(t.Context(), "SELECT concat(device, ' ', site, ' ', toString(attributes)) FROM "+c.Database+".devices ORDER BY device")
			testenv.Must(t, err)
			if got := strings.Join(rows, "; "); got != step.want || shards != 2 {
				t.Errorf("after %q to %d shards, %s has %q, want %q", step.file, shards, member.Addr, got, step.want)
			}
		}
	}
}
