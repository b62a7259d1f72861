package gateway

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/input/refusals"
	"github.com/saltline/saltline/internal/testenv"
)

func TestRefusalsOfAllGatewaysAreListedWithoutSecrets(t *testing.T) {
	t.Parallel()
	cfg := settings(testenv.Kafka(t))
	tokens, err := access.Open(t.Context(), cfg, slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	defer tokens.Close()
	issued, err := tokens.Create(t.Context(), access.Token{Scope: access.Write, Prefix: "pump-"})
	testenv.Must(t, err)
	secret, unknown := issued[0].Secret.Reveal(), "slt_AAAAAAAAAAAAAAAAAAAAAAAAAA"
	id := access.IDOf(secret)

	gateways := []*running{startWith(t, cfg), startWith(t, cfg)}
	for _, g := range gateways {
		testenv.Eventually(t, g.tokens.Err)
		testenv.Eventually(t, g.publisher.Ready)
		g.post("/v1/readings", `{"device":"pump-1","ts":"soon","v":1}`+"\n"+`{"device":"pump-1","ts":"later","v":1}`+"\n"+`{"device":"pump-2","v":1}`+"\n{", "Authorization", "Bearer "+secret)
	}
	g := gateways[0]
	g.post("/v1/readings", `{"device":"fan","v":1}`, "Authorization", "Bearer "+secret)
	g.post("/write?p="+unknown, "m,device=a v=1")
	g.post("/nowhere", "{}", "Authorization", "Bearer hunter2")
	g.post("/v1/readings", fmt.Sprintf(`{"device":%q,"ts":%[1]q,"v":1}`, secret))
	dial(t, g, 5, "stranger", unknown)
	d, _ := dial(t, g, 5, "pump", secret)
	d.send(d.publish(qos1, 1, "devices/pump-3/readings", "{"), d.publish(qos1, 2, "devices/heater/readings", `{"v":1}`))

	want := []string{
		"pump-1 " + id + " 4", " " + id + " 2", "fan " + id + " 1", " " + access.IDOf(unknown) + " 2", "  1", "slt_…  1",
		"heater " + id + " 1", "pump-3 " + id + " 1",
	}
	slices.Sort(want)
	testenv.Eventually(t, func() error {
		list, err := refusals.Read(t.Context(), cfg.Kafka)
		var got []string
		for _, r := range list.Refusals {
			got = append(got, fmt.Sprint(r.Device, " ", r.Token, " ", r.Count))
		}
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q, in %+v", got, want, list)
		}
		if text := fmt.Sprint(list); strings.Contains(text, secret) || strings.Contains(text, unknown) || strings.Contains(text, "hunter2") {
			t.Errorf("a secret is in %s", text)
		}
		return err
	})
	out, _, _ := testenv.Run(t, "saltline", "devices", "refusals", "fan", "--config", testenv.ConfigFile(t, cfg))
	if !strings.Contains(out, `127.0.0.1  forbidden: token `+id+` may not write as device "fan"`) || strings.Contains(out, "pump") {
		t.Errorf("the command prints\n%s", out)
	}
}
