package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-viper/mapstructure/v2"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"
)

// Viper decodes the settings, but does not read the file: it would turn the text
// 007 into a number, lower-case the keys of users' maps and lose the line numbers.
type (
	// fileText is a value from the file or a default. Flags and variables give plain strings.
	fileText string
	// userMap is a map whose keys viper leaves alone.
	userMap map[string]any
)

// unmarshal fills a section from the layers of viper.
func unmarshal(layers *viper.Viper, section reflect.Value) error {
	err := layers.Unmarshal(section.Addr().Interface(), func(c *mapstructure.DecoderConfig) {
		c.TagName = "key"
		c.DecodeHook = mapstructure.ComposeDecodeHookFunc(parseStrictly, mapstructure.TextUnmarshallerHookFunc())
	})
	if first, ok := errors.AsType[*mapstructure.DecodeError](err); ok {
		return fmt.Errorf("%s: %w", first.Name(), first.Unwrap())
	}
	return err
}

// parseStrictly is a decode hook. Viper's own rules would read 010 as 8, and an empty variable as 0.
func parseStrictly(from, to reflect.Value) (value any, err error) {
	if from.Kind() != reflect.String || parsesText(to.Type()) {
		return from.Interface(), nil
	}
	text, complaint := from.String(), "is not a whole number, or is too large"
	switch {
	case to.Type() == reflect.TypeFor[time.Duration]():
		return ParseDuration(text)
	case to.Kind() == reflect.Bool:
		complaint = "is neither true nor false"
		value, err = strconv.ParseBool(text)
	case to.CanInt():
		value, err = strconv.ParseInt(text, 10, to.Type().Bits())
	case to.CanUint():
		value, err = strconv.ParseUint(text, 10, to.Type().Bits())
	case to.CanFloat():
		complaint = "is not a number"
		value, err = strconv.ParseFloat(text, to.Type().Bits())
	default:
		return text, nil
	}
	if number, _ := value.(float64); err != nil || math.IsNaN(number) {
		return nil, fmt.Errorf("%q %s", text, complaint)
	}
	return value, nil
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// valueOf checks that a node has the shape of a type, and returns it as text, lists and maps.
func valueOf(node *yaml.Node, typ reflect.Type, path string) (any, error) {
	node = cmp.Or(node.Alias, node)
	switch {
	case isSection(typ):
		return sectionOf(node, typ, path)
	case isCollection(typ):
		return collectionOf(node, typ, path)
	case node.Kind != yaml.ScalarNode:
		return nil, fmt.Errorf("%s: expected a single value on line %d; put text with braces or brackets in quotes", path, node.Line)
	}
	return fileText(node.Value), nil
}

// sectionOf gives each key that the node leaves out its default.
func sectionOf(node *yaml.Node, typ reflect.Type, path string) (map[string]any, error) {
	entries, err := entriesOf(node, path)
	if err != nil {
		return nil, err
	}
	values := map[string]any{}
	var names []string
	for _, field := range fields(typ, path) {
		name := field.name()
		entry := entries[name]
		if names = append(names, name); isNull(&entry) && field.Default != "" {
			entry = *scalar(field.Default)
		}
		if isSection(field.typ) || !isNull(&entry) {
			if values[name], err = valueOf(&entry, field.typ, field.Key); err != nil {
				return nil, err
			}
		}
		if file, given := entries[name+fileSuffix]; given && field.confidential() {
			delete(entries, name+fileSuffix)
			if !isNull(&file) {
				values[name+fileSuffix] = fileText(cmp.Or(file.Alias, &file).Value)
			}
		}
	}
	for name, entry := range entries {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("unknown key %q on line %d; the keys there are %s", join(path, name), entry.Line, strings.Join(names, ", "))
		}
	}
	return values, nil
}

func collectionOf(node *yaml.Node, typ reflect.Type, path string) (_ any, err error) {
	if node.Kind == yaml.ScalarNode {
		if node, err = expand(node.Value, typ); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	switch {
	case typ.Kind() == reflect.Slice && node.Kind == yaml.MappingNode:
		return nil, fmt.Errorf("%s: expected a list on line %d; start each item with a dash, and put text with braces in quotes", path, node.Line)
	case len(node.Content) == 0:
		return reflect.Zero(typ).Interface(), nil
	case typ.Kind() == reflect.Map:
		entries, err := entriesOf(node, path)
		values := userMap{}
		for name, entry := range entries {
			if values[name], err = valueOf(&entry, typ.Elem(), join(path, name)); err != nil {
				break
			}
		}
		return values, err
	}
	items := make([]any, len(node.Content))
	for i := 0; i < len(items) && err == nil; i++ {
		items[i], err = valueOf(node.Content[i], typ.Elem(), fmt.Sprintf("%s[%d]", path, i))
	}
	return items, err
}

func isNull(node *yaml.Node) bool { return node.IsZero() || node.ShortTag() == "!!null" }

func entriesOf(node *yaml.Node, path string) (entries map[string]yaml.Node, err error) {
	if isNull(node) {
		return nil, nil
	}
	// The library's message for this would quote the value, which may be secret.
	if node.ShortTag() != "!!map" {
		return nil, fmt.Errorf("%s: expected keys and values on line %d", cmp.Or(path, "the top level"), node.Line)
	}
	if err := node.Decode(&entries); err != nil {
		return nil, fmt.Errorf("%s: %w", cmp.Or(path, "the top level"), err)
	}
	return entries, nil
}

// expand reads a list or map that is written as one text: as JSON or YAML, or as
// items between commas. An item may start with a brace or a bracket, as
// {device}/events and [::1]:9092 do.
func expand(text string, typ reflect.Type) (*yaml.Node, error) {
	text = strings.TrimSpace(text)
	list := &yaml.Node{Kind: yaml.SequenceNode}
	if text == "" {
		return list, nil
	}
	if typ.Kind() == reflect.Map || isSection(typ.Elem()) || text[0] == '[' && text[len(text)-1] == ']' {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && document.Content[0].Kind != yaml.ScalarNode {
			return document.Content[0], nil
		}
	}
	for item := range strings.SplitSeq(text, ",") {
		list.Content = append(list.Content, scalar(strings.TrimSpace(item)))
	}
	return list, nil
}
