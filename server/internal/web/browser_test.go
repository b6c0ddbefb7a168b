package web

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/kerf-hpc/kerf/server/internal/watch"
)

type browser struct {
	testing.TB
	ctx context.Context
}

func newBrowser(t testing.TB) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WindowSize(1400, 1200), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages := chromedp.Console(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			} else if message.Exception != nil || message.Source == "security" {
				t.Error(message.Text)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		reader.Wait()
	})
	return browser{t, ctx}
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.Fatal(err)
	}
}

func evaluate[T any](b browser, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		b.Fatal(err)
	}
	return value
}

// shows waits until an element has some text.
func (b browser) shows(id, text string) {
	b.Helper()
	var got string
	for deadline := time.Now().Add(30 * time.Second); !strings.Contains(got, text); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("#%s lacks %q: %.500s", id, text, got)
		}
		got = evaluate[string](b, fmt.Sprintf("document.getElementById(%q).innerText", id))
	}
}

func TestTheDashboardInABrowser(t *testing.T) {
	c := newCluster(1250, 90_000)
	url := serve(t, c)
	b := newBrowser(t)
	b.do(chromedp.Navigate(url + "/"))
	b.shows("figures", "9,992 of 10,000")
	b.shows("causes", "out of service")
	b.shows("busy", "3.00 of 4.00 recorded GPU-hours (75%)")
	b.shows("waiting", "reason of 9993")
	b.shows("bars", "9993 "+markup)

	// Only the keyboard is used.
	b.do(chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.ArrowRight))
	b.shows("detail", "gpu1[1] · A100 · busy · 8 of 8 cores held · job 2 "+markup+" of alice · its GPUs 14% used")
	b.do(chromedp.KeyEvent(kb.ArrowDown), chromedp.KeyEvent(kb.ArrowUp), chromedp.KeyEvent(kb.ArrowLeft))
	b.shows("detail", "gpu1[0]")
	b.do(chromedp.KeyEvent(kb.End))
	b.shows("detail", "gpu1250[7] · A100 · down")
	b.do(chromedp.KeyEvent("/" + kb.Backspace + "SWEEP-8999")) // chromedp types the slash even though its keydown was cancelled
	b.shows("pages", "10 rows")
	b.do(chromedp.KeyEvent(kb.Backspace))
	b.shows("pages", "110 rows, page 1 of 8")
	b.do(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.Enter))
	b.shows("pages", "page 2 of 8")

	page := evaluate[struct{ Images, Elements, Colours int }](b, `(map => ({Images: document.images.length, Elements: document.querySelectorAll("*").length,
		Colours: new Set(new Uint32Array(map.getContext("2d").getImageData(0, 3, 60, 1).data.buffer)).size}))(document.getElementById("map"))`)
	if page.Images != 1 || page.Elements > 1000 || page.Colours < 4 {
		t.Errorf("want only the logo, few elements, and a colour for each level of use: %+v", page)
	}

	// It follows the cluster, and says when it cannot.
	c.change(func(s *watch.Snapshot) { s.Active = s.Active[:7] }, nil)
	b.shows("figures", "jobs running\n7\n")
	c.change(func(*watch.Snapshot) {}, watch.ErrStandby)
	b.shows("status", "Not live: this server is not the leader")
}

// BenchmarkOpeningALargeCluster is from asking for the page until all of it is drawn.
func BenchmarkOpeningALargeCluster(b *testing.B) {
	url := serve(b, newCluster(1250, 90_000))
	tab := newBrowser(b)
	tab.do(chromedp.Navigate("about:blank"))
	for b.Loop() {
		tab.do(chromedp.Navigate(url + "/"))
		tab.shows("status", "Live")
	}
}
