package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/config"
	"github.com/saltline/saltline/internal/local/stack"
)

func newBackupCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "backup DIR",
		Short: "Back up the data of 'saltline up'",
		Long: `Copy all the data of 'saltline up', as of one moment, into a new folder: readings, hourly figures,
dead letters, devices, tokens, salt rules and settings. 'saltline up' may be running, and goes on taking readings.`,
		Example: `  saltline backup /backups/saltline-monday
  saltline backup --data /var/lib/saltline /backups/saltline-monday`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			dataDir := dataFolder(app, command)
			backup, err := stack.TakeBackup(command.Context(), dataDir, args[0])
			if err == nil {
				fmt.Fprintf(command.OutOrStdout(), "Backed up %s as of %s to %s (%s).\n",
					dataDir, backup.Taken.Format(time.RFC3339), args[0], humanize.Bytes(backup.Bytes()))
			}
			return err
		},
	}
	command.Flags().StringVar(&app.DataDir, "data", config.DataDir, "data `folder` to back up")
	return command
}

func newRestoreCommand(app *cli.App) *cobra.Command {
	var replace bool
	command := &cobra.Command{
		Use:   "restore DIR",
		Short: "Restore a backup of 'saltline up'",
		Long: `Check a backup and copy it into a data folder. If that holds data already, --replace moves it aside,
and deletes nothing. A 'saltline up' that runs on the folder starts again by itself on the restored data.`,
		Example: `  saltline restore /backups/saltline-monday
  saltline restore --replace /backups/saltline-monday
  saltline restore --data /tmp/trial /backups/saltline-monday`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			backup, err := stack.OpenBackup(args[0])
			if err != nil {
				return err
			}
			dataDir, taken, out := dataFolder(app, command), backup.Taken.Format(time.RFC3339), command.OutOrStdout()
			if stack.IsDataFolder(dataDir) && !replace {
				return cli.Usagef("%s holds data: add --replace to take it back to %s, or name a new folder with --data", dataDir, taken)
			}
			done, err := backup.Restore(command.Context(), dataDir)
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "Restored %s as of %s.\n", dataDir, taken)
			if done.Previous != "" {
				fmt.Fprintf(out, "Its earlier data is in %s. Delete that when you no longer need it.\n", done.Previous)
			}
			if done.Restarted {
				fmt.Fprintln(out, "'saltline up' has started again. Check it with 'saltline verify'.")
			} else {
				fmt.Fprintf(out, "Start 'saltline up --data %s', and check it with 'saltline verify'.\n", dataDir)
			}
			return nil
		},
	}
	command.Flags().StringVar(&app.DataDir, "data", config.DataDir, "data `folder` to restore into")
	command.Flags().BoolVar(&replace, "replace", false, "replace the folder's data, which is moved aside")
	return command
}

// dataFolder is the one that --data names, or else the one whose settings file is in use.
func dataFolder(app *cli.App, command *cobra.Command) string {
	if dir := filepath.Dir(app.ConfigFile); !command.Flags().Changed("data") && app.ConfigFile != "" && stack.IsDataFolder(dir) {
		return dir
	}
	return app.DataDir
}
