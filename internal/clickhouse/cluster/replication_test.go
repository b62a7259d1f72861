package cluster_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/clickhouse/schema"
	"github.com/saltline/saltline/internal/testenv"
)

// rewriter is a proxy that replaces text in what clients send. No engine that tests can run has
// shared or replicated tables, so the questions about them are turned into ones that it can answer.
type rewriter struct {
	replacements []string

	mu sync.Mutex
	// sent holds what each connection sent, before the replacements.
	sent []string
}

// throughRewriter returns a migrated database, reached through a proxy that makes the given replacements.
func throughRewriter(t *testing.T, replacements ...string) (*cluster.Cluster, *rewriter) {
	t.Helper()
	cfg := testenv.ClickHouse(t)
	direct, err := connect.Cluster(cfg)
	testenv.Must(t, err)
	defer direct.Close()
	_, err = schema.Migrate(t.Context(), direct, schema.ByDay)
	testenv.Must(t, err)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	proxy := &rewriter{replacements: replacements}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go proxy.forward(client, direct.Client.Addr[0])
		}
	}()
	options := *direct.Client
	options.Addr = []string{listener.Addr().String()}
	c, err := cluster.New(cluster.Options{Client: &options, Database: cfg.Database})
	testenv.Must(t, err)
	t.Cleanup(func() { _, _ = c.Close(), listener.Close() })
	return c, proxy
}

func (r *rewriter) forward(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()
	r.mu.Lock()
	place := len(r.sent)
	r.sent = append(r.sent, "")
	r.mu.Unlock()
	for buffer := make([]byte, 1<<16); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		text := string(buffer[:n])
		r.mu.Lock()
		r.sent[place] += text
		r.mu.Unlock()
		for pair := range slices.Chunk(r.replacements, 2) {
			// A statement's length has been sent, and so must not change.
			text = strings.ReplaceAll(text, pair[0], fmt.Sprintf("%-*s", len(pair[0]), pair[1]))
		}
		_, _ = io.WriteString(server, text)
	}
}

// before returns what was sent ahead of a statement on its connection.
func (r *rewriter) before(statement string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sent := range r.sent {
		if earlier, _, found := strings.Cut(sent, statement); found {
			return earlier
		}
	}
	return ""
}

const askForEngine = "SELECT engine FROM system.tables WHERE"

func TestALookupBehindOneAddressGoesByTheEngine(t *testing.T) {
	for engine, want := range map[string]struct {
		replicated, synced bool
		sequential, quorum string
	}{
		"Merge":      {false, false, "0", "0"},
		"Shared":     {true, false, "1", "0"},
		"Replicated": {true, true, "0", "auto"},
	} {
		t.Run(engine, func(t *testing.T) {
			c, proxy := throughRewriter(t, askForEngine, "SELECT '"+engine+"') --", "SYSTEM SYNC REPLICA", "SELECT 1 --")
			ctx := t.Context()
			layout, err := c.Current(ctx)
			testenv.Must(t, err)
			shard := layout.Shards[0]
			server, err := shard.Synced(ctx, "salted_devices")
			testenv.Must(t, err)
			const lookup = "SELECT toUInt8(getSetting('select_sequential_consistency'))"
			sequential, err := server.Strings(ctx, lookup)
			testenv.Must(t, err)
			synced := strings.Contains(proxy.before(lookup), "SYSTEM SYNC REPLICA "+c.Database+".salted_devices")
			if shard.IsReplicated() != want.replicated || synced != want.synced || sequential[0] != want.sequential {
				t.Errorf("replicated %v, synced on the same connection %v, sequential %s; want %+v", shard.IsReplicated(), synced, sequential, want)
			}

			rows, err := server.Conn.Query(clickhouse.Context(ctx, clickhouse.WithBlockBufferSize(1)), "SELECT number FROM numbers(2000) SETTINGS max_block_size = 100")
			testenv.Must(t, err)
			count := 0
			for rows.Next() {
				count++
			}
			if err := errors.Join(rows.Err(), rows.Close()); err != nil || count != 2000 {
				t.Errorf("a long lookup gave %d rows, %v", count, err)
			}

			testenv.Must(t, shard.Write(ctx, "INSERT INTO "+c.Database+".salted_devices SELECT toString(getSetting('insert_quorum'))"))
			quorum, err := shard.Replicas[0].Strings(ctx, "SELECT device FROM "+c.Database+".salted_devices")
			if testenv.Must(t, err); quorum[0] != want.quorum {
				t.Errorf("a write had the quorum %s, want %s", quorum, want.quorum)
			}
		})
	}
}

func TestAServerBelowTheMinimumIsRefused(t *testing.T) {
	for version, refused := range map[string]bool{"23.12.1": true, "24.7.9": true, "24.8.1": false, "25.3.2": false} {
		c, _ := throughRewriter(t, "SELECT version()", "SELECT '"+version+"'")
		_, err := schema.Migrate(t.Context(), c, schema.ByDay)
		if errors.Is(err, cluster.ErrTooOld) != refused || refused != (err != nil) || refused && !strings.Contains(err.Error(), version) {
			t.Errorf("version %s: %v", version, err)
		}
	}
}
