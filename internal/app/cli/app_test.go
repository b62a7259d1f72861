package cli_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/cli"
)

func run(ctx context.Context, line string, outcome error) (output string, code int) {
	var out strings.Builder
	root := &cobra.Command{Use: "tool"}
	root.SetOut(&out)
	root.SetErr(&out)
	app := cli.New(root)
	work := &cobra.Command{Use: "work", Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
		command.Println("worked on", app.Config.Kafka.Partitions, app.Config.Kafka.Brokers, app.Config.Kafka.TLS.Enabled)
		return outcome
	}}
	app.Bind(work, "partitions", "kafka.partitions")
	app.Bind(work, "tls", "kafka.tls.enabled")
	group := &cobra.Command{Use: "group"}
	group.AddCommand(&cobra.Command{Use: "member NAME", Args: cobra.ExactArgs(1), Run: func(*cobra.Command, []string) {}})
	code = app.Run(ctx, append([]string{}, strings.Fields(line)...), work, group)
	return out.String(), code
}

func TestCommandLines(t *testing.T) {
	for _, test := range []struct {
		line    string
		outcome error
		want    string
		code    int
	}{
		{"", nil, "Exit codes:", cli.ExitOK},
		{"work --partitions 4 --tls --brokers a:1 --brokers b:2", nil, "worked on 4 [a:1 b:2] true", cli.ExitOK},
		{"work --help", nil, "[kafka.partitions] (default 16)", cli.ExitOK},
		{"group member --version", nil, "tool " + cli.Version(), cli.ExitOK},
		{"work --check-config --partitions 4", errors.New("must not run"), "  partitions: 4\n", cli.ExitOK},
		{"completion bash --config absent.yaml", nil, "bash completion", cli.ExitOK},
		{"wrok", nil, "Did you mean this?\n  work", cli.ExitUsage},
		{"group stranger", nil, "Run 'tool group --help'", cli.ExitUsage},
		{"group member", nil, "got 0 arguments, and the usage is: tool group member NAME", cli.ExitUsage},
		{"work --nope", nil, "unknown flag", cli.ExitUsage},
		{"work", cli.Usagef("pick one"), "tool: pick one", cli.ExitUsage},
		{"work --partitions 0", nil, "kafka.partitions", cli.ExitConfig},
		{"work --config absent.yaml", nil, "absent.yaml", cli.ExitConfig},
		{"work", errors.New("bad \x1b[2J"), `tool: bad \x1b[2J`, cli.ExitFailure},
		{"work", fmt.Errorf("kafka: %w", &net.OpError{Op: "dial", Err: errors.New("refused")}), "refused", cli.ExitUnavailable},
		{"work", fmt.Errorf("outer: %w", cli.Exit(cli.ExitData, errors.New("inner"))), "outer: inner", cli.ExitData},
	} {
		if output, code := run(t.Context(), test.line, test.outcome); code != test.code || !strings.Contains(output, test.want) {
			t.Errorf("%q: want %d and %q, got %d and\n%s", test.line, test.code, test.want, code, output)
		}
	}
}

func TestInterruption(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, code := run(ctx, "work", ctx.Err()); code != cli.ExitInterrupted {
		t.Errorf("unfinished work exits with %d", code)
	}
	if _, code := run(ctx, "work", nil); code != cli.ExitOK {
		t.Errorf("a clean stop exits with %d", code)
	}
}
