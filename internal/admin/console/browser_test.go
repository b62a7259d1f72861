package console_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

const markup = `<script>throw 1</script><img src=x>`

// tab is a page in headless Chromium. An uncaught exception or a breach of the content policy fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1280, 1400),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(time.Minute),
	})
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, _ = chromedp.NewContext(ctx)
	messages := chromedp.Console(ctx)
	background(t, func(context.Context) error {
		for message, err := range messages {
			if err != nil {
				break
			}
			if message.Source != "network" {
				t.Errorf("the page logged: %s", message)
			}
		}
		return nil
	})
	page := tab{t, ctx}
	page.do(chromedp.Navigate(url))
	return page
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	testenv.Must(p.t, chromedp.Do(p.ctx, steps...))
}

// click waits until a pointer could reach an element, and clicks it. It aims and clicks in one
// turn of the page's loop, as a refresh in between could move the element from under the pointer.
func (p tab) click(selector string) {
	p.t.Helper()
	p.expect(fmt.Sprintf(`((target) => {
		if (!target || target.disabled) return "absent or disabled";
		target.scrollIntoView({ block: "center", behavior: "instant" });
		const { x, y, width, height } = target.getBoundingClientRect();
		if (!target.contains(document.elementFromPoint(x + width / 2, y + height / 2))) return "hidden or covered";
		target.focus();
		target.click();
		return "done";
	})(document.querySelector(%q))`, selector), "done")
}

func (p tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// expect waits until an expression, as text, contains want.
func (p tab) expect(expression, want string) {
	p.t.Helper()
	testenv.Eventually(p.t, func() error {
		got, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		if err == nil && !strings.Contains(got, want) {
			return fmt.Errorf("%s is %q, want %q", expression, got, want)
		}
		return err
	})
}

func (p tab) shows(selector, want string) {
	p.t.Helper()
	p.expect(fmt.Sprintf("document.querySelector(%q)?.innerText", selector), want)
}

func produce(t *testing.T, cfg config.Config, values ...string) {
	t.Helper()
	client := testenv.KafkaClient(t, cfg.Kafka, kgo.DefaultProduceTopic(cfg.Kafka.Topic))
	for _, value := range values {
		testenv.Must(t, client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
	}
}

// heat sends readings until the test ends, half of them from the hot device, in two series.
func heat(t *testing.T, cfg config.Config, hot string) {
	p, err := wiring.Publisher(t.Context(), cfg, prometheus.NewRegistry(), quiet())
	testenv.Must(t, err)
	background(t, func(ctx context.Context) error {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			var readings []reading.Reading
			for i := range 100 {
				values := []reading.Value{reading.Int("<b>rpm", int64(i))}
				readings = append(readings, reading.Reading{Device: fmt.Sprint("meter-", i), Values: values},
					reading.Reading{Device: hot, Values: values, Tags: []reading.Tag{{Name: "side", Value: fmt.Sprint(i % 2)}}})
			}
			if err := p.Publish(ctx, readings...); err != nil && ctx.Err() == nil {
				t.Log(err)
			}
		}
		return p.Close(context.WithoutCancel(ctx))
	})
}

func TestFromAHotDeviceToPinningIt(t *testing.T) {
	cfg, member := prepared(t)
	cfg.Salting.Mode, cfg.Salting.MinRate = "auto", 10
	background(t, member.Run)
	url, _ := serve(t, cfg)
	page := openTab(t, url)
	page.shows("#findings", "No gateway is running")
	page.shows("#hot", "No device is hot")
	page.shows("#matches", "No readings are stored yet")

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
	page.shows("#shards", "100%")
	page.shows("#dead summary", "not a JSON object")
	page.click("#dead summary")
	page.shows("#dead details code", markup)
	page.expect(`"n=" + document.querySelectorAll("body script, main img").length`, "n=0")

	page.do(chromedp.EmulateViewport(340, 700))
	page.expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
}

func TestTokensAndFailuresInTheBrowser(t *testing.T) {
	cfg, _ := prepared(t)
	cfg.Access.Mode, cfg.ClickHouse.DSN = config.AccessToken, config.DSN("clickhouse://"+testenv.FreeAddr(t))
	read, admin := issue(t, cfg, access.Read), issue(t, cfg, access.Admin)
	url, stop := serve(t, cfg)
	call(t, url+"/console/rules", pin, "Authorization", "Bearer "+admin)

	page := openTab(t, url)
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
	page.press(admin + kb.Enter)
	page.click("#rule-apply")
	page.shows("#hot", "No device is hot")

	stop()
	page.shows("#headline", "Lost contact")
}
