package main

import (
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/listen"
	"github.com/saltline/saltline/internal/input/gateway"
)

func newServeCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Take readings over HTTP, InfluxDB's write API and MQTT",
		Long: `Run the gateway. It acknowledges a reading only once Kafka has it, and salts
the devices that would make a partition hot. On SIGINT or SIGTERM it finishes
what is under way and exits.`,
		Example: `  producer serve
  producer serve --listen 0.0.0.0:8080 --mqtt-listen 0.0.0.0:1883
  producer serve --mqtt-listen off --mqtt-bridge broker.lan:1883`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			g, err := gateway.Open(command.Context(), app.Config, listen.NewRegistry(), app.Log)
			if err != nil {
				return err
			}
			go gateway.LimitMemory(command.Context(), app.Config) // It ends with the process.
			return g.Run(command.Context())
		},
	}
	app.Bind(command, "listen", "gateway.listen")
	app.Bind(command, "mqtt-listen", "mqtt.listen")
	app.Bind(command, "mqtt-bridge", "mqtt.bridge.broker")
	app.Bind(command, "access", "access.mode")
	return command
}
