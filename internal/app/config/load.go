package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

// FileName is the name of the settings file.
const FileName = "saltline.yaml"

// DataDir is the default data folder of 'saltline up'.
const DataDir = ".saltline"

// Find returns the settings file to use when none is named: the one in the
// current folder, else the one in dataDir, else "".
func Find(dataDir string) string {
	for _, path := range []string{FileName, filepath.Join(dataDir, FileName)} {
		if _, err := os.Stat(path); err == nil || os.IsPermission(err) {
			return path
		}
	}
	return ""
}

// Default returns the settings in force when nothing is set.
func Default() Config {
	var cfg Config
	setDefaults(reflect.ValueOf(&cfg).Elem())
	return cfg
}

func setDefaults(section reflect.Value) {
	if err := decodeSection(section, "", func(string) *yaml.Node { return nil }); err != nil {
		panic("config: bad default tag: " + err.Error())
	}
}

// Load reads and validates the settings. The file may be "", for none. flags
// holds the flag of each key that has one.
func Load(file string, flags map[string]*pflag.Flag) (Config, error) {
	var cfg Config
	if err := load(reflect.ValueOf(&cfg).Elem(), file, flags); err != nil {
		return Config{}, err
	}
	return cfg, nil
}

func load(root reflect.Value, file string, flags map[string]*pflag.Flag) error {
	layers := viper.New()
	layers.SetEnvPrefix("saltline")
	layers.SetEnvKeyReplacer(strings.NewReplacer(".", "_"))
	layers.AllowEmptyEnv(true)
	layers.AutomaticEnv()
	if file != "" {
		values, err := readFile(file, root.Type())
		if err != nil {
			return err
		}
		for key, node := range values {
			layers.SetDefault(key, node)
		}
	}
	for key, flag := range flags {
		if flag.Changed {
			layers.Set(key, flag.Value.String())
		}
	}
	err := decodeSection(root, "", func(key string) *yaml.Node {
		switch value := layers.Get(key).(type) {
		case *yaml.Node:
			return value
		case string:
			return scalar(value)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return validate(root, "")
}

func readFile(file string, root reflect.Type) (map[string]*yaml.Node, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var document yaml.Node
	values := map[string]*yaml.Node{}
	if err = yaml.Unmarshal(content, &document); err == nil && len(document.Content) > 0 {
		err = index(document.Content[0], root, "", values)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return values, nil
}

// validate checks every section under value, innermost first.
func validate(value reflect.Value, path string) error {
	if value.Kind() == reflect.Slice {
		for i := range value.Len() {
			if err := validate(value.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	}
	if !isSection(value.Type()) {
		return nil
	}
	for _, field := range fields(value.Type(), path) {
		if err := validate(value.Field(field.index), field.Key); err != nil {
			return err
		}
	}
	if section, ok := value.Addr().Interface().(interface{ Validate() error }); ok {
		if err := section.Validate(); err != nil {
			if path == "" || strings.HasPrefix(err.Error(), path+".") {
				return err
			}
			return fmt.Errorf("%s.%w", path, err)
		}
	}
	return nil
}

// StrayVariables returns the names in environ that look like settings of a
// section but set nothing. They are no error, because Kubernetes makes up such
// names for each Service.
func StrayVariables(environ []string) []string {
	root := reflect.TypeFor[Config]()
	known := leaves(root, "")
	var stray []string
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		inSection := func(s Setting) bool { return strings.HasPrefix(name, s.Variable()+"_") }
		sets := func(s Setting) bool {
			return name == s.Variable() || s.confidential() && name == variable(s.Key+fileSuffix)
		}
		if slices.ContainsFunc(fields(root, ""), inSection) && !slices.ContainsFunc(known, sets) {
			stray = append(stray, name)
		}
	}
	return stray
}
