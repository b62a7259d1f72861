package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/input/fleet"
	"github.com/saltline/saltline/reading"
	"github.com/saltline/saltline/salting"
)

const (
	gateways  = 4
	postEvery = 25 * time.Millisecond
)

// sender keeps a connection for each request that may be under way.
var sender = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// rig is a fleet that posts to four gateways with default settings.
type rig struct {
	fleet   *fleet.Fleet
	urls    []string
	admin   *kadm.Client
	cluster *balance.Cluster
	posted  atomic.Int64
	// rate is how many readings the fleet sends a second.
	rate  atomic.Int64
	kafka config.Kafka
}

// withRig runs a case on a topic of its own, and deletes that afterwards.
func withRig(ctx context.Context, c benchCase, producer string, brokers []string) (outcome result, err error) {
	cfg := config.Default()
	cfg.Kafka.Brokers, cfg.Kafka.Topic, cfg.Kafka.Partitions = brokers, "balance-"+rand.Text()[:8], c.partitions
	if c.unsalted {
		cfg.Salting.Mode = string(salting.ModeRecommend)
	}
	client, err := connect.Kafka(ctx, cfg.Kafka)
	if err != nil {
		return outcome, err
	}
	defer client.Close()
	r := &rig{
		kafka: cfg.Kafka, admin: kadm.NewClient(client),
		fleet: fleet.New(fleet.Options{Devices: max(1, c.devices), Skew: c.skew, Values: 4, Random: true, Seed: uint64(time.Now().UnixNano())}),
	}
	r.rate.Store(int64(c.rate))
	defer r.deleteTopics(context.WithoutCancel(ctx))
	if r.cluster, err = balance.Connect(ctx, cfg); err != nil {
		return outcome, err
	}
	defer r.cluster.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer stop()
		for range gateways {
			url, err := startGateway(ctx, group, producer, cfg)
			if err != nil {
				return err
			}
			r.urls = append(r.urls, url+"/v1/readings")
		}
		start := time.Now()
		group.Go(func() error { return r.send(ctx, c) })
		outcome, err = c.measure(ctx, r)
		outcome.rate = float64(r.posted.Load()) / time.Since(start).Seconds()
		return err
	})
	err = group.Wait()
	return outcome, err
}

func (r *rig) deleteTopics(ctx context.Context) {
	topics := connect.ControlTopics(r.kafka)
	if _, err := r.admin.DeleteTopics(ctx, r.kafka.Topic, topics.Rules().Name, topics.Reports().Name); err != nil {
		fmt.Fprintf(os.Stderr, "topic %s is left behind: %v\n", r.kafka.Topic, err)
	}
}

// send posts to every gateway at each tick, until ctx ends.
func (r *rig) send(ctx context.Context, c benchCase) error {
	var bodies [gateways][]byte
	var next reading.Reading
	last := time.Now()
	for now := range time.Tick(postEvery) {
		count := int(float64(r.rate.Load()) * min(now.Sub(last), time.Second).Seconds())
		last = now
		for i := range count {
			r.fleet.Next(&next, now)
			if c.sticky {
				i = int(crc32.ChecksumIEEE([]byte(next.Device)) >> 8)
			}
			bodies[i%gateways] = append(next.AppendJSON(bodies[i%gateways]), '\n')
		}
		var posts errgroup.Group
		for i, body := range bodies {
			posts.Go(func() error { return post(ctx, r.urls[i], body) })
			bodies[i] = body[:0]
		}
		if err := posts.Wait(); ctx.Err() != nil {
			break
		} else if err != nil {
			return err
		}
		r.posted.Add(int64(count))
	}
	return nil
}

func post(ctx context.Context, url string, body []byte) error {
	if len(body) == 0 {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := sender.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("a gateway answered %s: %s", response.Status, answer)
	}
	return err
}
