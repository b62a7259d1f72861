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
	layers, err := read(nil, section.Type())
	if err == nil {
		err = unmarshal(layers, section)
	}
	if err != nil {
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

func load(root reflect.Value, file string, flags map[string]*pflag.Flag) (err error) {
	var content []byte
	if file != "" {
		if content, err = os.ReadFile(file); err != nil {
			return err
		}
	}
	layers, err := read(content, root.Type())
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	for key, flag := range flags {
		if flag.Changed {
			layers.Set(key, flag.Value.String())
		}
	}
	layers.AllowEmptyEnv(true)
	for _, setting := range leaves(root.Type(), "") {
		if err := resolve(layers, setting); err != nil {
			return err
		}
	}
	if err := unmarshal(layers, root); err != nil {
		return err
	}
	return validate(root, "")
}

// read returns layers that hold a YAML file's settings, and the defaults of the others.
func read(content []byte, root reflect.Type) (*viper.Viper, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		return nil, err
	}
	if len(document.Content) > 0 {
		document = *document.Content[0]
	}
	values, err := sectionOf(&document, root, "")
	if err != nil {
		return nil, err
	}
	layers := viper.New()
	return layers, layers.MergeConfigMap(values)
}

// resolve brings in a setting's variable, expands a list or map that a flag or
// variable gave as text, and reads a secret from its file.
func resolve(layers *viper.Viper, setting Setting) error {
	key, fileKey := setting.Key, setting.Key+fileSuffix
	layers.MustBindEnv(key, variable(key))
	text, overridden := layers.Get(key).(string)
	if overridden && isCollection(setting.typ) {
		value, err := collectionOf(scalar(text), setting.typ, key)
		layers.Set(key, value)
		return err
	}
	if !setting.confidential() {
		return nil
	}
	layers.MustBindEnv(fileKey, variable(fileKey))
	_, fileOverridden := layers.Get(fileKey).(string)
	path, both := textOf(layers, fileKey), textOf(layers, key) != ""
	switch {
	case path == "" || both && overridden && !fileOverridden:
		return nil
	case both && overridden == fileOverridden && (overridden || textOf(layers, key) != setting.Default):
		return fmt.Errorf("%s: set either it or %s, not both", key, fileKey)
	}
	secret, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("%s: %w", fileKey, err)
	}
	layers.Set(key, strings.TrimRight(string(secret), "\r\n"))
	return nil
}

func textOf(layers *viper.Viper, key string) string {
	if text, inFile := layers.Get(key).(fileText); inFile {
		return string(text)
	}
	return layers.GetString(key)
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
