package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestSecretsNeverPrint(t *testing.T) {
	for _, dsn := range []DSN{
		"clickhouse://u:sesame@h:9000/db", "clickhouse://h:9000?username=u&password=sesame",
		"clickhouse://u:1/sesame@h", "clickhouse://u:#sesame@h", "u:sesame@h", "clickhouse://u:%sesame@h",
	} {
		cfg := Default()
		cfg.ClickHouse.DSN, cfg.ClickHouse.Password = dsn, "sesame"
		var out strings.Builder
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			fmt.Fprintf(&out, verb, cfg.ClickHouse)
		}
		for _, format := range []string{"text", "json"} {
			Log{Format: format}.Logger(&out).Info("settings", "all", cfg.ClickHouse, "dsn", dsn, "password", cfg.ClickHouse.Password)
		}
		if err := cfg.Print(&out); err != nil || strings.Contains(out.String(), "sesame") {
			t.Errorf("%v\n%s", err, &out)
		}
	}
	if got := DSN("clickhouse://u:sesame@h:9000/db?secure=true").String(); got != "clickhouse://u:REDACTED@h:9000/db?secure=true" {
		t.Errorf("got %s", got)
	}
}
