package fleet

import (
	"errors"

	"github.com/spf13/pflag"
)

// Flags is a fleet as a command line describes it.
type Flags struct {
	Options
	HotShare  float64
	HotDevice string
}

// Register adds the flags that decide which device sends how much.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.IntVar(&f.Devices, "devices", 10_000, "number of devices")
	flags.Float64Var(&f.Skew, "skew", 0, "Zipf exponent of the devices' rates; 0 is an even fleet")
	flags.Float64Var(&f.HotShare, "hot", 0, "`share` of all readings that one hot device sends, such as 0.2")
	flags.StringVar(&f.HotDevice, "hot-device", Device(0), "`id` of the hot device")
	flags.Uint64Var(&f.Seed, "seed", 1, "seed of the fleet")
}

// Fleet returns the fleet that the flags describe.
func (f *Flags) Fleet(flags *pflag.FlagSet) (*Fleet, error) {
	switch err := f.Validate(); {
	case err != nil:
		return nil, err
	case !(f.HotShare >= 0 && f.HotShare <= 1):
		return nil, errors.New("--hot is a share from 0 to 1, such as 0.2")
	case flags.Changed("hot-device") && !flags.Changed("hot"):
		return nil, errors.New("--hot-device needs its share of the readings, such as --hot 0.2")
	}
	fleet := New(f.Options)
	fleet.SetHot(f.HotDevice, f.HotShare)
	return fleet, nil
}
