package publisher_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/testenv"
)

func TestTheLibrariesLinkNothingOfTheCommands(t *testing.T) {
	t.Parallel()
	listing, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".", "../sinks", "../consumers").Output()
	testenv.Must(t, err)
	for line := range strings.Lines(string(listing)) {
		names := strings.Fields(line)
		for _, unwanted := range []string{"github.com/spf13/cobra", "github.com/spf13/viper", "time/tzdata"} {
			// The ClickHouse driver embeds the time zones itself.
			if slices.Contains(names[1:], unwanted) && names[0] != "github.com/ClickHouse/clickhouse-go/v2" {
				t.Errorf("%s imports %s", names[0], unwanted)
			}
		}
	}
}
