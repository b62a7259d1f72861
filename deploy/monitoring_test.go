package deploy_test

//go:generate go test -run TestMetrics/reference -update

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.yaml.in/yaml/v3"

	"github.com/saltline/saltline/internal/admin/console"
	"github.com/saltline/saltline/internal/ingest"
	"github.com/saltline/saltline/internal/input/gateway"
	"github.com/saltline/saltline/internal/input/relay"
	"github.com/saltline/saltline/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/metrics.md")

const referenceHead = `# Metrics

<!-- Generated from the registered collectors by 'go generate ./deploy'. -->

Each service serves ´/metrics´ on its listener, along with Go's and the process's own metrics. Only the gateway's name devices,
so only those need a [token](access.md) off loopback. Under ´saltline up´, the gateway's listener serves those of ´ingest´ too. [Alerts and a dashboard](runbook.md) are in ´deploy/´.
`

type metric struct {
	kind, help string
	labels     []string
}

type service struct {
	heading string
	metrics map[string]metric
}

// services opens each service with every input on, and returns what it registers.
func services(t *testing.T) []service {
	cfg, log := testenv.Config(t), slog.New(slog.DiscardHandler)
	cfg.Gateway.Listen, cfg.MQTT.Listen, cfg.Console.Listen = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	cfg.MQTT.Bridge.Broker, cfg.Relay.Topics = testenv.FreeAddr(t), []string{"source"}
	gatewayMetrics, relayMetrics := prometheus.NewRegistry(), prometheus.NewRegistry()
	ingestMetrics, consoleMetrics := prometheus.NewRegistry(), prometheus.NewRegistry()

	g, err := gateway.Open(t.Context(), cfg, gatewayMetrics, log)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, g.Close(t.Context())) }()
	_, err = relay.New(cfg, g.Publisher(), relayMetrics, log)
	testenv.Must(t, err)
	member, err := ingest.New(cfg, ingestMetrics, log)
	testenv.Must(t, err)
	defer member.Close()
	c, err := console.Open(t.Context(), cfg, consoleMetrics, log)
	testenv.Must(t, err)
	ended, end := context.WithCancel(t.Context())
	end()
	defer func() { testenv.Must(t, c.Run(ended)) }()

	return []service{
		{"producer serve", describe(t, gatewayMetrics)},
		{"producer relay\n\nIt has the `saltline_publisher_` and `saltline_salting_` metrics too.", describe(t, relayMetrics)},
		{"ingest run", describe(t, ingestMetrics)},
		{"saltline console", describe(t, consoleMetrics)},
	}
}

// describe reads the descriptions, since a metric that has no series yet is not gathered.
func describe(t *testing.T, registry *prometheus.Registry) map[string]metric {
	families, err := registry.Gather()
	testenv.Must(t, err)
	kinds := make(map[string]string)
	for _, family := range families {
		kinds[family.GetName()] = strings.ToLower(family.GetType().String())
	}
	descs := make(chan *prometheus.Desc)
	go func() {
		registry.Describe(descs)
		close(descs)
	}()
	fields := regexp.MustCompile(`fqName: "(\w+)", help: ("(?:[^"\\]|\\.)*").* constLabels: \{(.*)\}, variableLabels: \{(.*)\}\}`)
	metrics := make(map[string]metric)
	for desc := range descs {
		match := fields.FindStringSubmatch(desc.String())
		name, kind := match[1], kinds[match[1]]
		if kind == "" && strings.HasSuffix(name, "_total") {
			kind = "counter"
		} else if kind == "" {
			kind = "gauge"
		}
		help, err := strconv.Unquote(match[2])
		testenv.Must(t, err)
		labels := regexp.MustCompile(`="[^"]*"`).ReplaceAllString(match[3]+","+match[4], "")
		metrics[name] = metric{kind, help, strings.FieldsFunc(labels, func(r rune) bool { return r == ',' })}
	}
	return metrics
}

func TestMetrics(t *testing.T) {
	all := services(t)

	t.Run("reference is current", func(t *testing.T) {
		const file = "../docs/metrics.md"
		page := strings.ReplaceAll(referenceHead, "´", "`")
		for _, s := range all {
			page += fmt.Sprintf("\n## %s\n\n| metric | type | labels | meaning |\n|---|---|---|---|\n", s.heading)
			for _, name := range slices.Sorted(maps.Keys(s.metrics)) {
				m := s.metrics[name]
				page += fmt.Sprintf("| `%s` | %s | %s | %s |\n", name, m.kind, strings.Join(m.labels, ", "), m.help)
			}
		}
		if *update {
			testenv.Must(t, os.WriteFile(file, []byte(page), 0o644))
		}
		if string(read(t, file)) != page {
			t.Error("docs/metrics.md is out of date: run go generate ./deploy")
		}
	})

	t.Run("named by alerts and the dashboard exist", func(t *testing.T) {
		labelsOf := make(map[string][]string)
		for _, s := range all {
			for name, m := range s.metrics {
				if m.kind == "histogram" {
					labelsOf[name+"_bucket"], labelsOf[name+"_sum"], labelsOf[name+"_count"] = append(m.labels, "le"), m.labels, m.labels
				} else {
					labelsOf[name] = m.labels
				}
			}
		}
		expressions := dashboardExpressions(t)
		for _, rule := range alerts(t) {
			expressions = append(expressions, rule.Expr)
		}
		for _, expression := range expressions {
			checkNames(t, expression, labelsOf)
		}
	})
}

func checkNames(t *testing.T, expression string, labelsOf map[string][]string) {
	labels, names := []string{"instance"}, regexp.MustCompile(`saltline\w+`).FindAllString(expression, -1)
	if len(names) == 0 {
		t.Errorf("%s names none of our metrics", expression)
	}
	for _, name := range names {
		own, exists := labelsOf[name]
		if labels = append(labels, own...); !exists {
			t.Errorf("no service has the metric %s, in %s", name, expression)
		}
	}
	for _, match := range regexp.MustCompile(`(?:by \(|\{)(\w+)`).FindAllStringSubmatch(expression, -1) {
		if !slices.Contains(labels, match[1]) {
			t.Errorf("there is no label %s in %s", match[1], expression)
		}
	}
}

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

func alerts(t *testing.T) []rule {
	var file struct{ Groups []struct{ Rules []rule } }
	testenv.Must(t, yaml.Unmarshal(read(t, "prometheus/alerts.yml"), &file))
	return file.Groups[0].Rules
}

func dashboardExpressions(t *testing.T) (expressions []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testenv.Must(t, json.Unmarshal(read(t, "grafana/dashboards/saltline.json"), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			expressions = append(expressions, target.Expr)
		}
	}
	if len(expressions) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return expressions
}

func TestEachAlertHasARunbookEntryAndATest(t *testing.T) {
	runbook, tests := string(read(t, "../docs/runbook.md")), string(read(t, "prometheus/alerts_test.yml"))
	for _, rule := range alerts(t) {
		if !strings.HasSuffix(rule.Annotations["runbook_url"], "/docs/runbook.md#"+strings.ToLower(rule.Alert)) || !strings.Contains(runbook, "\n## "+rule.Alert+"\n") {
			t.Errorf("%s does not link to its own entry of docs/runbook.md", rule.Alert)
		}
		if !strings.Contains(tests, strconv.Quote(rule.Alert)) {
			t.Errorf("%s fires in no test", rule.Alert)
		}
	}
}

func TestPromtoolAcceptsEverything(t *testing.T) {
	promtool := testenv.Program(t, "promtool")
	// As recording rules, the dashboard's queries get parsed too.
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, expression := range dashboardExpressions(t) {
		rules += fmt.Sprintf("  - {record: q%d, expr: %q}\n", i, strings.ReplaceAll(expression, "$__rate_interval", "2m"))
	}
	queries := filepath.Join(t.TempDir(), "dashboard.yml")
	testenv.Must(t, os.WriteFile(queries, []byte(rules), 0o600))
	for _, args := range [][]string{
		{"check", "config", "prometheus/prometheus.yml"}, {"test", "rules", "prometheus/alerts_test.yml"}, {"check", "rules", queries},
	} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}

func TestComposeServesWhatIsScraped(t *testing.T) {
	var (
		compose struct {
			Services map[string]struct {
				Environment map[string]string
				Volumes     []string
			}
		}
		scrapes struct {
			Jobs []struct {
				Targets []struct {
					Names []string
					Port  string
				} `yaml:"dns_sd_configs"`
			} `yaml:"scrape_configs"`
		}
	)
	testenv.Must(t, yaml.Unmarshal(read(t, "redpanda.yaml"), &compose))
	testenv.Must(t, yaml.Unmarshal(read(t, "prometheus/prometheus.yml"), &scrapes))
	for _, job := range scrapes.Jobs {
		name, port := job.Targets[0].Names[0], job.Targets[0].Port
		if listen := compose.Services[name].Environment["SALTLINE_"+strings.ToUpper(name)+"_LISTEN"]; listen != "0.0.0.0:"+port {
			t.Errorf("%s is scraped on port %s, and listens on %q", name, port, listen)
		}
	}
	for _, volume := range slices.Concat(compose.Services["prometheus"].Volumes, compose.Services["grafana"].Volumes) {
		if source, _, _ := strings.Cut(volume, ":"); strings.HasPrefix(source, "./") {
			_, err := os.Stat(source)
			testenv.Must(t, err)
		}
	}
}
