// Package cli is what the three commands share: loading settings, logging,
// signals, exit codes and output that is safe for a terminal.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/config"
)

// App is one binary. Its fields are set by the time a command's RunE is called.
type App struct {
	Config config.Config
	Log    *slog.Logger
	// ConfigFile is the file that Config was read from, or "".
	ConfigFile string
	// DataDir is the last place searched for ConfigFile. A command may bind a flag to it.
	DataDir string

	root        *cobra.Command
	checkConfig bool
	started     bool // the command line was understood
}

// errChecked ends a run under --check-config before the command itself starts.
var errChecked = errors.New("settings checked")

// New makes an App of a root command that has only its name and help.
func New(root *cobra.Command) *App {
	app := &App{root: root, DataDir: config.DataDir}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRunE = app.prepare
	root.SetUsageTemplate(root.UsageTemplate() + "{{if not .HasParent}}\n" + exitCodesHelp + "\n{{end}}")
	flags := root.PersistentFlags()
	flags.StringVar(&app.ConfigFile, "config", "", "settings `file` (default ./saltline.yaml, else .saltline/saltline.yaml)")
	flags.BoolVar(&app.checkConfig, "check-config", false, "validate the settings, print those in force and exit")
	bind(flags, "brokers", "kafka.brokers")
	bind(flags, "log-level", "log.level")
	return app
}

// Main runs the command that the process's arguments name, and returns the exit
// code. The first SIGINT or SIGTERM cancels the command's context; a second one
// ends the process.
func (a *App) Main(commands ...*cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return a.Run(ctx, os.Args[1:], commands...)
}

// Run is Main with the context and arguments given.
func (a *App) Run(ctx context.Context, args []string, commands ...*cobra.Command) int {
	a.root.AddCommand(commands...)
	a.root.SetVersionTemplate(a.root.Name() + " {{.Version}}\n")
	a.root.SetArgs(args)
	complete(a.root)

	command, err := a.root.ExecuteContextC(ctx)
	if err == nil || errors.Is(err, errChecked) {
		return ExitOK
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		a.root.PrintErrf("%s: interrupted\n", a.root.Name())
		return ExitInterrupted
	}
	if !a.started {
		err = Exit(ExitUsage, err)
	}
	code := exitCode(err)
	a.root.PrintErrf("%s: %s\n", a.root.Name(), safeLines(err.Error()))
	if code == ExitUsage {
		a.root.PrintErrf("Run '%s --help' for usage.\n", command.CommandPath())
	}
	return code
}

// complete gives every command --version, says which arguments it wanted, and makes
// a mistyped subcommand an error where cobra would print help and succeed.
func complete(command *cobra.Command) {
	command.Version = Version()
	if check := command.Args; check != nil && !command.HasSubCommands() {
		command.Args = func(command *cobra.Command, args []string) error {
			if check(command, args) != nil {
				return fmt.Errorf("got %s, and the usage is: %s", english.Plural(len(args), "argument", ""), command.UseLine())
			}
			return nil
		}
	}
	if !command.Runnable() {
		if command.HasParent() {
			command.Args = cobra.NoArgs
		}
		command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	}
	for _, child := range command.Commands() {
		complete(child)
	}
}

func (a *App) prepare(command *cobra.Command, _ []string) error {
	if err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups()); err != nil {
		return err
	}
	a.started = true
	// Cobra's own commands, help and completion, work whatever the settings are.
	if command.Version == "" {
		return nil
	}
	if a.ConfigFile == "" {
		a.ConfigFile = config.Find(a.DataDir)
	}
	var err error
	if a.Config, err = config.Load(a.ConfigFile, boundFlags(command)); err != nil {
		return Exit(ExitConfig, fmt.Errorf("bad settings: %w", err))
	}
	a.Log = a.Config.Log.Logger(command.ErrOrStderr())
	slog.SetDefault(a.Log) // For the reloading of TLS files, which has no logger of its own.
	for _, name := range config.StrayVariables(os.Environ()) {
		a.Log.Warn("ignoring a variable that names no setting", "variable", name)
	}
	if !a.checkConfig {
		return nil
	}
	if a.ConfigFile != "" {
		fmt.Fprintf(command.OutOrStdout(), "# read from %s\n", Safe(a.ConfigFile))
	}
	if err := a.Config.Print(command.OutOrStdout()); err != nil {
		return err
	}
	return errChecked
}
