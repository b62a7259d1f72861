package console_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/saltline/saltline/internal/testenv"
)

// tab is a page in headless Chromium. An uncaught exception or a breach of the content policy fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func startBrowser(t *testing.T) context.Context {
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1280, 1400),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(time.Minute),
	})
	ctx, cancel := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(cancel)
	ctx, _ = chromedp.NewContext(ctx)
	testenv.Must(t, chromedp.Do(ctx, chromedp.Navigate("about:blank")))
	return ctx
}

func openTab(browser context.Context, t *testing.T, url string) tab {
	ctx, closeTab := chromedp.NewContext(browser)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	t.Cleanup(cancel)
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
	t.Cleanup(closeTab)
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

// fill types text in place of what an input holds.
func (p tab) fill(selector, text string) {
	p.t.Helper()
	p.click(selector)
	p.expect("document.activeElement.select()", "")
	p.press(text)
}

// count waits until a selector matches so many elements.
func (p tab) count(selector string, want int) {
	p.t.Helper()
	p.expect(fmt.Sprintf("`<${document.querySelectorAll(%q).length}>`", selector), fmt.Sprintf("<%d>", want))
}

// spot scrolls to an element, and returns the point at half its height and a fraction of its width.
func (p tab) spot(selector string, fraction float64) (x, y float64) {
	p.t.Helper()
	p.expect(fmt.Sprintf("document.querySelector(%q)", selector), "Element")
	at, err := chromedp.Run(p.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`((target) => {
		target.scrollIntoView({ block: "center", behavior: "instant" });
		const { x, y, width, height } = target.getBoundingClientRect();
		return [x + width * %v, y + height / 2];
	})(document.querySelector(%q))`, fraction, selector)))
	testenv.Must(p.t, err)
	return at[0], at[1]
}

// slowNetwork stands between the browser and a console, and can hold up the requests for one path.
type slowNetwork struct {
	url     string
	hold    atomic.Pointer[hold]
	waiting atomic.Int32
}

type hold struct {
	path     string
	released chan struct{}
}

func newSlowNetwork(t *testing.T, console string) *slowNetwork {
	target, err := url.Parse(console)
	testenv.Must(t, err)
	n, proxy := new(slowNetwork), httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h := n.hold.Load(); h != nil && h.path == r.URL.Path {
			// A server notices that its client has left only once it has read the body.
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			n.waiting.Add(1)
			select {
			case <-h.released:
			case <-r.Context().Done():
			}
			n.waiting.Add(-1)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	n.url = server.URL
	return n
}

func (n *slowNetwork) holdUp(path string) (release func()) {
	h := &hold{path, make(chan struct{})}
	n.hold.Store(h)
	return func() { close(h.released) }
}

func (n *slowNetwork) expectWaiting(t *testing.T, want int32) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if got := n.waiting.Load(); got != want {
			return fmt.Errorf("%d requests are held up, want %d", got, want)
		}
		return nil
	})
}
