package config

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
)

func fileOf(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), FileName)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, content string) Config {
	t.Helper()
	cfg, err := Load(fileOf(t, content), nil)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestAnEmptyFileGivesTheDefaults(t *testing.T) {
	for _, content := range []string{"", "# nothing\n", "kafka:\n", "kafka:\n  topic:\n"} {
		if cfg := mustLoad(t, content); !reflect.DeepEqual(cfg, Default()) {
			t.Errorf("%q loads as %+v", content, cfg)
		}
	}
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("SALTLINE_KAFKA_TOPIC", "variable")
	t.Setenv("SALTLINE_KAFKA_GROUP", "variable")
	t.Setenv("SALTLINE_KAFKA_BROKERS", "a:1, b:2")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.String("topic", "", "")
	flags.String("group", "not given", "")
	if err := flags.Parse([]string{"--topic=flag"}); err != nil {
		t.Fatal(err)
	}
	cfg, err := Load(fileOf(t, "kafka: {topic: file, group: file, retention: 1d12h}"),
		map[string]*pflag.Flag{"kafka.topic": flags.Lookup("topic"), "kafka.group": flags.Lookup("group")})
	want := Kafka{Brokers: []string{"a:1", "b:2"}, Topic: "flag", Group: "variable", Retention: 36 * time.Hour, Partitions: 16}
	if diff := cmp.Diff(want, cfg.Kafka); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestFind(t *testing.T) {
	t.Chdir(t.TempDir())
	if found := Find(DataDir); found != "" {
		t.Errorf("found %s in an empty folder", found)
	}
	for _, path := range []string{".saltline/saltline.yaml", "saltline.yaml"} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		if found := Find(DataDir); found != path {
			t.Errorf("found %q, want %s", found, path)
		}
	}
}

func TestErrorsNameTheKeyAndNoSecret(t *testing.T) {
	for content, want := range map[string]string{
		"kafak: {}":                                                 `unknown key "kafak" on line 1`,
		"kafka:\n  tls:\n    ca: x":                                 `unknown key "kafka.tls.ca" on line 3; the keys there are enabled, ca_file`,
		"kafka: {topic: a, topic: b}":                               `"topic" already defined`,
		"kafka: {partitions: many}":                                 `kafka.partitions: "many" is not a whole number`,
		"kafka: {partitions: 0}":                                    "kafka.partitions: must be from 1",
		"kafka: {retention: 7}":                                     `kafka.retention: "7" is not a duration`,
		"kafka: {topic: [a]}":                                       "kafka.topic: expected a single value",
		"kafka: {brokers: []}":                                      "kafka.brokers: name at least one",
		"kafka: {sasl: sesame}":                                     "kafka.sasl: expected keys and values",
		"kafka: {sasl: {password: sesame}}":                         "kafka.sasl.mechanism: must be set",
		"clickhouse: {dsn: 'http://u:sesame@h:8123'}":               "native protocol",
		"clickhouse: {dsn: 'clickhouse://u:sesame%@h'}":             "percent-encode",
		"clickhouse: {dsn: 'tcp://u:1/sesame@h'}":                   "percent-encode",
		"clickhouse: {database: 'a;b'}":                             "clickhouse.database",
		"clickhouse: {password_file: /no/such/file}":                "clickhouse.password_file: open",
		"clickhouse: {password: a, password_file: b}":               "not both",
		"kafka: {sasl: {mechanism: oauthbearer}}":                   "oauthbearer needs either",
		"kafka: {sasl: {token_file: a}}":                            "must be oauthbearer",
		"kafka: {sasl: {mechanism: aws-msk-iam, password: sesame}}": "takes no user or password",
		"kafka: {partitions: 0x10}":                                 "is not a whole number",
		"salting: {trigger: nan}":                                   "is not a number",
		"log: {level: loud}":                                        "log.level",
		"sesame":                                                    "the top level: expected keys",
	} {
		_, err := Load(fileOf(t, content), nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestSecretSources(t *testing.T) {
	secretFile := fileOf(t, "from a file\n")
	expect := func(content string, want Secret) {
		t.Helper()
		if got := mustLoad(t, content).ClickHouse.Password; got != want {
			t.Errorf("%s: got %q, want %q", content, got.Reveal(), want.Reveal())
		}
	}
	expect("clickhouse: {password: 007}", "007")
	expect("clickhouse: {password_file: "+secretFile+"}", "from a file")
	if dsn := mustLoad(t, "clickhouse: {dsn_file: "+fileOf(t, "clickhouse://other:9000")+"}").ClickHouse.DSN; dsn != "clickhouse://other:9000" {
		t.Errorf("a file did not beat the default: %s", dsn)
	}
	t.Setenv("SALTLINE_CLICKHOUSE_PASSWORD_FILE", secretFile)
	expect("clickhouse: {password: beaten}", "from a file")
	t.Setenv("SALTLINE_CLICKHOUSE_PASSWORD_FILE", "")
	t.Setenv("SALTLINE_CLICKHOUSE_PASSWORD", "from a variable")
	expect("", "from a variable")
	expect("clickhouse: {password_file: /no/such/file}", "from a variable")
}

func TestListItemsMayStartWithABraceOrABracket(t *testing.T) {
	t.Setenv("SALTLINE_KAFKA_BROKERS", "[::1]:9092,[::1]:9093")
	cfg := mustLoad(t, `mappings: [{name: a, topic: "{device}/events/rpc"}, {name: b, topic: "{site}/{device}"}]`)
	got := [][]string{cfg.Kafka.Brokers, cfg.Mappings[0].Topic, cfg.Mappings[1].Topic}
	if diff := cmp.Diff([][]string{{"[::1]:9092", "[::1]:9093"}, {"{device}/events/rpc"}, {"{site}/{device}"}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnEmptyVariableEmptiesAList(t *testing.T) {
	t.Setenv("SALTLINE_RELAY_TOPICS", "")
	if topics := mustLoad(t, "relay: {topics: [a]}").Relay.Topics; topics != nil {
		t.Errorf("got %q", topics)
	}
}

type route struct {
	Topic string            `key:"topic"`
	Limit Size              `key:"limit" default:"1KiB"`
	Tags  map[string]string `key:"tags"`
}

func (r route) Validate() error {
	if r.Topic == "" {
		return errors.New("topic: must be set")
	}
	return nil
}

func TestListsOfSections(t *testing.T) {
	type routes struct {
		Routes []route `key:"routes"`
	}
	read := func(content string) (loaded routes, err error) {
		err = load(reflect.ValueOf(&loaded).Elem(), fileOf(t, content), nil)
		return loaded, err
	}
	got, err := read("routes:\n- {topic: a, tags: &common {Site.Name: 007}}\n- {topic: b, limit: 2MB, tags: *common}")
	tags := map[string]string{"Site.Name": "007"}
	if diff := cmp.Diff([]route{{"a", 1024, tags}, {"b", 2e6, tags}}, got.Routes); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for content, want := range map[string]string{
		"routes: [{topic: a}, {}]": "routes[1].topic: must be set",
		"routes: [{topik: a}]":     `unknown key "routes[0].topik"`,
		"routes: {topic: a}":       "routes: expected a list",
	} {
		if _, err := read(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", content, err, want)
		}
	}
	t.Setenv("SALTLINE_ROUTES", `[{"topic": "c"}]`)
	if got, err := read(""); err != nil || !cmp.Equal(got.Routes, []route{{Topic: "c", Limit: 1024}}) {
		t.Errorf("from a variable: got %+v, %v", got, err)
	}
}

func TestExportAndPrintLoadBack(t *testing.T) {
	cfg := mustLoad(t, `{kafka: {brokers: [a:1, b:2], retention: 0, group: "null"}, clickhouse: {password: "#: x\n"}, log: {level: debug}}`)
	var exported, printed strings.Builder
	if err := errors.Join(cfg.Export(&exported), cfg.Print(&printed)); err != nil {
		t.Fatal(err)
	}
	if again := mustLoad(t, exported.String()); !reflect.DeepEqual(again, cfg) || strings.Contains(exported.String(), "partitions") {
		t.Errorf("exported as\n%s", &exported)
	}
	cfg.ClickHouse.Password = redacted
	if again := mustLoad(t, printed.String()); !reflect.DeepEqual(again, cfg) {
		t.Errorf("printed as\n%s", &printed)
	}
}

func TestStrayVariables(t *testing.T) {
	got := StrayVariables([]string{"SALTLINE_KAFKA_BROKER=x", "SALTLINE_KAFKA_BROKERS=x", "SALTLINE_CLICKHOUSE_PASSWORD_FILE=x", "SALTLINE_TEST_BROKERS=x", "HOME=x"})
	if !slices.Equal(got, []string{"SALTLINE_KAFKA_BROKER"}) {
		t.Errorf("got %v", got)
	}
}
