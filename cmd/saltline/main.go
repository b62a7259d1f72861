// Command saltline runs the whole pipeline on one machine, and operates and queries any deployment.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
)

func main() {
	app := cli.New(&cobra.Command{
		Use:   "saltline",
		Short: "Run, operate and query the pipeline",
		Long:  "saltline runs the whole pipeline on one machine, and operates and queries any deployment.",
		Example: `  saltline demo
  saltline up
  saltline sql 'SELECT count() FROM saltline.readings'`,
	})
	os.Exit(app.Main(
		newDemoCommand(app),
		newUpCommand(app),
		newBackupCommand(app),
		newRestoreCommand(app),
		newConsoleCommand(app),
		newQueryCommand(app),
		newDevicesCommand(app),
		newSQLCommand(app),
		newShardsCommand(app),
		newTopCommand(app),
		newSaltCommand(app),
		newPlanCommand(app),
		newTokenCommand(app),
		newStatusCommand(app),
		newDeadCommand(app),
		newVerifyCommand(app),
		newDeleteCommand(app),
	))
}
