package cluster_test

import (
	"strings"
	"testing"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/testenv"
)

// The embedded engine cannot replicate, so the two replicas here hold plain tables.
func TestAShardFailsOverToItsNextReplica(t *testing.T) {
	t.Parallel()
	servers, ctx := testenv.PrivateClickHouse(t, 2), t.Context()
	for _, server := range servers.Servers {
		alone, err := connect.Cluster(server.Config())
		testenv.Must(t, err)
		defer alone.Close()
		_, err = schema.Migrate(ctx, alone, schema.ByDay)
		testenv.Must(t, err)
	}
	testenv.Redefine(t, servers.Servers[0], testenv.Shard{Weight: 1, Replicas: servers.Servers})
	c, err := connect.Cluster(servers.Config())
	testenv.Must(t, err)
	defer c.Close()
	if _, err := schema.Migrate(ctx, c, schema.ByDay); err == nil || !strings.Contains(err.Error(), "no other replica") {
		t.Errorf("plain tables on a shard with replicas: got %v", err)
	}
	members, err := c.Members(ctx)
	testenv.Must(t, err)
	shard := members[0]
	if _, err := shard.Synced(ctx, "batches"); err == nil || !strings.Contains(err.Error(), shard.Replicas[1].Addr) {
		t.Errorf("no replica can sync, but got %v", err)
	}
	if err := shard.AwaitQuorum(ctx, "batches"); err == nil {
		t.Error("no replica can sync, but a quorum was reported")
	}

	testenv.Must(t, shard.Replicas[1].Exec(ctx, "CREATE TABLE saltline.probe (n UInt8, quorum String DEFAULT toString(getSetting('insert_quorum'))) ENGINE = Memory"))
	servers.Servers[0].Kill()
	insert := ch.Query{Body: "INSERT INTO saltline.probe (n) VALUES", Input: proto.Input{{Name: "n", Data: proto.ColUInt8{1}}}}
	if err := shard.Insert(ctx, insert); err == nil || !strings.Contains(err.Error(), shard.Replicas[0].Addr) {
		t.Errorf("an insert into the replica that is down: got %v", err)
	}
	testenv.Must(t, shard.Insert(ctx, insert))
	testenv.Must(t, shard.Write(ctx, "INSERT INTO saltline.probe (n) SELECT 2"))
	quorums, err := shard.Replicas[1].Strings(ctx, "SELECT quorum FROM saltline.probe")
	if testenv.Must(t, err); strings.Join(quorums, " ") != "auto auto" {
		t.Errorf("the second replica got inserts with the quorums %q", quorums)
	}
}

func TestACopyOfAShardIsRefused(t *testing.T) {
	t.Parallel()
	servers, ctx := testenv.PrivateClickHouse(t, 2), t.Context()
	for _, server := range servers.Servers {
		conn := testenv.ClickHouseConn(t, server.Config())
		testenv.Must(t, conn.Exec(ctx, "CREATE DATABASE saltline"))
		testenv.Must(t, conn.Exec(ctx, "CREATE VIEW saltline.shard_identity AS SELECT toUInt32(7) AS id"))
	}
	c, err := connect.Cluster(servers.Config())
	testenv.Must(t, err)
	defer c.Close()
	if _, err := schema.Migrate(ctx, c, schema.ByDay); err == nil || !strings.Contains(err.Error(), "a copy of the other") {
		t.Errorf("got %v", err)
	}
}
