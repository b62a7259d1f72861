package publisher_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/partitioner"
	"github.com/saltline/saltline/publisher"
	"github.com/saltline/saltline/reading"
)

// kcat is built on librdkafka, which shares no code with our client.
func TestKcatReadsOurRecordsAndPlacesAsMurmur2Does(t *testing.T) {
	t.Parallel()
	program, cfg := testenv.Program(t, "kcat"), testenv.Kafka(t)
	kcat := func(input string, args ...string) string {
		command := exec.CommandContext(t.Context(), program, append([]string{"-b", strings.Join(cfg.Brokers, ","), "-t", cfg.Topic, "-q"}, args...)...)
		command.Stdin = strings.NewReader(input)
		output, err := command.Output()
		testenv.Must(t, err)
		return string(output)
	}
	strategy := partitioner.Strategy{Kind: partitioner.Murmur2}
	p := open(t, cfg, publisher.Options{Strategy: strategy})
	r := reading.Reading{Device: "pump-7", Time: time.Unix(1_700_000_000, 0), Values: []reading.Value{reading.Float("bar", 2.5), reading.Bool("on", true)}}
	testenv.Must(t, p.Publish(t.Context(), r, r, r)) // enough to be compressed
	kcat("pump-7=theirs\n", "-P", "-K=", "-X", "partitioner=murmur2")

	home := strategy.Place(cfg.Partitions).Home("pump-7")
	ours := `pump-7|1700000000000000000|0 {"device":"pump-7","ts":1700000000000000000,"values":{"bar":2.5,"on":true}}`
	want := fmt.Sprintf(strings.Repeat("%[1]d %[2]s\n", 3)+"%[1]d pump-7 theirs\n", home, ours)
	if diff := cmp.Diff(want, kcat("", "-C", "-c", "4", "-f", `%p %k %s\n`)); diff != "" {
		t.Error(diff)
	}
}
