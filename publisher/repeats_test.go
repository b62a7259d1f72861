package publisher

import (
	"testing"

	"github.com/saltline/saltline/reading"
)

func TestEqualReadingsAreNumberedWithinTheWindow(t *testing.T) {
	var (
		repeats Repeats
		other   uint64
	)
	const same = 1 << 63
	for want, apart := range []int{0, 1, repeatWindow, repeatWindow / 2, repeatWindow} {
		for range apart - 1 {
			if other++; repeats.next(mix(other, other)) != 0 {
				t.Fatal("a new reading counts as a repeat")
			}
		}
		if got := repeats.next(same); int(got) != want {
			t.Errorf("%d readings after the last, a repeat has the number %d, want %d", apart, got, want)
		}
	}
	for range reading.KeepRepeat {
		repeats.next(same)
	}
	if got := repeats.next(same); got != reading.KeepRepeat {
		t.Errorf("the numbers go on to %d", got)
	}
}
