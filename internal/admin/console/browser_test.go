package console_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/cluster"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
)

const markup = `<script>throw 1</script><img src=x>`

// site is one browser and one running pipeline on two shards.
type site struct {
	*slowNetwork
	cfg     config.Config
	browser context.Context
	servers *embedded.ClickHouse
	cluster *cluster.Cluster
}

func (s site) open(t *testing.T, hash string) tab { return openTab(s.browser, t, s.url+"/#"+hash) }

// The steps share a site, as starting one costs more than they do. The first needs it empty, and the last breaks it.
func TestInTheBrowser(t *testing.T) {
	t.Parallel()
	s := site{browser: startBrowser(t), servers: testenv.PrivateClickHouse(t, 2), cfg: config.Default()}
	s.cfg.Kafka, s.cfg.ClickHouse = testenv.Kafka(t), s.servers.Config()
	s.cfg.Salting.Mode, s.cfg.Salting.MinRate, s.cfg.Gateway.Listen = "auto", 10, "0.0.0.0:8080"
	s.cfg.Console.WatchInterval, s.cfg.Watches = time.Second, []config.Watch{
		{Name: "quiet", Prefix: "freezer-", Silent: time.Hour}, {Name: "warm", Prefix: "freezer-", Metric: "temp", Above: "-15"},
	}
	cfg, member := prepare(t, s.cfg)
	background(t, member.Run)
	url, _ := serve(t, cfg)
	shards, err := connect.Cluster(cfg.ClickHouse)
	testenv.Must(t, err)
	defer shards.Close()
	s.cfg, s.slowNetwork, s.cluster = cfg, newSlowNetwork(t, url), shards

	t.Run("from a hot device to pinning it", s.pinHotDevice)
	t.Run("a skew that two rules cause", s.skewOfTwoRules)
	t.Run("rules of a quiet device", s.editRule)
	t.Run("a click during a refresh", s.clickDuringRefresh)
	t.Run("nothing is cut unmarked", s.wholeValues)
	t.Run("many series", s.manySeries)
	t.Run("a reading from the future", s.futureReading)
	t.Run("any dates", s.anyDates)
	t.Run("search", s.search)
	t.Run("watches", s.watches)
	t.Run("refusals", s.refusals)
	t.Run("on a phone", s.phone)
	t.Run("a token for some devices", s.limitedToken)
	t.Run("tokens and failures", s.tokens)
	t.Run("a cancelled move and a lost shard", s.shards)
}

func (s site) pinHotDevice(t *testing.T) {
	cfg, url, page := s.cfg, s.url, s.open(t, "")
	page.shows("#findings", "No gateway is running")
	page.shows("#hot", "No device is hot")
	page.shows("#matches", "No readings are stored yet")
	page.shows("#matches code", "http://127.0.0.1:8080/v1/readings")

	heat(t, cfg, markup)
	page.shows("#headline", "All is well")
	produce(t, cfg, markup)
	const row = "#hot tbody tr:first-child "
	page.shows(row+"a", markup)
	page.shows(row+".chip", "Salted over")
	page.expect(`["actual", "unsalted"].map((kind) => document.querySelectorAll("#partitions rect." + kind).length)`, "8,8")

	page.click(row + "[data-action=never]")
	page.shows("#rule-effect", "The load gets less even")
	page.click("#rule-apply")
	page.shows(row+".chip", "Never salted")
	page.shows("#findings", "Setting it to Auto")
	page.expect(`document.querySelector("dialog[open]")`, "null")

	// From here on by keyboard alone, while the panel under the focus is refreshed.
	page.do(chromedp.Focus(chromedp.CSS(row + "a")))
	page.press(kb.Tab + kb.Tab + kb.Enter)
	page.shows("#rule-title", "Pin "+markup)
	page.press(kb.ArrowLeft + kb.ArrowLeft)
	page.shows("#rule-spread", "6 partitions")
	page.shows("#rule-effect", "→")
	page.press(kb.Tab + kb.ArrowDown + kb.Tab + "firmware test" + kb.Enter)
	page.shows(row+".chip", "Pinned over 6")
	page.expect(`document.activeElement.innerText + document.activeElement.ariaPressed`, "Pintrue")
	if got := rules(t, cfg); len(got) != 1 || got[0].Device != markup || got[0].Buckets != 6 || got[0].Why != "firmware test" || got[0].Expires.IsZero() {
		t.Errorf("the rules are %+v", got)
	}

	testenv.Eventually(t, func() error {
		if _, text := call(t, url+"/v1/devices?search=script", ""); !strings.Contains(text, "throw") {
			return fmt.Errorf("the hot device is not stored yet: %s", text)
		}
		return nil
	})
	page.press("/SCRIPT" + kb.Enter)
	page.shows("#matches", markup)
	page.shows("#device h3", markup)
	page.shows("#device h4", "<b>rpm")
	page.expect(`[...document.querySelectorAll(".series:has(.trace) .chip")].map((tag) => tag.innerText).sort()`, "side=0,side=1")
	page.do(chromedp.Focus(chromedp.CSS(".series")))
	page.press(kb.ArrowLeft)
	page.shows(".series > .note", " to ")
	page.shows("#shards", "50%")
	page.shows("#dead summary", "not a JSON object")
	page.click("#dead summary")
	page.shows("#dead details code", markup)
	page.expect(`"n=" + document.querySelectorAll("body script, main img").length`, "n=0")

	page.do(chromedp.EmulateViewport(340, 700))
	page.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
}

func (s site) skewOfTwoRules(t *testing.T) {
	// Enough rules to fill the rows that are always shown.
	for _, device := range []string{"boiler", "chiller", "r1", "r2", "r3", "r4"} {
		call(t, s.url+"/console/rules", fmt.Sprintf(`{"action":"never","device":%q}`, device))
	}
	page := s.open(t, "")
	page.shows("#hot", "r1")
	page.do(chromedp.Focus(chromedp.CSS("#hot [data-action=auto]")))
	page.press(kb.Enter)
	page.shows("#rule[open]", "to the planner")
	page.press(kb.Escape)
	stop := heat(t, s.cfg, "newcomer")
	page.shows("#hot tbody tr:first-child", "newcomer")
	stop()

	heat(t, s.cfg, "boiler", "chiller")
	page.shows("#findings", "Setting them to Auto")
	page.shows("#headline", "Running, but worth a look")
	out, _, code := testenv.Run(t, "saltline", "status", "--config", testenv.ConfigFile(t, s.cfg))
	if code != 0 || !strings.HasPrefix(out, "Running, but worth a look") || !strings.Contains(out, "Setting them to Auto") {
		t.Errorf("status exits with %d, and says\n%s", code, out)
	}
}

func (s site) editRule(t *testing.T) {
	page := s.open(t, "device=unheard")
	page.shows("#device-rule", "has no rule")
	page.click("#device-rule [data-action=pin]")
	page.press(kb.Home + kb.Tab + kb.ArrowDown + kb.Tab + "launch" + kb.Enter)
	page.shows("#device-rule", "Pinned over 2")
	page.expect(`/Set by console, from 127.0.0.1, until .+: launch\. On partitions \d\D+\d\./.test(document.querySelector("#device-rule").innerText)`, "true")
	first := ruleOf(t, s.cfg, "unheard")

	page.click("#device-rule [data-action=pin]")
	page.press(kb.ArrowRight + kb.Enter)
	page.shows("#device-rule", "Pinned over 3")
	if edited := ruleOf(t, s.cfg, "unheard"); edited.Why != "launch" || edited.Expires.IsZero() || !edited.Expires.Equal(first.Expires) {
		t.Errorf("an edit made %+v of %+v", edited, first)
	}

	release := s.holdUp("/console/rules")
	page.click("#device-rule [data-action=never]")
	page.click("#rule-apply")
	page.shows("#rule-apply", "Saving")
	s.expectWaiting(t, 1)
	page.click("#rule [data-close]")
	s.expectWaiting(t, 0)
	page.click("#device-rule [data-action=auto]")
	release()
	page.shows("#rule[open] #rule-apply:enabled", "Make it automatic")
	if rule := ruleOf(t, s.cfg, "unheard"); rule.Buckets != 3 {
		t.Errorf("after a cancelled save the rule is %+v", rule)
	}
}

func (s site) shards(t *testing.T) {
	members, err := s.cluster.Members(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, members[0].Write(t.Context(), "INSERT INTO "+s.cluster.Database+".shard_moves VALUES (1, 1, ?)",
		`{"format":1,"sequence":1,"step":"done","cancelled":true}`))
	page := s.open(t, "")
	page.shows("#shards-note", "was cancelled")
	page.shows("#shards tbody tr:last-child", "50%")
	s.servers.Servers[1].Kill()
	page.shows("#shards", "Down")
	page.shows("#shards tbody tr:first-child", "50%")
}

func (s site) limitedToken(t *testing.T) {
	s.cfg.Access.Mode = config.AccessToken
	secret := issue(t, s.cfg, access.Token{Scope: access.Read, Prefix: "freezer-"})
	url, _ := serve(t, s.cfg)
	page := openTab(s.browser, t, url+"/#device=freezer-2")
	page.shows("#headline", "needs a token")
	page.press(secret + kb.Enter)
	page.shows(".series b", "-3.5")
	page.count("#matches a", 2)
	page.expect(`[...document.querySelectorAll("main > section, dialog")].filter((part) => part.checkVisibility()).length + " visible"`, "1 visible")
	for path, body := range guardedRoutes() {
		if response, _ := call(t, url+path, body, "Authorization", "Bearer "+secret); strings.HasPrefix(path, "/console/") && path != "/console/session" && response.StatusCode != http.StatusForbidden {
			t.Errorf("%s answers %d", path, response.StatusCode)
		}
	}
}

func (s site) tokens(t *testing.T) {
	cfg, _ := prepare(t, testenv.Config(t))
	cfg.Access.Mode, cfg.ClickHouse.DSN = config.AccessToken, config.DSN("clickhouse://"+testenv.FreeAddr(t))
	read, admin := issue(t, cfg, access.Token{Scope: access.Read}), issue(t, cfg, access.Token{Scope: access.Admin})
	url, stop := serve(t, cfg)
	call(t, url+"/console/rules", pin, "Authorization", "Bearer "+admin)

	page := openTab(s.browser, t, url)
	page.shows("#headline", "needs a token")
	page.press("slt_mistyped" + kb.Enter)
	page.shows("#token[open]", "unknown or revoked")
	page.press(read + kb.Enter)
	page.shows("#headline", "A server cannot be read")
	page.shows("#shards", "Cannot read the shards")

	// Rules need only Kafka.
	page.click("#hot [data-action=auto]")
	page.shows("#rule-effect", "Nothing to predict from")
	page.click("#rule-apply")
	page.shows("#token[open]", "needs an admin token")
	page.press("slt_mistyped" + kb.Enter)
	page.shows("#token[open]", "unknown or revoked")
	page.expect(`sessionStorage.getItem("token")`, read)
	page.press(admin + kb.Enter)
	page.click("#rule-apply")
	page.shows("#hot", "No device is hot")

	stop()
	page.shows("#headline", "Lost contact")
}
