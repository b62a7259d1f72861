package topic

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestCompactKeepsTheLastValueOfEachKey(t *testing.T) {
	var got string
	for _, record := range compact([]*kgo.Record{
		kgo.KeyStringRecord("a", "1"), kgo.KeyStringRecord("b", "2"), kgo.KeyStringRecord("c", "3"),
		{Key: []byte("b")}, kgo.KeyStringRecord("a", "4"),
	}) {
		got += string(record.Key) + string(record.Value)
	}
	if got != "c3a4" {
		t.Errorf("got %s", got)
	}
}
