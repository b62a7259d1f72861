package demo

import (
	"io"
	"os"
	"testing"

	"github.com/saltline/saltline/internal/input/fleet"
)

func TestAnyDifferenceFails(t *testing.T) {
	for rows, matches := range map[int64]bool{0: false, 39: false, 40: true, 41: false} {
		if err := (demo{out: io.Discard}).compare(fleet.Totals{Acknowledged: 10}, rows); (err == nil) != matches {
			t.Errorf("%d rows of 40 values: %v", rows, err)
		}
	}
}

func Example_chart() {
	drawLoads(os.Stdout, style{}, load{{70, 40}, {30, 0}}, load{{100, 40}, {100, 40}})
	// Output:
	//   partition   before salting                      after salting
	//           0   1.40 ▒▒▒▒▒▒▒▒▒▒▒▒████████████████   1.00 ▒▒▒▒▒▒▒▒▒▒▒▒████████
	//           1   0.60 ▒▒▒▒▒▒▒▒▒▒▒▒                   1.00 ▒▒▒▒▒▒▒▒▒▒▒▒████████
	//     busiest   1.40                                1.00
	//
	//   █ pump-42   ▒ the other devices   (1.00 is the mean load of a partition)
}
