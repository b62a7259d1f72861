package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saltline/saltline/consumers"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/internal/app/wiring"
	"github.com/saltline/saltline/internal/format/parse"
	"github.com/saltline/saltline/internal/format/textstream"
	"github.com/saltline/saltline/internal/input/files"
	"github.com/saltline/saltline/publisher"
)

// maxListed is how many rejected rows a terminal is shown. A file or a pipe gets them all.
const maxListed = 20

func newSendCommand(app *cli.App) *cobra.Command {
	var flags sendFlags
	command := &cobra.Command{
		Use:   "send FILE...",
		Short: "Send the readings in CSV, JSON, Parquet or line protocol files",
		Long: `send reads files of any size, gzipped or not, and publishes their readings to Kafka.
With - as the file, or none, it reads standard input.

It finds the format, the header and the device and time columns by itself, and stops to ask
for a flag where a file can be read in two ways. Try --dry-run first.

Rejected rows are listed by line, and make the exit code 5. Sending a file again adds nothing,
so the same command finishes an import that was interrupted. After Ctrl-C it also prints a
quicker one, which skips what was sent.`,
		Example: `  producer send --dry-run history.csv
  producer send --device boiler --timezone Europe/Berlin logger.csv
  producer send --device '{file}' exports/*.csv.gz
  rtl_433 -F json -M time:utc | producer send -`,
		RunE: func(command *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				if stdin, ok := command.InOrStdin().(io.Writer); ok && cli.IsTerminal(stdin) {
					return cli.Usagef("name the files to send, or pipe one in")
				}
				paths = []string{textstream.Stdin}
			}
			sender, err := flags.sender(app.Config)
			if err != nil {
				return cli.Exit(cli.ExitUsage, err)
			}
			sender.Stdin = command.InOrStdin()
			ctx, stop := untilHangUp(command.Context())
			defer stop()
			err = (&sendRun{app: app, command: command, flags: &flags, sender: sender}).run(ctx, paths)
			if ctx.Err() != nil && errors.Is(err, context.Canceled) {
				return cli.Exit(cli.ExitInterrupted, errors.New("interrupted"))
			}
			return err
		},
	}
	flags.register(command)
	return command
}

// untilHangUp makes a closed terminal end a send as Ctrl-C does, unless it runs under nohup.
func untilHangUp(ctx context.Context) (context.Context, context.CancelFunc) {
	// A pipe to a program that the same hang-up ended must not stop the last messages.
	signal.Ignore(syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// sendRun is one run of the command.
type sendRun struct {
	app      *cli.App
	command  *cobra.Command
	flags    *sendFlags
	sender   *files.Sender
	progress *progressBar
	rejected int
}

func (s *sendRun) run(ctx context.Context, paths []string) error {
	total, err := s.inspect(ctx, paths)
	if err != nil {
		return err
	}
	if !s.flags.dryRun {
		disconnect, err := s.connect(ctx)
		if err != nil {
			return err
		}
		defer disconnect()
	}
	var terminal io.Writer
	if cli.IsTerminal(s.command.ErrOrStderr()) {
		terminal = s.command.ErrOrStderr()
	}
	s.progress = showProgress(s.sender, terminal, total)
	defer s.progress.stop()
	s.sender.OnReject = func(path string, line int, reason error) {
		if s.rejected++; terminal == nil || s.rejected <= maxListed {
			s.warn("%s:%d: %s", displayName(path), line, cli.Safe(reason.Error()))
		} else if s.rejected == maxListed+1 {
			s.warn("More rows are rejected. To list them all, run with --dry-run 2>rejected.txt")
		}
	}
	return s.sendAll(ctx, paths)
}

// inspect finds what is wrong with the start of any file before the first is sent. It returns
// their size, or 0 if one is a pipe.
func (s *sendRun) inspect(ctx context.Context, paths []string) (total int64, err error) {
	sized := true
	for _, path := range paths {
		switch info, err := os.Stat(path); {
		case path == textstream.Stdin || err == nil && !info.Mode().IsRegular() && !info.IsDir():
			sized = false
		case err != nil:
			return 0, cli.Exit(cli.ExitUsage, err)
		case info.IsDir():
			return 0, cli.Usagef("%s is a folder: name the files in it, as in %[1]s/*.csv", path)
		default:
			total += info.Size()
			if err := s.sender.Inspect(ctx, path); err != nil && !errors.Is(err, parse.ErrNoRows) {
				return 0, fileError(path, err)
			}
		}
	}
	if !sized {
		total = 0
	}
	return total, nil
}

func (s *sendRun) connect(ctx context.Context) (disconnect func(), err error) {
	cfg, log := s.app.Config, s.app.Log
	cfg.Publisher.Timeout = s.flags.timeout
	if !log.Enabled(ctx, slog.LevelDebug) {
		log = slog.New(slog.DiscardHandler) // The bar and the summary tell what the user needs.
	}
	source, err := wiring.Source(cfg, log)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(source.Client, kgo.RequestRetries(0))...)
	if err != nil {
		return nil, err
	}
	p, err := wiring.Publisher(ctx, cfg, nil, log)
	if err != nil {
		client.Close()
		return nil, err
	}
	s.sender.Pacer = &files.Pacer{Positions: func(ctx context.Context) ([]consumers.Position, error) {
		_, positions, err := source.Positions(ctx, client, cfg.Kafka.Group)
		return positions, err
	}}
	disconnect = func() {
		client.Close()
		// By now each batch has been acknowledged or reported as in doubt.
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_ = p.Close(ended)
	}
	if err := p.Ready(); err != nil {
		disconnect()
		return nil, cli.Exit(cli.ExitUnavailable, fmt.Errorf("nothing was sent; start 'saltline up' or set --brokers: %w", err))
	}
	s.sender.Publisher = p
	return disconnect, nil
}

func (s *sendRun) sendAll(ctx context.Context, paths []string) error {
	var empty int
	for i, skip := 0, s.flags.skip; i < len(paths); i, skip = i+1, 0 {
		result, err := s.sender.Send(ctx, paths[i], skip)
		if errors.Is(err, parse.ErrNoRows) {
			s.warn("%s: %v", displayName(paths[i]), err)
			empty++
			continue
		}
		if printErr := s.print(result, err); err == nil {
			err = printErr
		}
		if err != nil {
			if !s.flags.dryRun && (i > 0 || result.Rows > 0 || result.InDoubt > 0 || ctx.Err() != nil) {
				s.explainResume(result, paths[i:])
			}
			return fileError(paths[i], err)
		}
		if result.Readings+result.Rejected == 0 && skip == 0 {
			empty++
		}
	}
	switch {
	case s.rejected > 0:
		return cli.Exit(cli.ExitData, fmt.Errorf("rows rejected: %d", s.rejected))
	case empty > 0:
		return cli.Exit(cli.ExitData, fmt.Errorf("files with no readings: %d", empty))
	}
	return nil
}

func (s *sendRun) print(result files.Result, failure error) (err error) {
	s.progress.above(func() {
		if !s.flags.dryRun {
			printSummary(s.command.OutOrStdout(), result)
		} else if failure == nil || result.Rows > 0 {
			err = printDryRun(s.command.OutOrStdout(), result)
		}
	})
	return err
}

func (s *sendRun) warn(format string, args ...any) {
	s.progress.above(func() { s.command.PrintErrf(format+"\n", args...) })
}

func fileError(path string, err error) error {
	err = fmt.Errorf("%s: %w", displayName(path), err)
	if _, needsFlag := errors.AsType[parse.StopError](err); needsFlag {
		return cli.Exit(cli.ExitData, err)
	}
	if errors.Is(err, publisher.ErrUnavailable) || errors.Is(err, publisher.ErrOverloaded) || errors.Is(err, publisher.ErrOutcomeUnknown) {
		return cli.Exit(cli.ExitUnavailable, err)
	}
	return err
}

// explainResume prints the command that sends the rest of the given files.
func (s *sendRun) explainResume(result files.Result, paths []string) {
	words := strings.Fields(s.command.CommandPath())
	words[0] = os.Args[0]
	s.command.Flags().Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if flag.Value.Type() == "stringSlice" {
			value = value[1 : len(value)-1] // without its brackets
		}
		if flag.Name != "skip" {
			words = append(words, "--"+flag.Name+"="+value)
		}
	})
	words = append(words, fmt.Sprintf("--skip=%d", result.Rows))
	for _, path := range paths {
		if path != textstream.Stdin && strings.HasPrefix(path, "-") {
			path = "./" + path // or it would pass for a flag
		}
		words = append(words, path)
	}
	for i, word := range words {
		words[i] = shellQuote(word)
	}
	var advice string
	if result.InDoubt > 0 {
		advice = fmt.Sprintf("Kafka did not confirm the next %d rows. It may have some, but those with a time of their own are stored once.\n", result.InDoubt)
	}
	if advice += "To go on from here"; paths[0] == textstream.Stdin {
		advice += ", pipe the same input to"
	}
	advice += ":\n  " + strings.Join(words, " ") + "\n"
	s.progress.above(func() {
		if _, err := io.WriteString(s.command.ErrOrStderr(), advice); err != nil {
			// The terminal is gone, so there is nowhere to report a failure of this either.
			_ = os.WriteFile(fmt.Sprintf("send-resume-%d.txt", os.Getpid()), []byte(advice), 0o600)
		}
	})
}

var plainWord = regexp.MustCompile(`^[\w./:,=+@%-]+$`)

func shellQuote(word string) string {
	switch {
	case plainWord.MatchString(word):
		return word
	case cli.Safe(word) != word:
		return "$'" + strings.ReplaceAll(cli.Safe(strings.ReplaceAll(word, `\`, `\\`)), "'", `\'`) + "'"
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
