// Command producer puts readings into Kafka: from devices, from files or from a simulated fleet.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
)

func main() {
	app := cli.New(&cobra.Command{
		Use:   "producer",
		Short: "Put readings into Kafka",
		Long:  "producer puts readings into Kafka: from devices, from files or from a simulated fleet.",
		Example: `  producer serve
  producer send history.csv`,
	})
	os.Exit(app.Main(
		newServeCommand(app),
		newSendCommand(app),
		newRelayCommand(app),
		newSimulateCommand(app),
	))
}
