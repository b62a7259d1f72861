package console_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/saltline/saltline/internal/admin/devices"
	"github.com/saltline/saltline/internal/input/refusals"
	"github.com/saltline/saltline/internal/testenv"
)

// record is a reading of some time ago. values is the members of a JSON object.
func record(device string, age time.Duration, values string) string {
	return fmt.Sprintf(`{"device":%q,"ts":%d,"values":{%s}}`, device, time.Now().Add(-age).UnixNano(), values)
}

func (s site) clickDuringRefresh(t *testing.T) {
	produce(t, s.cfg, record("fan", time.Second, `"rpm":111`))
	page := s.open(t, "device=fan")
	page.shows(".series b", "111")
	release := s.holdUp("/v1/latest")
	s.expectWaiting(t, 1)
	page.click("[data-range='1h']")
	page.expect(`getComputedStyle(document.querySelector("#device-title"), "::after").content`, "Loading")
	release()
	page.count("#device[aria-busy=true]", 0)
	produce(t, s.cfg, record("fan", 0, `"rpm":222`))
	page.shows(".series b", "222")
}

func (s site) wholeValues(t *testing.T) {
	text := strings.Repeat("long ", 40) + "end"
	produce(t, s.cfg, record("counter", 0, fmt.Sprintf(`"a":123456789,"b":0.1234567890123,"c":%q`, text)), strings.Repeat("x", 300),
		`{"values":{"v":1}}`, `{"device":"d"}`, `{"device":"d","ts":"soon","v":1}`, `{"device":"d","ts":1,"v":1}`, `{"device":"d","v":`, `{"device":"d","tags":[],"values":{"v":1}}`)
	page := s.open(t, "device=counter")
	for _, want := range []string{"123,456,789", "0.1234567890123", text} {
		page.shows("#charts", want)
	}
	page.expect(`document.querySelectorAll("#dead details").length > 5`, "true")
	page.expect(`document.querySelector("#dead").textContent`, "x…That is its first 256\u00a0bytes. saltline dead show ")
}

func (s site) manySeries(t *testing.T) {
	// Together the series have more steps than one page of the API holds. Only the last has a reading of now.
	var records []string
	for cell := range 96 {
		for age := 40; age < 290; age += 2 {
			records = append(records, strings.Replace(record("rack", time.Duration(age)*10*time.Second, `"volts":3`), "{", fmt.Sprintf(`{"tags":{"cell":"%d"},`, cell), 1))
		}
	}
	produce(t, s.cfg, append(records, record("rack", 0, `"zone":1`))...)
	page := s.open(t, "device=rack&range=1h")
	page.shows(".pager", "1 to 24 of 97")
	page.expect(`/Last reading (just now|\S+ s ago)/.test(document.querySelector("#device-title").innerText)`, "true")
	for _, want := range []string{"25 to 48", "49 to 72", "73 to 96"} {
		page.click(".pager button:last-child")
		page.shows(".pager", want)
	}
	page.shows(".series:last-child", "cell=95")
	// Each chart has one line, which spans most of the hour.
	page.expect(`[...document.querySelectorAll(".series .trace")].filter((line) => line.getBBox().width > 0.66).length`, "24")
	page.fill("#series-filter", "cell=50")
	page.count(".series", 1)
}

func (s site) futureReading(t *testing.T) {
	produce(t, s.cfg, record("drifter", -20*time.Hour, `"v":999`), record("drifter", 2*time.Second, `"v":5`))
	page := s.open(t, "device=drifter")
	page.shows(".series:has(.trace) b", "5")
}

func (s site) anyDates(t *testing.T) {
	const day = 24 * time.Hour
	produce(t, s.cfg, record("well", 400*day, `"depth":7001`), record("well", 200*day, `"depth":7002`), record("well", 0, `"depth":7003`))
	page := s.open(t, "device=well")
	page.shows(".series b", "7,003")
	page.click("[data-range=all]")
	page.expect(`Date.now() - new Date(document.querySelector("#from").value) > 400 * 864e5`, "true")

	fromX, y := page.spot(".series .plot", 0.4)
	toX, _ := page.spot(".series .plot", 0.6)
	page.do(chromedp.DragAndDropXY(fromX, y, toX, y))
	page.expect("location.hash", "&from=")
	page.count("#device[aria-busy=true], [data-range][aria-pressed=true]", 0)
	address, err := chromedp.Run(page.ctx, chromedp.Location())
	testenv.Must(t, err)

	page = openTab(s.browser, t, address)
	page.do(chromedp.EmulateViewport(1280, 500))
	firstPoint := func(want string) {
		t.Helper()
		page.count("#device[aria-busy=false] .trace", 1)
		page.do(chromedp.Focus(chromedp.CSS(".series")))
		page.press(kb.ArrowLeft)
		page.shows(".series b", want)
	}
	page.shows("#hot", "boiler")
	page.expect(`((box) => box.top >= 0 && box.bottom <= innerHeight + 1)(document.querySelector(".series").getBoundingClientRect())`, "true")
	firstPoint("7,002")

	page.click("#from")
	page.do(chromedp.SetValue(chromedp.CSS("#from"), "2001-01-01T00:00"),
		chromedp.SetValue(chromedp.CSS("#to"), time.Now().Add(-300*day).Format("2006-01-02T15:04")))
	page.click("#dates button")
	page.expect(`document.querySelector(".series .plot").textContent`, "200")
	firstPoint("7,001")
}

func (s site) search(t *testing.T) {
	fleet := []devices.Device{{ID: "7", Name: "Kühlraum", Site: "Malmö"}}
	for i := range 30 {
		fleet = append(fleet, devices.Device{ID: fmt.Sprint(1007 + 10*i), Name: "Fridge", Site: "Malmö"})
	}
	_, err := devices.Store(t.Context(), s.cluster, fleet, false)
	testenv.Must(t, err)
	page := s.open(t, "")
	page.fill("#search", "7"+kb.Enter)
	page.shows("#device-title", "Kühlraum · Malmö")
	page.fill("#search", "malmo FRIDGE")
	page.shows("#matches a", "1007 Fridge · Malmö")
	page.click("#matches .more")
	page.count("#matches a", 30)
}

func (s site) watches(t *testing.T) {
	produce(t, s.cfg, record("freezer-1", 3*time.Hour, `"temp":-20`), record("freezer-1", -20*time.Hour, `"temp":30`), record("freezer-2", 0, `"temp":-3.5`))
	page := s.open(t, "")
	page.shows("#watches [data-key^=quiet] tbody", "freezer-1\t3 h ago")
	page.shows("#watches [data-key^=warm] tbody", "freezer-2\t-3.5")
	_, metrics := call(t, s.url+"/metrics", "")
	for _, want := range []string{`watch_silent_devices{watch="quiet"} 1`, `watch_past_limit_devices{watch="warm"} 1`, `watch_checked{watch="warm"} 1`} {
		if !strings.Contains(metrics, want) || strings.Contains(metrics, "freezer") {
			t.Errorf("want %s, and no device, in\n%s", want, metrics)
		}
	}
}

func (s site) refusals(t *testing.T) {
	recorder := refusals.NewRecorder(quiet())
	background(t, func(ctx context.Context) error { return recorder.Publish(ctx, s.cfg.Kafka) })
	for range 2 {
		recorder.Record(refusals.Sender{Device: "valve", Token: "0123", From: "10.0.0.7:4000"}, errors.New(markup))
	}
	page := s.open(t, "")
	for _, want := range []string{"valve with token 0123 from 10.0.0.7", "2×", markup} {
		page.shows("#refusals li", want)
	}
}

func (s site) phone(t *testing.T) {
	heat(t, s.cfg, "boiler")
	produce(t, s.cfg, record("gauge", 100*time.Second, `"v":-1234567.25`), record("gauge", 0, `"v":-1234567.75`))
	page := s.open(t, "")
	page.do(chromedp.EmulateViewport(360, 700, chromedp.EmulateMobile, chromedp.EmulateTouch), chromedp.Navigate(s.url+"/?#device=gauge"))
	page.shows("#hot tbody tr:first-child", "%")
	page.shows("#shards tbody tr", "%")
	page.shows(".series b", "-1,234,567.75")
	page.expect(`[...document.querySelectorAll(".chart text:not(.readout, .optional)")].every((label) =>
		label.getBoundingClientRect().left >= label.closest(".chart").getBoundingClientRect().left - 1)`, "true")
	page.expect(`document.documentElement.scrollWidth`, "360")

	// A refresh may move a chart between aiming and tapping.
	tap := func(selector, expression, want string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			page.do(chromedp.TapXY(page.spot(selector, 0.3)))
			got, err := chromedp.Run(page.ctx, chromedp.Evaluate[string]("String("+expression+")"))
			if err == nil && !strings.Contains(got, want) {
				return fmt.Errorf("a tap on %s shows %q", selector, got)
			}
			return err
		})
	}
	tap(".series .plot", `document.querySelector(".series b").innerText`, "-1,234,567.25")
	tap("#partitions .plot", `[...document.querySelectorAll(".readout")].filter((text) => text.getBBox().width > 0).map((text) => text.textContent)`, "Partition 2: ")
}
