package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/saltline/saltline/internal/app/access"
	"github.com/saltline/saltline/internal/app/cli"
	"github.com/saltline/saltline/reading"
)

func newTokenCommand(app *cli.App) *cobra.Command {
	command := &cobra.Command{
		Use:   "token",
		Short: "Make, list and revoke access tokens",
		Long:  "Tokens are kept in Kafka, as hashes. Running gateways and consoles follow each change at once.",
		Example: `  saltline token create --device pump-7
  saltline token revoke --device pump-7`,
	}
	command.AddCommand(newTokenCreateCommand(app), newTokenListCommand(app), newTokenRevokeCommand(app))
	return command
}

// withTokens runs use on the store of tokens.
func withTokens(app *cli.App, command *cobra.Command, use func(*access.Store) error) error {
	store, err := access.Open(command.Context(), app.Config, app.Log)
	if err != nil {
		return err
	}
	defer store.Close()
	return use(store)
}

func newTokenCreateCommand(app *cli.App) *cobra.Command {
	var token access.Token
	var devicesFile string
	command := &cobra.Command{
		Use:   "create",
		Short: "Make a token, or one for each device in a file",
		Long: `Make a token and print its secret, which cannot be shown again.
With --devices, print one line for each device: its id, a tab and its secret.`,
		Example: `  saltline token create --device pump-7
  saltline token create --prefix plant-2/ --name "hub in plant 2"
  saltline token create --scope read --name grafana
  saltline token create --scope read --prefix plant-2/
  saltline token create --devices fleet.txt > secrets.tsv`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			tokens, err := describeTokens(command, token, devicesFile)
			if err != nil {
				return cli.Exit(cli.ExitUsage, err)
			}
			return withTokens(app, command, func(store *access.Store) error {
				issued, err := store.Create(command.Context(), tokens...)
				if err != nil {
					return err
				}
				if devicesFile == "" {
					command.PrintErrf("Made token %s: %s, %s.\n", issued[0].ID, issued[0].Scope, cli.Safe(devicesOf(issued[0].Token)))
					_, err = fmt.Fprintln(command.OutOrStdout(), issued[0].Secret.Reveal())
					return err
				}
				out := bufio.NewWriter(command.OutOrStdout())
				for _, token := range issued {
					fmt.Fprintf(out, "%s\t%s\n", cli.Safe(token.Device), token.Secret.Reveal())
				}
				command.PrintErrf("Made %s.\n", english.Plural(len(issued), "token", ""))
				return out.Flush()
			})
		},
	}
	flags := command.Flags()
	flags.StringVar((*string)(&token.Scope), "scope", string(access.Write), "write, read or admin")
	flags.StringVar(&token.Device, "device", "", "limit a write or read token to this device")
	flags.StringVar(&token.Prefix, "prefix", "", "limit a write or read token to the devices whose ids start with this")
	flags.StringVar(&devicesFile, "devices", "", "make a token for each line of this `file`; - is standard input")
	flags.StringVar(&token.Name, "name", "", "a note on what the token is for")
	command.MarkFlagsMutuallyExclusive("device", "prefix", "devices")
	command.MarkFlagsOneRequired("scope", "device", "prefix", "devices")
	return command
}

// describeTokens turns the flags of create into the tokens to make.
func describeTokens(command *cobra.Command, token access.Token, devicesFile string) ([]access.Token, error) {
	for _, name := range []string{"device", "prefix", "devices"} {
		// An unset shell variable must not widen a token to every device.
		if flag := command.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return nil, fmt.Errorf("--%s is empty; for a token that covers every device, use --scope write or --scope read alone", name)
		}
	}
	if devicesFile == "" {
		return []access.Token{token}, token.Validate()
	}
	var text []byte
	var err error
	if devicesFile == "-" {
		text, err = io.ReadAll(command.InOrStdin())
	} else {
		text, err = os.ReadFile(devicesFile)
	}
	if err != nil {
		return nil, err
	}
	var tokens []access.Token
	rules := reading.DefaultRules()
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		if token.Device = strings.TrimSpace(line); token.Device == "" {
			continue
		}
		if err := errors.Join(rules.CheckDevice(token.Device), token.Validate()); err != nil {
			return nil, fmt.Errorf("--devices, line %d: %w", i+1, err)
		}
		tokens = append(tokens, token)
	}
	if len(tokens) == 0 {
		return nil, errors.New("--devices names no device: give one id on each line")
	}
	return tokens, nil
}

func newTokenListCommand(app *cli.App) *cobra.Command {
	var device string
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the valid tokens, without their secrets",
		Example: "  saltline token list\n  saltline token list --device pump-7",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return withTokens(app, command, func(store *access.Store) error {
				table := cli.NewTable("ID", "SCOPE", "DEVICES", "CREATED", "NAME")
				for _, token := range store.Tokens() {
					if device == "" || token.Scope != access.Read && token.Covers(device) {
						table.Row(token.ID, string(token.Scope), devicesOf(token), token.Created.Format(time.RFC3339), token.Name)
					}
				}
				return table.Print(command.OutOrStdout())
			})
		},
	}
	command.Flags().StringVar(&device, "device", "", "list only the tokens that may write as this device")
	return command
}

func newTokenRevokeCommand(app *cli.App) *cobra.Command {
	var device, name string
	command := &cobra.Command{
		Use:   "revoke [ID or SECRET]...",
		Short: "Revoke tokens, and close the connections that use them",
		Example: `  saltline token revoke 3f9a1c0d5b7e2a48
  saltline token revoke --device pump-7`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 && device == "" && name == "" {
				return cli.Usagef("name the tokens to revoke: by id, by secret, with --device or with --name")
			}
			return withTokens(app, command, func(store *access.Store) error {
				ids, err := selectTokens(store.Tokens(), args, device, name)
				if err != nil {
					return err
				}
				if err := store.Revoke(command.Context(), ids...); err != nil {
					return err
				}
				_, err = fmt.Fprintf(command.OutOrStdout(), "Revoked %s.\n", english.Plural(len(ids), "token", ""))
				return err
			})
		},
	}
	command.Flags().StringVar(&device, "device", "", "revoke the tokens that were made for this one device")
	command.Flags().StringVar(&name, "name", "", "revoke the tokens that have this name")
	return command
}

// selectTokens returns the ids of the tokens that revoke's arguments name.
func selectTokens(tokens []access.Token, args []string, device, name string) ([]string, error) {
	var ids []string
	valid := map[string]bool{}
	for _, token := range tokens {
		valid[token.ID] = true
		if device != "" && token.Device == device || name != "" && token.Name == name {
			ids = append(ids, token.ID)
		}
	}
	for i, arg := range args {
		if !valid[access.IDOf(arg)] {
			return nil, fmt.Errorf("argument %d is no valid token, so nothing was revoked: see 'saltline token list'", i+1)
		}
		ids = append(ids, access.IDOf(arg))
	}
	if len(ids) == 0 {
		return nil, errors.New("no valid token matches: see 'saltline token list'")
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

func devicesOf(token access.Token) string {
	switch {
	case token.Device != "":
		return token.Device
	case token.Prefix != "":
		return token.Prefix + "*"
	}
	return "every device"
}
