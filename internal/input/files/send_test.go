package files_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/embedded"
	"github.com/saltline/saltline/internal/testenv"
	"github.com/saltline/saltline/reading"
)

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func settings(t *testing.T, cluster config.Kafka, change ...func(*config.Config)) string {
	cfg := config.Default()
	cfg.Kafka = cluster
	for _, apply := range change {
		apply(&cfg)
	}
	return "--config=" + testenv.ConfigFile(t, cfg)
}

func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func expectCode(t *testing.T, got, want int, output string) {
	t.Helper()
	if got != want {
		t.Fatalf("exit code %d, want %d:\n%s", got, want, output)
	}
}

func countStored(t *testing.T, client *kgo.Client, topic string) (total int) {
	ends, _ := kadm.NewClient(client).ListEndOffsets(t.Context(), topic) // The topic may not be there yet.
	ends.Each(func(end kadm.ListedOffset) { total += int(max(0, end.Offset)) })
	return total
}

// stored returns the values of all records in the topic, sorted.
func stored(t *testing.T, cluster config.Kafka) []string {
	t.Helper()
	return slices.Sorted(slices.Values(fetch(t, cluster)))
}

// fetch returns the values of all records in the topic, those of each partition in order.
func fetch(t *testing.T, cluster config.Kafka) (values []string) {
	t.Helper()
	client := testenv.KafkaClient(t, cluster, kgo.ConsumeTopics(cluster.Topic))
	for total := countStored(t, client, cluster.Topic); len(values) < total; {
		fetches := client.PollFetches(t.Context())
		testenv.Must(t, fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) { values = append(values, string(record.Value)) })
	}
	return values
}

// expectEachOnce checks that the topic holds the numbers from 0 to count-1.
func expectEachOnce(t *testing.T, cluster config.Kafka, count int) {
	t.Helper()
	times := make([]int, count)
	var (
		decoder reading.Decoder
		r       reading.Reading
	)
	for _, value := range stored(t, cluster) {
		testenv.Must(t, decoder.Decode([]byte(value), &r))
		n, err := strconv.Atoi(r.Values[0].Text)
		testenv.Must(t, err)
		times[n]++
	}
	if n := slices.IndexFunc(times, func(count int) bool { return count != 1 }); n >= 0 {
		t.Fatalf("row %d is stored %d times", n, times[n])
	}
}

func numbered(format string, from, to int) string {
	var text strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&text, format, n%100, n)
	}
	return text.String()
}

// stall holds back the answers to produce requests. reached is closed at the first for the topic.
func stall(t *testing.T, broker *embedded.Broker) (reached <-chan struct{}, resume func()) {
	first, resumed := make(chan struct{}), make(chan struct{})
	reach := sync.OnceFunc(func() { close(first) })
	broker.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		if request.(*kmsg.ProduceRequest).Acks == -1 { // Rate reports ask for less.
			reach()
			broker.SleepControl(func() { <-resumed })
		}
		return nil, nil, false
	})
	resume = sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	return first, resume
}

// goOn runs the command that output ends with, as a shell would, with more flags.
func goOn(t *testing.T, output string, flags ...string) {
	t.Helper()
	_, after, found := strings.Cut(output, "To go on from here:\n")
	if !found {
		t.Fatalf("no command to go on with:\n%s", output)
	}
	line, _, _ := strings.Cut(after, "\n")
	line = strings.Replace(line, " send ", " send "+strings.Join(flags, " ")+" ", 1)
	if output, err := exec.CommandContext(t.Context(), "sh", "-c", line).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, output)
	}
}

const mixedRows = "time;temp;state\n14.03.2024 11:00;21,5;ok\n14.03.2024 25:00;1;\n15.03.2024 11:00;NaN;\n15.03.2024 12:00;err;\n15.03.1970 12:00;1;\n"

func TestSendsGoodRowsAndListsTheRest(t *testing.T) {
	t.Parallel()
	cluster := testenv.Kafka(t)
	path := write(t, "boiler.csv", mixedRows)
	stdout, stderr, code := testenv.Run(t, "producer", "send", settings(t, cluster), "--device={file}", "--timezone=Europe/Berlin", path)
	expectCode(t, code, cli.ExitData, stderr)
	expect(t, stdout, "sent 2 readings (3 values)", "2 rows rejected, 1 row with no values, 1 missing value", `such as "err" on line 5`)
	expect(t, stderr, "boiler.csv:3: ", "boiler.csv:6: time 1970")
	want := []string{
		`{"device":"boiler","ts":1710410400000000000,"values":{"temp":21.5,"state":"ok"}}`,
		`{"device":"boiler","ts":1710500400000000000,"values":{"temp":"err"}}`,
	}
	if got := stored(t, cluster); !slices.Equal(got, want) {
		t.Errorf("stored %q", got)
	}
}

func TestDryRunNeedsNoKafka(t *testing.T) {
	t.Parallel()
	absent := "--brokers=" + testenv.FreeAddr(t)
	path := write(t, "a.csv", "device,time,temp\na,14/03/2024,0.1\nb,01/04/2024,0.2\n")
	stdout, stderr, code := testenv.Run(t, "producer", "send", absent, "--dry-run", path)
	expectCode(t, code, cli.ExitOK, stderr)
	expect(t, strings.Join(strings.Fields(stdout), " "),
		"dates as dmy (shown by line 2)", "readings 2 devices 2 span 2024-03-14T00:00:00Z to 2024-04-01T00:00:00Z", "temp 2 0.3 0")

	array := write(t, "a.json", `[{"device":"a","ts":1710410400,"n":1},{"device":"a","ts":5,"n":1}]`)
	_, stderr, code = testenv.Run(t, "producer", "send", absent, "--dry-run", array)
	expectCode(t, code, cli.ExitData, stderr)
	expect(t, stderr, "a.json:1: record 2: time 1970")

	_, stderr, code = testenv.Run(t, "producer", "send", absent, path)
	expectCode(t, code, cli.ExitUnavailable, stderr)
}

func TestNothingIsSentBeforeAQuestion(t *testing.T) {
	t.Parallel()
	cluster := testenv.Kafka(t)
	good := write(t, "good.csv", "device,time,n\na,2024-03-14,1\n")
	for flag, paths := range map[string][]string{
		"--device NAME": {good, write(t, "nameless.csv", "time,n\n2024-03-14,1\n")},
		"--extra-cells": {write(t, "wide.csv", "device,time,n\na,2024-03-14,1\na,2024-03-14,1,5\n"), good},
		"--time-format": {write(t, "open.csv", "device,time,n\n"+strings.Repeat("a,01/02/2024,1\n", 50_000))},
	} {
		_, stderr, code := testenv.Run(t, "producer", append([]string{"send", settings(t, cluster)}, paths...)...)
		expectCode(t, code, cli.ExitData, stderr)
		expect(t, stderr, flag)
	}
	if got := stored(t, cluster); len(got) > 0 {
		t.Errorf("stored %q", got)
	}
}

func TestGoesOnAfterAQuestionLateInAFile(t *testing.T) {
	t.Parallel()
	const rows, row = 20_000, "d%d,1710410400,%d\n"
	cluster := testenv.Kafka(t)
	path := write(t, "late.csv", "device,ts,n\n"+numbered(row, 0, rows-1)+numbered("d%d,1710410400,%d,remark\n", rows-1, rows))
	_, stderr, code := testenv.Run(t, "producer", "send", settings(t, cluster), path)
	expectCode(t, code, cli.ExitData, stderr)
	goOn(t, stderr, "--extra-cells=drop")
	expectEachOnce(t, cluster, rows)
}

func TestGoesOnAfterInterrupt(t *testing.T) {
	t.Parallel()
	// More than the batches in flight and the buffers before them can hold.
	const rows = 150_000
	for name, text := range map[string]string{
		"it's a table.csv": "device,ts,n\n" + numbered("d%d,1710410400,%d\n", 0, rows),
		"one line.json":    "[" + numbered(`{"device":"d%d","ts":1710410400,"n":%d},`, 0, rows) + "]",
	} {
		broker, cluster := testenv.PrivateKafka(t)
		reached, resume := stall(t, broker)
		small := func(cfg *config.Config) { cfg.Publisher.MaxBufferedBytes = 1 << 20 }
		last := write(t, "last.ndjson", numbered(`{"device":"d%d","ts":1710410400,"n":%d}`, rows, rows+1))
		send := testenv.Start(t, "producer", "send", settings(t, cluster, small), "--missing=-1,-2", write(t, name, text), last)
		<-reached
		send.Signal(syscall.SIGINT)
		resume()
		expectCode(t, send.Wait(), cli.ExitInterrupted, send.Output())
		goOn(t, send.Stderr())
		expectEachOnce(t, cluster, rows+1)
	}
}

func TestSaysWhatKafkaDidNotConfirm(t *testing.T) {
	t.Parallel()
	broker, cluster := testenv.PrivateKafka(t)
	stall(t, broker)
	path := write(t, "a.csv", "device,ts,n\n"+numbered("d%d,1710410400,%d\n", 0, 7))
	stdout, stderr, code := testenv.Run(t, "producer", "send", settings(t, cluster), "--timeout=200ms", path)
	expectCode(t, code, cli.ExitUnavailable, stderr)
	expect(t, stdout+stderr, "sent 0 readings", "did not confirm the next 7 rows", "--skip=0")
}

func TestRowsFromASlowPipeAreNotHeldBack(t *testing.T) {
	t.Parallel()
	cluster := testenv.Kafka(t)
	command := testenv.Command(t, "producer", "send", settings(t, cluster))
	stdin, err := command.StdinPipe()
	testenv.Must(t, err)
	send, client := testenv.StartCommand(t, command), testenv.KafkaClient(t, cluster)
	for n := range 2 {
		_, err := io.WriteString(stdin, numbered("m,device=d%d n=%d 1710410400\n", n, n+1))
		testenv.Must(t, err)
		testenv.Eventually(t, func() error {
			if countStored(t, client, cluster.Topic) <= n {
				return errors.New("the row has not been sent")
			}
			return nil
		})
	}
	send.Signal(syscall.SIGINT)
	expectCode(t, send.Wait(), cli.ExitInterrupted, send.Output())
	expect(t, send.Output(), "stdin: sent 2 readings", "--skip=2")
}

func TestAHangUpLeavesTheCommandThatGoesOn(t *testing.T) {
	t.Parallel()
	cluster := testenv.Kafka(t)
	command := testenv.Command(t, "producer", "send", settings(t, cluster))
	command.Dir = t.TempDir()
	stdin, err := command.StdinPipe()
	testenv.Must(t, err)
	terminal, err := command.StdoutPipe()
	testenv.Must(t, err)
	command.Stderr = command.Stdout
	testenv.Must(t, command.Start())
	t.Cleanup(func() { _ = command.Process.Kill() }) // It has ended, unless the test failed.

	_, err = io.WriteString(stdin, numbered("m,device=d%d n=%d 1710410400\n", 0, 3))
	testenv.Must(t, err)
	client := testenv.KafkaClient(t, cluster)
	testenv.Eventually(t, func() error {
		if countStored(t, client, cluster.Topic) < 3 {
			return errors.New("the rows have not been sent")
		}
		return nil
	})
	testenv.Must(t, terminal.Close())
	testenv.Must(t, command.Process.Signal(syscall.SIGHUP))
	err = command.Wait()
	expectCode(t, command.ProcessState.ExitCode(), cli.ExitInterrupted, fmt.Sprint(err))
	advice, err := os.ReadFile(filepath.Join(command.Dir, fmt.Sprintf("send-resume-%d.txt", command.Process.Pid)))
	testenv.Must(t, err)
	expect(t, string(advice), "To go on from here", "--skip=3")
}
