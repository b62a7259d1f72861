package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/saltline/saltline/internal/app/config"
)

const settingAnnotation = "setting"

// Bind gives a command a flag that overrides the setting with the dotted path
// key. The flag takes its type, default and help from the setting.
func (a *App) Bind(command *cobra.Command, flag, key string) { bind(command.Flags(), flag, key) }

func bind(flags *pflag.FlagSet, name, key string) {
	setting, ok := config.Lookup(key)
	if !ok {
		panic("cli: no setting is called " + key)
	}
	flag := flags.VarPF(&settingValue{text: setting.Default, kind: setting.Type()}, name, "", fmt.Sprintf("%s [%s]", setting.Doc, key))
	flag.Annotations = map[string][]string{settingAnnotation: {key}}
	if setting.Type() == "bool" {
		flag.NoOptDefVal = "true"
	}
}

func boundFlags(command *cobra.Command) map[string]*pflag.Flag {
	bound := map[string]*pflag.Flag{}
	command.Flags().Visit(func(flag *pflag.Flag) {
		for _, key := range flag.Annotations[settingAnnotation] {
			bound[key] = flag
		}
	})
	return bound
}

// settingValue keeps a flag as text, to be parsed like a variable.
type settingValue struct {
	text, kind string
	set        bool
}

func (v *settingValue) String() string { return v.text }
func (v *settingValue) Type() string   { return v.kind }

func (v *settingValue) Set(text string) error {
	if v.set && v.kind == "list" {
		text = v.text + "," + text
	}
	v.text, v.set = text, true
	return nil
}
