package chaos

import (
	"bytes"
	"context"
	"fmt"
	"io"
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

// load sends numbered readings, none of them twice, and remembers which were acknowledged.
type load struct {
	midnight time.Time

	mu sync.Mutex
	// readings and poison are by number.
	readings, poison []bool
}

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

// post sends to one gateway until ctx ends, and lets its last request finish.
func (l *load) post(ctx context.Context, addr string) {
	client := &http.Client{Timeout: time.Minute}
	defer client.CloseIdleConnections()
	every(ctx, requestInterval, func() {
		var body bytes.Buffer
		first := l.take(&l.readings, requestReadings)
		for n := first; n < first+requestReadings; n++ {
			device, at, level, label := l.sample(n)
			fmt.Fprintf(&body, `{"device":%q,"ts":%d,"values":{"level":%v,"label":%q}}`+"\n", device, at.UnixNano(), level, label)
		}
		response, err := client.Post("http://"+addr+"/v1/readings", "application/x-ndjson", &body)
		if err != nil {
			return
		}
		defer response.Body.Close()
		if _, _ = io.Copy(io.Discard, response.Body); response.StatusCode == http.StatusOK {
			l.acknowledge(&l.readings, first, requestReadings)
		}
	})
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
