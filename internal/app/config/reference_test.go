package config

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite docs/settings.md")

const (
	referenceFile = "../../../docs/settings.md"
	referenceHead = `# Settings

<!-- Generated from internal/app/config by 'go generate ./internal/app/config'. -->

All three commands take the same settings. A flag beats a variable, which beats the file, which beats the default.

| source | form |
|---|---|
| flag | See the command's ´--help´ |
| variable | ´SALTLINE_´ and the key in capitals, with underscores for dots: ´SALTLINE_KAFKA_TLS_CA_FILE´. Write a list as ´a,b´ or as JSON |
| file | YAML, from ´--config FILE´, else ´./saltline.yaml´, else ´.saltline/saltline.yaml´. An unknown key is an error |

´´´yaml
kafka:
  brokers: [kafka-1:9092, kafka-2:9092]
clickhouse:
  dsn: clickhouse://saltline@clickhouse:9000
  password_file: /run/secrets/clickhouse
´´´

´--check-config´ validates the settings and prints those in force.

- A **duration** is ´250ms´, ´90s´, ´12h´ or ´7d´. A **size** is ´4096´, ´512KiB´ or ´1.5GB´.
- A **secret** is redacted wherever it is printed. Add ´_file´ to its key, or ´_FILE´ to its variable, to read it from a file.
`
)

func TestReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(referenceHead, "´", "`"))
	for _, section := range fields(reflect.TypeFor[Config](), "") {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n| key | type | default | meaning |\n|---|---|---|---|\n", section.Key, section.Doc)
		writeRows(t, &page, section)
	}
	if *update {
		if err := os.WriteFile(referenceFile, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if current, _ := os.ReadFile(referenceFile); string(current) != page.String() {
		t.Error("docs/settings.md is out of date: run 'go generate ./internal/app/config'")
	}
}

func writeRows(t *testing.T, page *strings.Builder, setting Setting) {
	if isSection(setting.typ) {
		for _, field := range fields(setting.typ, setting.Key) {
			writeRows(t, page, field)
		}
		return
	}
	if setting.Doc == "" {
		t.Errorf("%s has no doc tag", setting.Key)
	}
	kind, value := setting.Type(), setting.Default
	if setting.confidential() {
		kind = "secret"
	}
	if value != "" {
		value = "`" + value + "`"
	}
	doc := strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`).Replace(setting.Doc)
	fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", setting.Key, kind, value, doc)
	if isCollection(setting.typ) && isSection(setting.typ.Elem()) {
		writeRows(t, page, Setting{Key: setting.Key + "[]", typ: setting.typ.Elem()})
	}
}
