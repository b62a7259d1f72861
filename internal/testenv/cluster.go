package testenv

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/local/embedded"
)

// Shard is a shard in a cluster's definition.
type Shard struct {
	Weight   int
	Replicas []*embedded.Server
}

// Redefine restarts a server of a [PrivateClickHouse] with another definition of the cluster.
func Redefine(t testing.TB, server *embedded.Server, shards ...Shard) {
	t.Helper()
	var listed strings.Builder
	for _, shard := range shards {
		fmt.Fprintf(&listed, "<shard><weight>%d</weight>", shard.Weight)
		for _, replica := range shard.Replicas {
			host, port, err := net.SplitHostPort(replica.Addr())
			Must(t, err)
			fmt.Fprintf(&listed, "<replica><host>%s</host><port>%s</port></replica>", host, port)
		}
		listed.WriteString("</shard>")
	}
	override := fmt.Sprintf(`<clickhouse><remote_servers replace="replace"><%[1]s><secret>%s</secret>%s</%[1]s></remote_servers></clickhouse>`,
		embedded.ClusterName, server.Config().Password.Reveal(), &listed)
	Must(t, os.MkdirAll(server.OverridesDir(), 0o700))
	Must(t, os.WriteFile(filepath.Join(server.OverridesDir(), "cluster.xml"), []byte(override), 0o600))
	server.Kill()
	Must(t, server.Start(t.Context()))
}
