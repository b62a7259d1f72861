package cli_test

import (
	"os"
	"testing"

	"github.com/saltline/saltline/internal/app/cli"
)

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		`plain "é" 温度 \`:   `plain "é" 温度 \`,
		"a\tb\r\n\x1b[0m":  `a\tb\r\n\x1b[0m`,
		"\u009b\u202e\xff": `\u009b\u202e\xff`,
	} {
		if got := cli.Safe(text); got != want {
			t.Errorf("Safe(%q) = %s", text, got)
		}
	}
}

func ExampleTable() {
	table := cli.NewTable("device", "readings")
	table.Row("温度-1", "12")
	table.Row("pump\a", "1,450")
	_ = table.Print(os.Stdout)
	// Output:
	// device  readings
	// ──────  ────────
	// 温度-1        12
	// pump\a     1,450
}
