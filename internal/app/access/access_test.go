package access

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/kafka/topic"
	"github.com/saltline/saltline/internal/testenv"
)

func newConfig(t *testing.T) config.Config {
	cfg := config.Default()
	cfg.Kafka = testenv.Kafka(t)
	return cfg
}

func open(t *testing.T, cfg config.Config) *Store {
	t.Helper()
	store, err := Open(t.Context(), cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Close)
	return store
}

func create(t *testing.T, store *Store, tokens ...Token) []Issued {
	t.Helper()
	issued, err := store.Create(t.Context(), tokens...)
	if err != nil {
		t.Fatal(err)
	}
	return issued
}

func boundTo(ip string) net.Addr { return &net.TCPAddr{IP: net.ParseIP(ip)} }

func TestTokenIsRequiredOffLoopback(t *testing.T) {
	for _, c := range []struct {
		mode, ip string
		required bool
	}{
		{"auto", "127.0.0.1", false}, {"auto", "::1", false}, {"auto", "0.0.0.0", true}, {"auto", "::", true},
		{"auto", "192.0.2.1", true}, {"token", "127.0.0.1", true}, {"open", "0.0.0.0", false}, {"", "127.0.0.1", true},
	} {
		guard := (&Store{mode: c.mode}).Guard(boundTo(c.ip))
		for _, secret := range []string{"", "an Influx client's placeholder"} {
			if _, err := guard.Authorize(secret, Admin); (err != nil) != c.required || guard.Required() != c.required {
				t.Errorf("%+v, secret %q: %v", c, secret, err)
			}
		}
	}
}

func TestScopesAndDevices(t *testing.T) {
	store := open(t, newConfig(t))
	issued := create(t, store, Token{Scope: Write, Device: "a"}, Token{Scope: Write, Prefix: "a"}, Token{Scope: Read}, Token{Scope: Admin})
	// Even where none is required, a token is held to its limits.
	guard := store.Guard(boundTo("127.0.0.1"))
	for i, want := range []string{"write a", "write a ab", "read", "write a ab b read admin"} {
		var got []string
		for _, scope := range []Scope{Write, Read, Admin} {
			grant, err := guard.Authorize(issued[i].Secret.Reveal(), scope)
			if errors.Is(err, errForbidden) {
				continue
			}
			got = append(got, string(scope))
			for _, device := range []string{"a", "ab", "b"} {
				if scope == Write && grant.CheckDevice(device) == nil {
					got = append(got, device)
				}
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v allows %v, want %s", issued[i].Token, got, want)
		}
	}
	if _, err := store.Create(t.Context(), Token{Scope: Admin, Device: "a"}); err == nil {
		t.Error("made an admin token with a limit that nothing enforces")
	}
	limited := create(t, store, Token{Scope: Read, Prefix: "a"})[0].Secret.Reveal()
	for scope, allowed := range map[Scope]bool{ReadDevices: true, Read: false, Write: false, Admin: false} {
		if _, err := guard.Authorize(limited, scope); (err == nil) != allowed {
			t.Errorf("a read token for a prefix, asking for %s: %v", scope, err)
		}
	}
	if _, err := guard.Authorize(issued[1].Secret.Reveal(), ReadDevices); !errors.Is(err, errForbidden) {
		t.Errorf("a write token, asking to read its devices: %v", err)
	}
}

func TestOtherStoresFollow(t *testing.T) {
	cfg := newConfig(t)
	writer, guard := open(t, cfg), open(t, cfg).Guard(boundTo("0.0.0.0"))
	token := create(t, writer, Token{Scope: Write})[0]
	var grant *Grant
	testenv.Eventually(t, func() (err error) {
		grant, err = guard.Authorize(token.Secret.Reveal(), Write)
		return err
	})
	if err := writer.Revoke(t.Context(), IDOf(token.Secret.Reveal())); err != nil {
		t.Fatal(err)
	}
	revoked := make(chan struct{})
	grant.OnRevoke(func() { close(revoked) })
	<-revoked
	if _, err := guard.Authorize(token.Secret.Reveal(), Write); !errors.Is(err, errBadToken) {
		t.Errorf("revoked token: %v", err)
	}

	consumer := testenv.KafkaClient(t, cfg.Kafka, kgo.ConsumeTopics(writer.topic.Name))
	if record := consumer.PollFetches(t.Context()).Records()[0]; bytes.Contains(record.Value, []byte(token.Secret.Reveal()[len(secretPrefix):])) {
		t.Errorf("the topic holds the secret: %s", record.Value)
	}
}

func TestAStoreOutlivesItsTopic(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	running := open(t, cfg)
	create(t, running, Token{Scope: Write}, Token{Scope: Read})
	_, err := kadm.NewClient(running.client).DeleteTopic(t.Context(), running.topic.Name)
	testenv.Must(t, err)
	fresh := create(t, open(t, cfg), Token{Scope: Admin})[0]
	testenv.Eventually(t, func() error {
		if tokens := running.Tokens(); len(tokens) != 1 || tokens[0].ID != fresh.ID {
			return fmt.Errorf("the running store has %+v", tokens)
		}
		return nil
	})
	testenv.Eventually(t, func() error { return running.Revoke(t.Context(), fresh.ID) })
}

func TestTokensOutliveAnUpgradeThatBringsTopicIDs(t *testing.T) {
	t.Parallel()
	cfg := config.Default()
	var upgrade func()
	cfg.Kafka, upgrade = testenv.KafkaWithoutTopicIDs(t)
	running := open(t, cfg)
	issued := create(t, running, Token{Scope: Write}, Token{Scope: Read})
	upgrade()
	testenv.Must(t, open(t, cfg).Revoke(t.Context(), issued[0].ID))
	testenv.Eventually(t, func() error {
		if tokens := running.Tokens(); len(tokens) != 1 || tokens[0].ID != issued[1].ID {
			return fmt.Errorf("the running store has %+v", tokens)
		}
		return nil
	})
}

func TestAFleetIsLoadedBeforeOpenReturns(t *testing.T) {
	cfg := newConfig(t)
	fleet := make([]Token, 20_000)
	for i := range fleet {
		fleet[i] = Token{Scope: Write, Device: fmt.Sprint("meter-", i)}
	}
	last := create(t, open(t, cfg), fleet...)[len(fleet)-1]
	store := open(t, cfg)
	if grant := store.index.lookup(last.Secret.Reveal()); grant == nil || grant.Device != last.Device || len(store.Tokens()) != len(fleet) {
		t.Errorf("%d tokens, the last is %+v", len(store.Tokens()), grant)
	}
}

func TestVersion1StaysReadable(t *testing.T) {
	golden, err := os.ReadFile("testdata/tokens-v1.ndjson")
	if err != nil {
		t.Fatal(err)
	}
	x := newIndex()
	// The creations come again at the end, which must not undo the revocation.
	lines := slices.Collect(bytes.Lines(golden))
	for _, line := range slices.Concat(lines, lines[:2]) {
		e, err := decodeEvent(line)
		if written, _ := json.Marshal(e); err != nil || !bytes.Equal(written, bytes.TrimSpace(line)) {
			t.Fatalf("%s is written back as %s, error %v", line, written, err)
		}
		x.apply(e)
	}
	if kept := x.lookup("slt_KEPT"); kept == nil || kept.Prefix != "plant-" || x.lookup("slt_GONE") != nil {
		t.Errorf("left with %+v", x.list())
	}
}

func TestNewerFormatFailsClosed(t *testing.T) {
	cfg := newConfig(t)
	store := open(t, cfg)
	token := create(t, store, Token{Scope: Write})[0]
	if err := topic.Produce(t.Context(), store.client, store.topic.Name, kgo.StringRecord("junk"), kgo.StringRecord(`{"version":2,"revoke":[]}`)); err != nil {
		t.Fatal(err)
	}
	<-store.stopped
	if _, err := store.Guard(boundTo("0.0.0.0")).Authorize(token.Secret.Reveal(), Write); Status(err) != http.StatusServiceUnavailable {
		t.Errorf("running store: %v", err)
	}
	if _, err := Open(t.Context(), cfg, store.log); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("new store: %v", err)
	}
}

func TestPagesOnOtherSitesAreKeptOut(t *testing.T) {
	guard := (&Store{mode: config.AccessAuto}).Guard(boundTo("127.0.0.1"))
	for _, c := range []struct {
		method, host, origin string
		allowed              bool
	}{
		{"POST", "127.0.0.1:8080", "", true},
		{"POST", "host.docker.internal:8080", "", true},
		{"POST", "localhost:8090", "http://localhost:8090", true},
		{"GET", "[::1]:8090", "", true},
		{"POST", "127.0.0.1:8080", "https://other.example", false},
		{"POST", "127.0.0.1:8080", "null", false},
		{"POST", "rebound.example:8080", "http://rebound.example:8080", false},
		{"GET", "rebound.example:8090", "", false},
	} {
		request := httptest.NewRequestWithContext(t.Context(), c.method, "http://"+c.host+"/", nil)
		request.Header.Set("Origin", c.origin)
		if _, err := guard.AuthorizeRequest(request, Write); (err == nil) != c.allowed {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
