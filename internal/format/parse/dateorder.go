package parse

import (
	"errors"
	"fmt"

	"github.com/saltline/saltline/internal/support/notation"
)

// dateOrder weighs what the dates of one file show about the order of day, month and year.
type dateOrder struct {
	thisYear int
	possible notation.Orders
	// The lines that last narrowed the choice, and that left none.
	provedBy, brokenBy int
	surveyed           bool
	previous           [3]int
}

func newDateOrder(options *Options) *dateOrder {
	return &dateOrder{thisYear: options.Now.Year(), possible: notation.AnyOrder}
}

func (d *dateOrder) weigh(stamp *notation.Stamp, line int) {
	allowed, now, before := stamp.Orders, stamp.Fields, d.previous
	if now == before {
		return
	}
	d.previous = now

	// Where every field has two digits, the year may be at either end. It is not the end that
	// lies years ahead, nor the one that alone changes from a row to the next.
	if yearLast := allowed &^ notation.YMD; yearLast != 0 && yearLast != allowed {
		first, _, _ := stamp.Date(notation.YMD)
		last, _, _ := stamp.Date(notation.DMY)
		switch {
		case first > d.thisYear+1 && last <= d.thisYear+1, now[1] == before[1] && now[2] == before[2]:
			allowed = yearLast
		case last > d.thisYear+1 && first <= d.thisYear+1:
			allowed = notation.YMD
		case now[0] == before[0] && now[1] == before[1]:
			allowed = notation.YMD
		}
		if d.possible&allowed == 0 {
			allowed = stamp.Orders // These are signs, which yield to proof.
		}
	}

	switch narrowed := d.possible & allowed; narrowed {
	case d.possible:
	case 0:
		d.possible, d.brokenBy = 0, line
	default:
		d.possible, d.provedBy = narrowed, line
	}
}

// choose returns an order for stamp if all that are still possible give it the same date.
func (d *dateOrder) choose(stamp *notation.Stamp) (notation.Orders, error) {
	if d.possible == 0 {
		return 0, fmt.Errorf("cannot be read safely, as lines %d and %d order their dates differently: "+
			"choose with --time-format dmy, mdy or ymd, and the rows that do not fit are rejected", d.provedBy, d.brokenBy)
	}
	candidates := stamp.Orders & d.possible
	chosen := candidates & -candidates
	year, month, day := stamp.Date(chosen)
	for order := chosen << 1; order != 0 && order <= candidates; order <<= 1 {
		if y, m, d := stamp.Date(order); candidates&order != 0 && (y != year || m != month || d != day) {
			return 0, errors.New("can be read in more than one order of day, month and year, and no other date settles it: give --time-format " + orderName(candidates))
		}
	}
	if chosen == 0 {
		return 0, errors.New("does not fit the order of the others: give --time-format " + orderName(d.possible) + " to reject such rows")
	}
	return chosen, nil
}
