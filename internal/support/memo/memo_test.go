package memo

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func length(s string) int { return len(s) }

func TestThousandsOfCallersCostOneLoadASecond(t *testing.T) {
	for _, outcome := range []error{nil, errors.New("the server is down")} {
		synctest.Test(t, func(t *testing.T) {
			var loads atomic.Int64
			get := Func(time.Second, func(context.Context) (string, error) {
				loads.Add(1)
				time.Sleep(100 * time.Millisecond)
				return "answer", outcome
			})
			var callers sync.WaitGroup
			start := time.Now()
			for range 2000 {
				callers.Go(func() {
					for time.Since(start) < 5*time.Second {
						if got, err := get(t.Context()); got != "answer" || !errors.Is(err, outcome) {
							t.Errorf("got %q, %v", got, err)
						}
						time.Sleep(250 * time.Millisecond)
					}
				})
			}
			callers.Wait()
			if loads.Load() != 5 {
				t.Errorf("%d loads in 5 s with the outcome %v, want 5", loads.Load(), outcome)
			}
		})
	}
}

func TestACallerWhoLeavesSpoilsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		get := Func(time.Second, func(ctx context.Context) (string, error) {
			time.Sleep(time.Minute)
			return "answer", ctx.Err()
		})
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go func() { _, _ = get(impatient) }()
		synctest.Wait()
		if _, err := get(impatient); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a waiter whose time ran out got %v", err)
		}
		if got, err := get(t.Context()); got != "answer" || err != nil {
			t.Errorf("a patient waiter got %q, %v", got, err)
		}
	})
}

func TestTheOldestMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := New(time.Second, 3*(1000+entryOverhead+1), length)
		loaded := func(key string, size int) (loaded bool) {
			_, _ = cache.Get(t.Context(), key, func(context.Context) (string, error) {
				loaded = true
				return strings.Repeat("x", size), nil
			})
			return loaded
		}
		for i := range 10 {
			loaded(strconv.Itoa(i), 1000)
		}
		loaded("too large to keep", 10_000)
		if len(cache.entries) != 3 || loaded("7", 1000) || loaded("9", 1000) || !loaded("6", 1000) {
			t.Errorf("kept %v, want the last three that fit", cache.entries)
		}
	})
}
