package docs_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/saltline/saltline/internal/testenv"
)

var binaries = []string{"producer", "ingest", "saltline"}

// help is what a command prints for --help.
type help string

// section returns the indented lines under a heading.
func (h help) section(heading string) string {
	_, rest, _ := strings.Cut(string(h), "\n"+heading+":\n")
	lines, _, _ := strings.Cut(rest, "\n\n")
	return lines
}

func (h help) subcommands() (names []string) {
	for line := range strings.Lines(h.section("Available Commands")) {
		names = append(names, strings.Fields(line)[0])
	}
	return names
}

func (h help) hasFlag(flag string) bool {
	return regexp.MustCompile(`(?m)^ +(-\w, )?` + regexp.QuoteMeta(flag) + ` `).MatchString(string(h))
}

// readHelp adds the help of a command, and of all below it, to pages.
func readHelp(t *testing.T, command string, pages map[string]help) {
	t.Helper()
	words := strings.Fields(command)
	text, complaint, code := testenv.Run(t, words[0], append(words[1:], "--help")...)
	if code != 0 {
		t.Fatalf("%s --help exits with %d: %s", command, code, complaint)
	}
	pages[command] = help(text)
	for _, name := range help(text).subcommands() {
		if name != "help" && name != "completion" { // These two are cobra's.
			readHelp(t, command+" "+name, pages)
		}
	}
}

func TestCommands(t *testing.T) {
	t.Parallel()
	commands := map[string]help{}
	for _, binary := range binaries {
		readHelp(t, binary, commands)
	}
	t.Run("have a version and examples that parse", func(t *testing.T) {
		for command, text := range commands {
			words := strings.Fields(command)
			if version, _, code := testenv.Run(t, words[0], append(words[1:], "--version")...); code != 0 || !strings.HasPrefix(version, words[0]+" ") {
				t.Errorf("%s --version exits with %d and prints %q", command, code, version)
			}
			if !strings.Contains(text.section("Examples"), command) {
				t.Errorf("%s has no example", command)
			}
			parseOnly(t, text.section("Examples"))
		}
	})
	t.Run("exist as the manual names them", func(t *testing.T) {
		for _, p := range readPages(t) {
			for _, span := range p.spans {
				if unknown := unknownWord(commands, strings.Fields(span)); unknown != "" {
					t.Errorf("%s has `%s`, and no command takes %s there", p.path, span, unknown)
				}
			}
		}
	})
}

// unknownWord returns the first subcommand or flag of inline code that does not exist.
// Such code has placeholders for its values, so it cannot be given to a binary.
func unknownWord(commands map[string]help, words []string) string {
	var command string
	for i, word := range words {
		switch flag, _, _ := strings.Cut(word, "="); {
		case strings.HasPrefix(word, "--") && command != "":
			if !commands[command].hasFlag(flag) {
				return flag
			}
		case strings.HasPrefix(word, "--") && i == 0:
			for _, text := range commands {
				if text.hasFlag(flag) {
					return ""
				}
			}
			return flag
		case command == "" && slices.Contains(binaries, word):
			command = word
		case commands[command+" "+word] != "":
			command += " " + word
		case len(commands[command].subcommands()) > 0 && strings.HasSuffix(command, words[i-1]): // It stands where a subcommand must.
			return word
		}
	}
	return ""
}
