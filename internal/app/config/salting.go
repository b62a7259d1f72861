package config

import (
	"fmt"
	"time"

	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/salting"
)

// Salting says how devices are placed on partitions, and when they are spread over several.
type Salting struct {
	Mode       string        `key:"mode" default:"default" doc:"auto salts hot devices, recommend only reports them, and default is auto on a topic that saltline created and recommend on any other. 'saltline salt mode' overrides it."`
	Trigger    float64       `key:"trigger" default:"1.2" doc:"Salting begins when a partition carries this many times the mean."`
	Target     float64       `key:"target" default:"1.02" doc:"Once begun, salting keeps each partition within this many times the mean."`
	MinRate    float64       `key:"min_rate" default:"1000" doc:"A partition with fewer values a second than this is never relieved."`
	Hold       time.Duration `key:"hold" default:"30s" doc:"How long a device stays salted after it last needed to be."`
	MaxDevices int           `key:"max_devices" default:"512" doc:"The most devices salted at once, not counting pins."`

	Strategy     string    `key:"strategy" default:"jump" doc:"How a device's home partition is found: jump, murmur2 (as the Java client places the device id) or ring. Give all gateways and ingest the same."`
	VirtualNodes int       `key:"virtual_nodes" default:"256" doc:"Points that each partition has on the ring."`
	Weights      []float64 `key:"weights" doc:"Relative capacity of each partition on the ring, from partition 0. The rest weigh 1."`
}

// Planner returns the settings of the planner.
func (s Salting) Planner() salting.Settings {
	return salting.Settings{Trigger: s.Trigger, Target: s.Target, MinRate: s.MinRate, Hold: s.Hold, MaxDevices: s.MaxDevices}
}

// Placement returns the strategy that gives devices their homes.
func (s Salting) Placement() partitioner.Strategy {
	return partitioner.Strategy{Kind: partitioner.Kind(s.Strategy), VirtualNodes: s.VirtualNodes, Weights: s.Weights}
}

// Validate implements the check that follows loading.
func (s Salting) Validate() error {
	if err := salting.Mode(s.Mode).Validate(); err != nil {
		return fmt.Errorf("mode: %w", err)
	}
	if err := s.Placement().Validate(); err != nil {
		return fmt.Errorf("strategy: %w", err)
	}
	return s.Planner().Validate()
}
