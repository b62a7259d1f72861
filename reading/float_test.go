package reading

import (
	"math"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func TestAppendFloatGivesTheFewestDigits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := float64(rapid.Int64Range(-1e15, 1e15).Draw(t, "digits")) / math.Pow10(rapid.IntRange(0, 5).Draw(t, "decimals"))
		for bits, f := range map[int]float64{64: f, 32: float64(float32(f))} {
			if got, want := string(AppendFloat(nil, f, bits)), strconv.FormatFloat(f, 'f', -1, bits); got != want {
				t.Fatalf("as %d bits: got %s, want %s", bits, got, want)
			}
		}
	})
}
