package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/embedded"
)

// ApacheCluster is a private Apache Kafka in KRaft mode. Its brokers have the
// ids that Kafka's metadata shows, from 1, and each is also a controller.
type ApacheCluster struct {
	t       testing.TB
	dir     string
	ports   []string // client:controller, as scripts/kafka.sh takes them
	brokers []*Process
}

// KafkaClasspath returns the Java class path of Apache Kafka and its client.
// Java is slow to start, so the test is skipped unless SALTLINE_TEST_APACHE_KAFKA
// is set. CI sets it for the tests that have "Apache" in their names.
func KafkaClasspath(t testing.TB) string {
	t.Helper()
	if os.Getenv("SALTLINE_TEST_APACHE_KAFKA") == "" {
		t.Skip("set SALTLINE_TEST_APACHE_KAFKA=1 to run this on Apache Kafka; it needs Java and Maven")
	}
	fetch := exec.Command(kafkaScript(t), "classpath")
	fetch.Stderr = os.Stderr
	classpath, err := fetch.Output()
	Must(t, err)
	return strings.TrimSpace(string(classpath))
}

// ApacheKafka starts a cluster of 1 or 3 brokers, and returns it with settings
// for it. It skips the test as [KafkaClasspath] does.
func ApacheKafka(t testing.TB, brokers int) (*ApacheCluster, config.Kafka) {
	t.Helper()
	KafkaClasspath(t)
	cluster := &ApacheCluster{t: t, dir: t.TempDir(), brokers: make([]*Process, brokers)}
	var addresses []string
	for range brokers {
		client := freePort(t)
		cluster.ports = append(cluster.ports, fmt.Sprintf("%d:%d", client, freePort(t)))
		addresses = append(addresses, embedded.Loopback(client))
	}
	// None is ready until a majority runs.
	for i := range brokers {
		cluster.spawn(i + 1)
	}
	for _, broker := range cluster.brokers {
		broker.WaitFor(kafkaStarted)
	}
	cfg := kafkaConfig(addresses)
	awaitBrokers(t, cfg)
	return cluster, cfg
}

// awaitBrokers waits until each broker lists all of them. Until then, a topic could be given too few replicas.
func awaitBrokers(t testing.TB, cfg config.Kafka) {
	t.Helper()
	client := KafkaClient(t, cfg)
	defer client.Close()
	for _, broker := range client.SeedBrokers() {
		Eventually(t, func() error {
			metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), broker)
			if err == nil && len(metadata.Brokers) < len(cfg.Brokers) {
				err = fmt.Errorf("a broker knows of %d of the %d", len(metadata.Brokers), len(cfg.Brokers))
			}
			return err
		})
	}
}

const kafkaStarted = "Kafka Server started"

// Kill ends a broker with SIGKILL.
func (c *ApacheCluster) Kill(id int) { c.brokers[id-1].Kill() }

// Restart starts a killed broker on its folder and ports, and waits until it serves.
func (c *ApacheCluster) Restart(id int) {
	c.t.Helper()
	c.spawn(id)
	c.brokers[id-1].WaitFor(kafkaStarted)
}

func (c *ApacheCluster) spawn(id int) {
	args := append([]string{"node", filepath.Join(c.dir, strconv.Itoa(id)), strconv.Itoa(id)}, c.ports...)
	c.brokers[id-1] = StartCommand(c.t, exec.Command(kafkaScript(c.t), args...))
}

func kafkaScript(t testing.TB) string { return filepath.Join(checkoutRoot(t), "scripts", "kafka.sh") }
