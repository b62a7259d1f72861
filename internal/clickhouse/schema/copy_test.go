package schema_test

import (
	"slices"
	"testing"

	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/testenv"
)

func TestCopyingToAndFroOnAClusterAddsEachRowOnce(t *testing.T) {
	t.Parallel()
	c, layout := migrated(t, testenv.PrivateClickHouse(t, 2).Config())
	for i, shard := range layout.Shards {
		testenv.Must(t, shard.Write(t.Context(), "INSERT INTO saltline.replaced_values (device, batch) VALUES ('both', 0), ('own', ?)", i))
	}
	for i := range 4 {
		testenv.Must(t, schema.CopyShared(t.Context(), c, layout.Shards[i%2], layout.Shards[1-i%2], schema.ReplacedTable))
	}
	for _, shard := range layout.Shards {
		if got, _ := ask(t, shard.Conn, c.Database, "SELECT device, batch FROM db.replaced_values"); !slices.Equal(got, []string{"('both',0)", "('own',0)", "('own',1)"}) {
			t.Errorf("%s holds %q", shard.Addr, got)
		}
	}
}
