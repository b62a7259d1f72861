// Command ingest stores the readings of a Kafka topic in ClickHouse, exactly once.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
)

func main() {
	app := cli.New(&cobra.Command{
		Use:     "ingest",
		Short:   "Store readings from Kafka in ClickHouse",
		Long:    "ingest stores the readings of a Kafka topic in ClickHouse, exactly once.",
		Example: `  ingest run --config /etc/saltline/saltline.yaml`,
	})
	os.Exit(app.Main(
		newRunCommand(app),
		newMigrateCommand(app),
		newResumeCommand(app),
	))
}
