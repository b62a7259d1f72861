package publisher_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

func Example() {
	cluster := kfake.MustCluster(kfake.SeedTopics(16, "readings")) // in place of your Kafka
	defer cluster.Close()

	ctx := context.Background()
	p, err := publisher.New(ctx, publisher.Options{Brokers: cluster.ListenAddrs(), Topic: "readings"})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer p.Close(ctx)

	err = p.Publish(ctx, reading.Reading{
		Device: "pump-7",
		Values: []reading.Value{reading.Int("rpm", 1450), reading.Text("mode", "eco")},
	})
	fmt.Println("acknowledged:", err == nil)
	// Output: acknowledged: true
}
