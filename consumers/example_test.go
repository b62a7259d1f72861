package consumers_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
)

// printer is the smallest sink. It keeps no ledger and cannot tell what it has
// written, so unlike one from package sinks it may repeat itself after a crash.
type printer struct{ done func() }

func (printer) Epoch(context.Context) (consumers.Epoch, error) { return 1, nil }
func (p printer) Begin() consumers.Builder                     { return &page{printer: p} }
func (p printer) Rebuild(string) (consumers.Builder, error)    { return p.Begin(), nil }

func (printer) Progress(context.Context, consumers.Topic, consumers.BatchID) (map[int32]consumers.Progress, error) {
	return nil, nil
}

func (printer) Lost(context.Context, consumers.Topic, []consumers.BatchID) ([]consumers.BatchID, error) {
	return nil, nil
}

// page is both the builder and the batch.
type page struct {
	printer
	records []*kgo.Record
}

func (p *page) Add(records []*kgo.Record) { p.records = append(p.records, records...) }
func (p *page) Full() bool                { return len(p.records) >= 1000 }
func (*page) Discard()                    {}
func (*page) Terms() string               { return "" }

func (p *page) Seal(context.Context, consumers.BatchID) (consumers.Batch, error) { return p, nil }

func (p *page) Repair(ctx context.Context, intent consumers.Intent, asOf time.Time) error {
	return p.Store(ctx, intent, asOf)
}

func (p *page) Store(_ context.Context, intent consumers.Intent, _ time.Time) error {
	fmt.Printf("%s %s\n", intent.Ranges, p.records[0].Value)
	p.done()
	return nil
}

func ExampleMember() {
	broker := kfake.MustCluster(kfake.SeedTopics(1, "readings"))
	defer broker.Close()
	connection := []kgo.Opt{kgo.SeedBrokers(broker.ListenAddrs()...)}
	producer, err := kgo.NewClient(connection...)
	if err != nil {
		log.Panic(err)
	}
	defer producer.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	producer.ProduceSync(ctx, &kgo.Record{Topic: "readings", Value: []byte(`{"device":"pump-7","rpm":1450}`)})

	member := consumers.NewMember(consumers.Options{Source: consumers.Source{Client: connection, Topic: "readings"}, Group: "printers"}, printer{stop})
	fmt.Println(member.Run(ctx))
	// Output:
	// [0:0-1] {"device":"pump-7","rpm":1450}
	// <nil>
}
