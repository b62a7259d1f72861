package chaos

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	hotDevice = "hot"
	// Each gateway gets a request of this many readings at this interval.
	requestReadings = 25
	requestInterval = 50 * time.Millisecond
	day             = 24 * time.Hour
)

// load sends numbered readings, and remembers which were acknowledged. It sends every request again that got no
// answer, and a twentieth of the others. Another twentieth it later corrects.
type load struct {
	midnight time.Time

	mu sync.Mutex
	// readings and poison are by number.
	readings, poison []bool
	// waiting are the requests that either gateway is to get, oldest first.
	waiting []request
	resends int
}

// request holds the readings from first on, or their corrections.
type request struct {
	first        int
	isCorrection bool
	notBefore    time.Time
	isRepeat     bool
}

// isCorrected reports whether the level of reading n is to end up with the other sign.
func isCorrected(n int) bool { return n/requestReadings%20 == 7 }

// sample is what reading n says. Its time tells its number, and spreads a batch over three table partitions.
func (l *load) sample(n int) (device string, at time.Time, level float64, label string) {
	device = hotDevice
	if n%5 >= 2 {
		device = "d" + strconv.Itoa(n%211)
	}
	return device, l.midnight.Add(-time.Duration(1+n%3)*day + time.Duration(n)*time.Microsecond), float64(n) / 8, "r" + strconv.Itoa(n)
}

func numberOf(at time.Time) int { return int(at.Sub(at.Truncate(day)) / time.Microsecond) }

func (l *load) take(list *[]bool, count int) (first int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*list = append(*list, make([]bool, count)...)
	return len(*list) - count
}

func (l *load) acknowledge(list *[]bool, first, count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for n := first; n < first+count; n++ {
		(*list)[n] = true
	}
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for tick := time.Tick(interval); ctx.Err() == nil; <-tick {
		do()
	}
}

// post sends to one gateway until ctx ends, and then until no request is waiting or the test is over.
func (l *load) post(test, ctx context.Context, addr string) {
	client := &http.Client{Timeout: time.Minute}
	defer client.CloseIdleConnections()
	every(ctx, requestInterval, func() {
		l.deliver(client, addr, request{first: l.take(&l.readings, requestReadings)})
		l.deliverWaiting(client, addr)
	})
	for tick := time.Tick(requestInterval); test.Err() == nil && l.deliverWaiting(client, addr); {
		<-tick
	}
}

// deliverWaiting sends the requests whose time has come, and reports whether any are left.
func (l *load) deliverWaiting(client *http.Client, addr string) bool {
	l.mu.Lock()
	isLater := func(r request) bool { return time.Now().Before(r.notBefore) }
	var due, later []request
	for _, r := range l.waiting {
		if isLater(r) {
			later = append(later, r)
		} else {
			due = append(due, r)
		}
	}
	l.waiting = later
	l.mu.Unlock()
	for _, r := range due {
		l.deliver(client, addr, r)
	}
	return len(due)+len(later) > 0
}

func (l *load) deliver(client *http.Client, addr string, r request) {
	answered := l.send(client, addr, r)
	l.mu.Lock()
	defer l.mu.Unlock()
	isFirstAnswer := answered && !l.readings[r.first]
	for n := r.first; answered && n < r.first+requestReadings; n++ {
		l.readings[n] = true
	}
	if r.isRepeat {
		l.resends++
	}
	// From the same moment, and so maybe another member's batch, up to long enough for a change of salt.
	later := time.Now().Add(time.Duration(rand.IntN(2)) * rand.N(8*time.Second))
	if isFirstAnswer && isCorrected(r.first) {
		l.waiting = append(l.waiting, request{first: r.first, isCorrection: true, notBefore: later.Add(requestInterval)})
	}
	if !answered || rand.IntN(20) == 0 {
		r.notBefore, r.isRepeat = later, true
		l.waiting = append(l.waiting, r)
	}
}

func (l *load) send(client *http.Client, addr string, r request) (answered bool) {
	var body bytes.Buffer
	for n := r.first; n < r.first+requestReadings; n++ {
		if device, at, level, label := l.sample(n); r.isCorrection {
			fmt.Fprintf(&body, `{"device":%q,"ts":%d,"values":{"level":%v}}`+"\n", device, at.UnixNano(), -level)
		} else {
			fmt.Fprintf(&body, `{"device":%q,"ts":%d,"values":{"level":%v,"label":%q}}`+"\n", device, at.UnixNano(), level, label)
		}
	}
	response, err := client.Post(fmt.Sprintf("http://%s/v1/readings?replace=%t", addr, r.isCorrection), "application/x-ndjson", &body)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode == http.StatusOK
}

// producePoison writes records that are no readings straight to the topic.
func (l *load) producePoison(ctx context.Context, client *kgo.Client) {
	every(ctx, 5*requestInterval, func() {
		n := l.take(&l.poison, 1)
		if client.ProduceSync(context.WithoutCancel(ctx), kgo.KeyStringRecord(strconv.Itoa(n), strconv.Itoa(n))).FirstErr() == nil {
			l.acknowledge(&l.poison, n, 1)
		}
	})
}

// account compares how often each number is stored with whether it was acknowledged.
type account struct{ sent, acknowledged, lost, doubled, changed int }

func newAccount(acknowledged []bool, stored []int) account {
	a := account{sent: len(acknowledged)}
	for n, wanted := range acknowledged {
		if wanted {
			a.acknowledged++
		}
		if wanted && stored[n] == 0 {
			a.lost++
		}
		if stored[n] > 1 {
			a.doubled++
		}
	}
	return a
}
