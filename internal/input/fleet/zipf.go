package fleet

import (
	"math"
	"slices"
)

// exactRanks are looked up. Past them the sum of 1/n^s is so close to its
// integral that a formula does. math/rand's Zipf needs an exponent above 1.
const exactRanks = 1024

type zipf struct {
	ranks      int
	exponent   float64
	cumulative []float64
	tailStart  float64 // the integral where the exact ranks end
	total      float64
}

func newZipf(ranks int, exponent float64) zipf {
	z := zipf{ranks: ranks, exponent: exponent}
	for n := range min(ranks, exactRanks) {
		z.total += math.Pow(float64(n+1), -exponent)
		z.cumulative = append(z.cumulative, z.total)
	}
	z.tailStart = z.integral(float64(len(z.cumulative)) + 0.5)
	z.total += z.integral(float64(ranks)+0.5) - z.tailStart
	return z
}

// at returns the rank, from 0, at a quantile from 0 to 1.
func (z zipf) at(quantile float64) int {
	mass := quantile * z.total
	if past := mass - z.cumulative[len(z.cumulative)-1]; past > 0 {
		return min(int(z.inverse(z.tailStart+past)-0.5), z.ranks-1)
	}
	rank, _ := slices.BinarySearch(z.cumulative, mass)
	return rank
}

func (z zipf) integral(x float64) float64 {
	if z.exponent == 1 {
		return math.Log(x)
	}
	return math.Pow(x, 1-z.exponent) / (1 - z.exponent)
}

func (z zipf) inverse(y float64) float64 {
	if z.exponent == 1 {
		return math.Exp(y)
	}
	return math.Exp(math.Log(y*(1-z.exponent)) / (1 - z.exponent))
}
