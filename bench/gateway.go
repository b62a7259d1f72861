package main

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/reading"
)

const (
	// batchValues makes a batch 5,000 readings of 4 values, the default of InfluxDB's Go client.
	batchValues      = 20_000
	batchConnections = 8
)

// feeding makes a contender that fills a topic of its own. What arrives there is then stored and checked, untimed.
func (r *rig) feeding(name string, w workload, feed func(config.Config) (result, error)) contender {
	want := w.totals()
	return contender{name, func() (measured result, err error) {
		err = r.withTopic(w, func(cfg config.Config) error {
			if measured, err = feed(cfg); err != nil {
				return err
			}
			b := backlog{rig: r, workload: w, config: cfg, want: want}
			_, err = b.into("", b.ingest).run()
			return err
		})
		measured.readings = w.readings
		return measured, err
	}}
}

// serving is feeding through 'producer serve'.
func (r *rig) serving(name string, w workload, load func(config.Config) error) contender {
	return r.feeding(name, w, func(cfg config.Config) (measured result, err error) {
		gateway, err := r.startGateway(&cfg)
		if err != nil {
			return measured, err
		}
		defer gateway.kill()
		started := time.Now()
		err = load(cfg)
		measured.took = time.Since(started)
		err = errors.Join(err, gateway.stop(&measured))
		return measured, err
	})
}

// startGateway sets free addresses in cfg, and returns once the gateway is ready on them.
func (r *rig) startGateway(cfg *config.Config) (gateway *process, err error) {
	for _, address := range []*string{&cfg.Gateway.Listen, &cfg.MQTT.Listen} {
		if *address, err = r.freeAddress(); err != nil {
			return nil, err
		}
	}
	if gateway, err = r.start(*cfg, "producer", "serve"); err != nil {
		return nil, err
	}
	err = gateway.await("the gateway", func() bool {
		response, err := http.Get("http://" + cfg.Gateway.Listen + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	if err != nil {
		gateway.kill()
	}
	return gateway, err
}

// bareProducer has its keys and values made beforehand, so it parses and encodes nothing.
func (r *rig) bareProducer(w workload) contender {
	var partitions []int32
	pairs := w.render(1, func(dst []byte, next *reading.Reading) []byte {
		record := workload{partitions: w.partitions}.record(next) // In the gateway's spelling.
		partitions = append(partitions, record.Partition)
		return append(append(append(dst, byte(len(record.Key))), record.Key...), record.Value...)
	})
	return r.feeding("bare franz-go producer", w, func(cfg config.Config) (result, error) {
		started := time.Now()
		err := r.produce(cfg, func(yield func(*kgo.Record) bool) {
			for i, pair := range pairs {
				yield(&kgo.Record{Key: pair[1 : 1+pair[0]], Value: pair[1+pair[0]:], Partition: partitions[i]})
			}
		})
		return result{took: time.Since(started)}, err
	})
}

func (r *rig) posting(name, path string, w workload, bodies [][]byte, connections int) contender {
	return r.serving(name, w, func(cfg config.Config) error { return postAll(r.ctx, cfg.Gateway.Listen, path, bodies, connections) })
}

func (r *rig) batchedJSON(w workload) contender {
	return r.posting("gateway, batched JSON", "/v1/readings", w, w.render(batchValues/max(w.values, 4), w.appendJSONLine), batchConnections)
}

// sending times 'producer send' from its start to its exit.
func (r *rig) sending(file string, w workload, header string, format func([]byte, *reading.Reading) []byte) (contender, error) {
	path := filepath.Join(r.dir, file)
	if err := w.writeFile(path, header, format); err != nil {
		return contender{}, err
	}
	return r.feeding("producer send "+file, w, func(cfg config.Config) (result, error) {
		started := time.Now()
		send, err := r.start(cfg, "producer", "send", path)
		if err != nil {
			return result{}, err
		}
		cpu, err := send.wait()
		return result{took: time.Since(started), cpu: cpu}, err
	}), nil
}

func gatewayCase(r *rig) error {
	w := standard(r.readings / 2)
	csv, csvErr := r.sending("readings.csv", w, csvHeader, appendCSVLine)
	ndjson, ndjsonErr := r.sending("readings.ndjson", w, "", w.appendJSONLine)
	if err := errors.Join(csvErr, ndjsonErr); err != nil {
		return err
	}
	lines := r.posting("gateway, line protocol", "/api/v2/write", w, w.render(batchValues/w.values, appendInfluxLine), batchConnections)
	results, err := compare(r.runs, r.bareProducer(w), r.batchedJSON(w), lines, csv, ndjson)
	if err != nil {
		return err
	}
	bare, json, influx := results[0], results[1], results[2]
	target{0.55, 0.8, "x"}.report("batched JSON against the bare producer", json.rate()/bare.rate())
	target{0.55, 0.8, "x"}.report("line protocol against the bare producer", influx.rate()/bare.rate())
	target{0.8, 1, "x"}.report("send of CSV against batched JSON", results[3].rate()/json.rate())
	target{0.8, 1, "x"}.report("send of NDJSON against batched JSON", results[4].rate()/json.rate())
	target{256, 128, " MB"}.report("memory of the gateway", max(json.peakMB, influx.peakMB))
	return nil
}

// emptyHandlerVariable makes this program the empty handler, in a process of its own like the gateway.
const emptyHandlerVariable = "BENCH_EMPTY_HANDLER"

func serveEmptyHandler(address string) error {
	return http.ListenAndServe(address, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

// rival makes a contender that runs another server on a free address.
func (r *rig) rival(name string, w workload, command func(address string) (*exec.Cmd, error), load func(address string) error) contender {
	return contender{name, func() (result, error) {
		address, err := r.freeAddress()
		if err != nil {
			return result{}, err
		}
		cmd, err := command(address)
		if err != nil {
			return result{}, err
		}
		server, err := r.startCommand(cmd)
		if err != nil {
			return result{}, err
		}
		defer server.kill()
		if err := server.awaitPort(address); err != nil {
			return result{}, err
		}
		started := time.Now()
		err = load(address)
		return result{readings: w.readings, took: time.Since(started)}, err
	}}
}

func singleCase(r *rig) error {
	const connections = 256
	w := standard(r.readings / 16)
	bodies := w.render(1, w.appendJSON)
	empty := r.rival("empty net/http handler", w, func(address string) (*exec.Cmd, error) {
		self, err := os.Executable()
		command := exec.CommandContext(r.ctx, self)
		command.Env = append(os.Environ(), emptyHandlerVariable+"="+address)
		return command, err
	}, func(address string) error { return postAll(r.ctx, address, "/v1/readings", bodies, connections) })
	up := r.onUp(w, func(cfg config.Config) error {
		return postAll(r.ctx, cfg.Gateway.Listen, "/v1/readings", bodies, connections)
	})
	results, err := compare(r.runs, empty, r.posting("gateway, one reading a request", "/v1/readings", w, bodies, connections), up)
	if err == nil {
		target{0.4, 0.7, "x"}.report("single readings against the empty handler", results[1].rate()/results[0].rate())
		target{0.35, 0.6, "x"}.report("the same on 'saltline up'", results[2].rate()/results[0].rate())
	}
	return err
}
