package config

import (
	"bytes"
	"encoding"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Print writes every setting as YAML, with secrets redacted.
func (c Config) Print(w io.Writer) error {
	return writeYAML(w, encoder{}.encode(reflect.ValueOf(c)))
}

// Export writes a file that loads as c: the settings that differ from their
// defaults, with secrets in the clear.
func (c Config) Export(w io.Writer) error {
	return writeYAML(w, encoder{export: true}.encode(reflect.ValueOf(c)))
}

// Patch returns a YAML file with the given keys set as in c, secrets in the
// clear. Its other keys and its comments stay as they were.
func (c Config) Patch(file []byte, keys ...string) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(file, &document); err != nil {
		return nil, err
	}
	if document.IsZero() {
		document = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{}}}
	}
	for _, key := range keys {
		node, value := document.Content[0], reflect.ValueOf(c)
		for name := range strings.SplitSeq(key, ".") {
			settings := fields(value.Type(), "")
			field := settings[slices.IndexFunc(settings, func(s Setting) bool { return s.Key == name })]
			node, value = entry(node, name), value.Field(field.index)
		}
		*node = *encoder{export: true}.encode(value)
	}
	var patched bytes.Buffer
	err := writeYAML(&patched, &document)
	return patched.Bytes(), err
}

// entry returns the value of a key in a mapping, and makes either if it is missing.
func entry(mapping *yaml.Node, name string) *yaml.Node {
	if mapping.Kind != yaml.MappingNode {
		*mapping = yaml.Node{Kind: yaml.MappingNode}
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	value := &yaml.Node{}
	mapping.Content = append(mapping.Content, scalar(name), value)
	return value
}

func writeYAML(w io.Writer, node *yaml.Node) error {
	out := yaml.NewEncoder(w)
	out.SetIndent(2)
	if err := out.Encode(node); err != nil {
		return err
	}
	return out.Close()
}

type encoder struct{ export bool }

func (e encoder) encode(value reflect.Value) *yaml.Node {
	switch {
	case isSection(value.Type()):
		return e.section(value)
	case !isCollection(value.Type()):
		return e.scalar(value)
	case value.Kind() == reflect.Map:
		node := &yaml.Node{Kind: yaml.MappingNode}
		keys := value.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, key := range keys {
			node.Content = append(node.Content, scalar(key.String()), e.encode(value.MapIndex(key)))
		}
		return node
	}
	node := &yaml.Node{Kind: yaml.SequenceNode}
	for i := range value.Len() {
		node.Content = append(node.Content, e.encode(value.Index(i)))
	}
	return node
}

func (e encoder) section(section reflect.Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	defaults := reflect.New(section.Type()).Elem()
	setDefaults(defaults)
	for _, field := range fields(section.Type(), "") {
		value := section.Field(field.index)
		if !e.export || !reflect.DeepEqual(value.Interface(), defaults.Field(field.index).Interface()) {
			node.Content = append(node.Content, scalar(field.Key), e.encode(value))
		}
	}
	return node
}

func (e encoder) scalar(value reflect.Value) *yaml.Node {
	if secret, ok := value.Interface().(confidential); ok && e.export {
		return scalar(secret.Reveal())
	}
	text := fmt.Sprint(value.Interface())
	switch typed := value.Interface().(type) {
	case time.Duration:
		text = FormatDuration(typed)
	case encoding.TextMarshaler:
		if marshalled, err := typed.MarshalText(); err == nil {
			text = string(marshalled)
		}
	}
	if value.Kind() == reflect.String {
		return scalar(text)
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
}
