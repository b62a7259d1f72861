package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/saltline/saltline/internal/app/connect"
	"github.com/saltline/saltline/internal/clickhouse/shardmap"
	"github.com/saltline/saltline/internal/testenv"
)

func TestAFrozenShardIsNamed(t *testing.T) {
	t.Parallel()
	cfg, servers := testenv.Config(t), testenv.PrivateClickHouse(t, 2)
	cfg.ClickHouse, cfg.Console.Listen = servers.Config(), testenv.FreeAddr(t)
	settings := testenv.ConfigFile(t, cfg)
	command := func(args ...string) func() string {
		return func() string {
			stdout, stderr, _ := testenv.Run(t, "saltline", append(args, "--config", settings)...)
			return stdout + stderr
		}
	}
	request := func(path string) func() string {
		return func() string {
			response, err := http.Get("http://" + cfg.Console.Listen + path)
			if err != nil {
				return err.Error()
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return string(body)
		}
	}
	if _, stderr, code := testenv.Run(t, "ingest", "migrate", "--config", settings); code != 0 {
		t.Fatal(stderr)
	}
	shards, err := connect.Cluster(cfg.ClickHouse)
	testenv.Must(t, err)
	defer shards.Close()
	layout, err := shards.Current(t.Context())
	testenv.Must(t, err)
	deviceOf := func(addr string) (device string) {
		for device = "d"; layout.Shard(layout.Owners[shardmap.HomeSlot(device)]).Addr != addr; {
			device += "d"
		}
		return device
	}
	testenv.Start(t, "saltline", "console", "--config", settings)

	// The first server is also the one that the DSN names.
	for _, place := range []int{1, 0} {
		frozen, healthy := servers.Servers[place], servers.Servers[1-place]
		// This also leaves open connections to the server that is about to freeze.
		testenv.Eventually(t, func() error {
			if body := request("/v1/metrics")() + request("/console/shards")(); strings.Contains(body, "error") || !strings.Contains(body, `"rows":[]`) {
				return fmt.Errorf("the console answers %s", body)
			}
			return nil
		})
		testenv.Must(t, syscall.Kill(frozen.Pid(), syscall.SIGSTOP))
		time.Sleep(2 * time.Second) // The console's cached answers expire.
		var asking sync.WaitGroup
		for name, ask := range map[string]func() string{
			"sql":      command("sql", "SELECT count() FROM saltline.readings"),
			"metrics":  command("devices", "metrics"),
			"the API":  request("/v1/devices"),
			"status":   request("/console/status"),
			"a device": command("query", deviceOf(frozen.Addr())),
		} {
			asking.Go(func() {
				began := time.Now()
				answer := ask()
				t.Logf("%s took %s", name, time.Since(began))
				// It takes about 5 s. The limit allows for a busy machine, and is far below any time-out of ClickHouse's.
				if !strings.Contains(answer, "ClickHouse at "+frozen.Addr()) || strings.Contains(answer, "ClickHouse at "+healthy.Addr()) || time.Since(began) > 20*time.Second {
					t.Errorf("%s, with %s frozen, took %s to say: %s", name, frozen.Addr(), time.Since(began), answer)
				}
			})
		}
		asking.Wait()
		testenv.Must(t, syscall.Kill(frozen.Pid(), syscall.SIGCONT))
	}
}
