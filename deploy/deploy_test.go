// Package deploy_test checks the deployment files as far as can be done without
// a container engine, a cluster or a running systemd.
package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/saltline/saltline/internal/testenv"
)

var serviceNames = []string{"gateway", "ingest", "console"}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return content
}

// expectAccepted runs a command line under --check-config, which also warns of
// any variable that names no setting.
func expectAccepted(t *testing.T, line, environment []string) {
	t.Helper()
	command := testenv.Command(t, line[0], append(line[1:], "--check-config")...)
	command.Env = append(command.Env, environment...)
	if process := testenv.StartCommand(t, command); process.Wait() != 0 || process.Stderr() != "" {
		t.Errorf("%s: %s", line, process.Stderr())
	}
}

type composeFile struct {
	Services map[string]struct {
		Command, Ports []string
		Environment    map[string]string
	}
}

func readCompose(t *testing.T) (compose composeFile) {
	t.Helper()
	testenv.Must(t, yaml.Unmarshal(read(t, "redpanda.yaml"), &compose))
	return compose
}

// rpk picks "--set KEY=VALUE" out of its arguments, and hands any flag that it
// does not know to the broker, which exits. See start.go in rpk's source.
func TestRpkKnowsEveryFlagAndWritesAreSynced(t *testing.T) {
	known := []string{"--kafka-addr", "--advertise-kafka-addr", "--smp", "--memory", "--mode", "--unsafe-bypass-fsync"}
	given := map[string]string{}
	for arguments := readCompose(t).Services["redpanda"].Command[2:]; len(arguments) > 0; arguments = arguments[1:] {
		isProperty := arguments[0] == "--set" && len(arguments) > 1
		if isProperty {
			arguments = arguments[1:]
		}
		name, value, _ := strings.Cut(arguments[0], "=")
		if given[name] = value; !isProperty && !slices.Contains(known, name) {
			t.Errorf("rpk would hand %s to the broker", arguments[0])
		}
	}
	for name, want := range map[string]string{"--unsafe-bypass-fsync": "false", "redpanda.write_caching_default": "false", "redpanda.enable_sasl": "true"} {
		if given[name] != want {
			t.Errorf("%s is %q, want %s", name, given[name], want)
		}
	}
}

func TestTheClickHouseUserMayGrant(t *testing.T) {
	if readCompose(t).Services["clickhouse"].Environment["CLICKHOUSE_DEFAULT_ACCESS_MANAGEMENT"] != "1" {
		t.Error("the image's entry point leaves access management off")
	}
}

func TestComposeServices(t *testing.T) {
	compose := readCompose(t)
	for name, service := range compose.Services {
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
		}
	}
	for _, name := range serviceNames {
		var environment []string
		for variable, value := range compose.Services[name].Environment {
			environment = append(environment, variable+"="+value)
		}
		expectAccepted(t, compose.Services[name].Command, environment)
	}
}

func TestComposeIsValidAndNeedsPasswords(t *testing.T) {
	compose := testenv.Program(t, "docker-compose")
	for password, valid := range map[string]bool{"secret": true, "": false} {
		check := exec.Command(compose, "--file", "redpanda.yaml", "config", "--quiet")
		check.Env = append(os.Environ(), "KAFKA_PASSWORD="+password, "CLICKHOUSE_PASSWORD="+password, "GRAFANA_PASSWORD="+password)
		if output, err := check.CombinedOutput(); (err == nil) != valid {
			t.Errorf("with the password %q: %v\n%s", password, err, output)
		}
	}
}

func TestKubernetesSettings(t *testing.T) {
	var configMap struct{ Data map[string]string }
	testenv.Must(t, yaml.Unmarshal(read(t, "kubernetes/settings.yaml"), &configMap))
	settings := filepath.Join(t.TempDir(), "saltline.yaml")
	testenv.Must(t, os.WriteFile(settings, []byte(configMap.Data["saltline.yaml"]), 0o600))
	for _, name := range serviceNames {
		command := regexp.MustCompile(`command: \[(\w+), (\w+), --config`).FindStringSubmatch(string(read(t, "kubernetes/"+name+".yaml")))
		expectAccepted(t, []string{command[1], command[2], "--config", settings}, nil)
	}
}

func TestSystemdUnits(t *testing.T) {
	analyze := testenv.Program(t, "systemd-analyze")
	binaries := filepath.Dir(testenv.Binary(t, "producer"))
	testenv.Binary(t, "ingest")
	testenv.Binary(t, "saltline")
	for _, service := range serviceNames {
		name := "saltline-" + service + ".service"
		unit := filepath.Join(t.TempDir(), name)
		testenv.Must(t, os.WriteFile(unit, []byte(strings.ReplaceAll(string(read(t, "systemd/"+name)), "/usr/local/bin", binaries)), 0o644))
		if output, err := exec.Command(analyze, "verify", unit).CombinedOutput(); err != nil || strings.Contains(string(output), name) {
			t.Errorf("%s: %v\n%s", name, err, output)
		}
	}
}
