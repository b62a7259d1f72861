package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/admin/balance"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/testenv"
)

func TestTopRecommendsAndFitsTheScreen(t *testing.T) {
	t.Parallel()
	cfg := config.Default()
	cfg.Kafka, cfg.Salting.Mode, cfg.Salting.MinRate = testenv.Kafka(t), "recommend", 10
	cfg.Kafka.Partitions = 4
	testenv.Start(t, "producer", "simulate", "--config", testenv.ConfigFile(t, cfg), "--rate", "2000", "--hot", "0.5", "--hot-device", "boiler\u202e")
	cluster, err := balance.Connect(t.Context(), cfg)
	testenv.Must(t, err)
	defer cluster.Close()
	testenv.Eventually(t, func() error {
		view, err := cluster.View(t.Context())
		if err != nil {
			return err
		}
		var text strings.Builder
		testenv.Must(t, printView(&text, &view, 10, 3))
		for _, want := range []string{"1 gateway,", `boiler\u202e`, "'saltline salt mode auto' would make it 1.0", "and 1 less busy"} {
			if !strings.Contains(text.String(), want) {
				return fmt.Errorf("%q is not in\n%s", want, text.String())
			}
		}
		return nil
	})
}
