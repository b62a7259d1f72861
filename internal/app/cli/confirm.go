package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Confirm asks whether to go ahead. Any answer but yes is an error that starts with the outcome.
func Confirm(command *cobra.Command, outcome string) error {
	fmt.Fprint(command.OutOrStdout(), "Go ahead? [y/N] ")
	// Reading cannot be interrupted, so Ctrl-C leaves this goroutine to end with the process.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-command.Context().Done():
		return command.Context().Err()
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
		fmt.Fprintln(command.OutOrStdout())
		return errors.New(outcome + ": answer y, or pass --yes in a script")
	}
}
