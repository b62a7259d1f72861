package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/testenv"
)

func TestResendsCorrectionsAndDeletesThroughEachDoor(t *testing.T) {
	w := newWorkspace(t)
	write := func(name, text string) {
		testenv.Must(t, os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o600))
	}
	write("mappings.yaml", "mappings: [{path: ['/clicks/{device}'], repeats: keep}]")
	_, addresses := w.up("--no-fsync", "--config", "mappings.yaml")
	post := func(path, body string) {
		answer, err := http.Post(addresses["gateway"]+path, "text/plain", strings.NewReader(body))
		testenv.Must(t, err)
		defer answer.Body.Close()
		if answer.StatusCode/100 != 2 {
			t.Fatalf("%s: %s", path, answer.Status)
		}
	}
	run := func(stdin, binary string, args ...string) (output string, code int) {
		command := w.command(binary, args...)
		command.Stdin = strings.NewReader(stdin)
		stdout, stderr, code := testenv.RunCommand(t, command)
		return stdout + stderr, code
	}
	expect := func(want, stdin, binary string, args ...string) {
		t.Helper()
		if output, code := run(stdin, binary, args...); code != 0 || !strings.Contains(output, want) {
			t.Errorf("%s: want %q, got %d and %s", args, want, code, output)
		}
	}
	write("history.csv", "device,ts,v\nfile,1767225600,1\nfile,1767225600,1\nfile,1767225601,2\nhttp,1767225600,1\n")
	write("corrected.csv", "device,ts,v\nfile,1767225601,20\n")
	for range 2 {
		post("/v1/readings", `[{"device":"http","ts":1767225600,"v":1},{"v":1.0,"ts":1767225600,"device":"http"},{"device":"untimed","v":1}]`)
		post("/clicks/door", `{"ts":1767225600,"v":1}`)
		post("/write", "m,host=line v=999,w=5 1767225600\n")
	}
	// The second row of the file is a repeat, although the first is skipped.
	expect("", "", "producer", "send", "--skip", "1", "history.csv")
	expect("", "", "producer", "send", "history.csv")
	expect("", "", "producer", "send", "--replace", "corrected.csv")
	post("/write", "m,host=line v=21 1767225600\n")
	post("/v1/readings", `{"device":"json","ts":1767225600,"v":1}`)
	post("/v1/readings?replace=true", `{"device":"json","ts":1767225600,"v":2}`)
	const sums = "SELECT device, sum(count), sum(sum) FROM readings_hourly GROUP BY device ORDER BY device"
	w.awaitResult(sums, "door\t2\t2\nfile\t3\t22\nhttp\t2\t2\njson\t1\t2\nline\t2\t26\nuntimed\t2\t2\n")
	w.awaitResult("SELECT sum(folded), sum(replaced) FROM batches FINAL", "7\t3\n")
	if output, _ := run("", "saltline", "status"); !strings.Contains(output, "7 resends folded, 3 values replaced") {
		t.Errorf("the status is %s", output)
	}

	w.expectRefusal(cli.ExitUsage, "--metric is empty", "delete", "file", "--metric", "")
	if output, code := run("n\n", "saltline", "delete", "http"); code == 0 || !strings.Contains(output, "2 values from 2026-01-01T00:00:00Z") {
		t.Errorf("a deletion that was refused gave %d and %s", code, output)
	}
	expect("Kafka's copy of the records expires by", "y\n", "saltline", "delete", "file", "--from", "2026-01-01T00:00:01Z")
	expect("Deleted.", "", "saltline", "delete", "line", "--metric", "m.w", "--yes", "--why", "a broken sensor")
	w.awaitResult(sums, "door\t2\t2\nfile\t2\t2\nhttp\t2\t2\njson\t1\t2\nline\t1\t21\nuntimed\t2\t2\n")
	expect("Differences: 0.", "", "saltline", "verify")
}
