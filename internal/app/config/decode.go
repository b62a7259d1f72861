package config

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Values are decoded from YAML nodes, not from viper's maps, because those
// lower-case the keys of users' mappings and turn the text 007 into a number.

// source returns the value of a key, or nil if none was given.
type source func(key string) *yaml.Node

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// index adds the values under a section's node to found, by dotted path.
func index(node *yaml.Node, section reflect.Type, path string, found map[string]*yaml.Node) error {
	entries, err := entriesOf(node, path)
	if err != nil {
		return err
	}
	known := map[string]Setting{}
	var names []string
	for _, field := range fields(section, path) {
		known[field.name()] = field
		names = append(names, field.name())
		if field.confidential() {
			known[field.name()+fileSuffix] = field
		}
	}
	for name, value := range entries {
		field, ok := known[name]
		switch {
		case !ok:
			return fmt.Errorf("unknown key %q on line %d; the keys there are %s", join(path, name), value.Line, strings.Join(names, ", "))
		case isSection(field.typ):
			if err := index(&value, field.typ, field.Key, found); err != nil {
				return err
			}
		case value.ShortTag() != "!!null":
			found[join(path, name)] = &value
		}
	}
	return nil
}

func entriesOf(node *yaml.Node, path string) (map[string]yaml.Node, error) {
	if node.IsZero() || node.ShortTag() == "!!null" {
		return nil, nil
	}
	// The library's message for this would quote the value, which may be secret.
	if node.ShortTag() != "!!map" {
		return nil, fmt.Errorf("%s: expected keys and values on line %d", cmp.Or(path, "the top level"), node.Line)
	}
	var entries map[string]yaml.Node
	if err := node.Decode(&entries); err != nil {
		return nil, fmt.Errorf("%s: %w", cmp.Or(path, "the top level"), err)
	}
	return entries, nil
}

// decodeSection fills a section from its defaults and from given.
func decodeSection(section reflect.Value, path string, given source) error {
	for _, field := range fields(section.Type(), path) {
		target := section.Field(field.index)
		if isSection(field.typ) {
			if err := decodeSection(target, field.Key, given); err != nil {
				return err
			}
			continue
		}
		node, err := valueOf(field, given)
		if err != nil {
			return err
		}
		if node != nil {
			if err := decode(node, target, field.Key); err != nil {
				return err
			}
		}
	}
	return nil
}

// valueOf returns what was given for a setting, or else its default, or nil.
func valueOf(setting Setting, given source) (*yaml.Node, error) {
	node := given(setting.Key)
	if file := given(setting.Key + fileSuffix); setting.confidential() && file != nil && file.Value != "" {
		// Nodes from flags and variables have no line, and beat those from the file.
		switch {
		case node == nil || node.Value == "" || node.Line > 0 && file.Line == 0:
			content, err := os.ReadFile(file.Value)
			if err != nil {
				return nil, fmt.Errorf("%s%s: %w", setting.Key, fileSuffix, err)
			}
			return scalar(strings.TrimRight(string(content), "\r\n")), nil
		case (node.Line == 0) == (file.Line == 0):
			return nil, fmt.Errorf("%s: set either it or %[1]s%s, not both", setting.Key, fileSuffix)
		}
	}
	if node == nil && setting.Default != "" {
		return scalar(setting.Default), nil
	}
	return node, nil
}

func decode(node *yaml.Node, target reflect.Value, path string) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch {
	case isSection(target.Type()):
		found := map[string]*yaml.Node{}
		if err := index(node, target.Type(), path, found); err != nil {
			return err
		}
		return decodeSection(target, path, func(key string) *yaml.Node { return found[key] })
	case isCollection(target.Type()):
		return decodeCollection(node, target, path)
	case node.Kind != yaml.ScalarNode:
		return fmt.Errorf("%s: expected a single value on line %d; put text with braces or brackets in quotes", path, node.Line)
	}
	if err := parseScalar(node.Value, target); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func decodeCollection(node *yaml.Node, target reflect.Value, path string) error {
	if node.Kind == yaml.ScalarNode {
		var err error
		if node, err = expand(node.Value); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if target.Kind() == reflect.Map {
		entries, err := entriesOf(node, path)
		if err != nil || len(entries) == 0 {
			return err
		}
		target.Set(reflect.MakeMap(target.Type()))
		for name, value := range entries {
			element := reflect.New(target.Type().Elem()).Elem()
			if err := decode(&value, element, join(path, name)); err != nil {
				return err
			}
			target.SetMapIndex(reflect.ValueOf(name).Convert(target.Type().Key()), element)
		}
		return nil
	}
	if node.Kind == yaml.MappingNode {
		return fmt.Errorf("%s: expected a list on line %d; start each item with a dash", path, node.Line)
	}
	for i, item := range node.Content {
		target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
		if err := decode(item, target.Index(i), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

// expand reads a list or map written on one line: as JSON or YAML if it starts
// with a bracket or a brace, and otherwise as items between commas.
func expand(text string) (*yaml.Node, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return &yaml.Node{}, nil
	}
	if text[0] == '[' || text[0] == '{' {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			return nil, err
		}
		return document.Content[0], nil
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for item := range strings.SplitSeq(text, ",") {
		list.Content = append(list.Content, scalar(strings.TrimSpace(item)))
	}
	return list, nil
}

func parseScalar(text string, target reflect.Value) error {
	switch pointer := target.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return pointer.UnmarshalText([]byte(text))
	case *time.Duration:
		duration, err := ParseDuration(text)
		*pointer = duration
		return err
	}
	switch {
	case target.Kind() == reflect.String:
		target.SetString(text)
	case target.Kind() == reflect.Bool:
		value, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		target.SetBool(value)
	case target.CanInt():
		value, err := strconv.ParseInt(text, 10, target.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number, or is too large", text)
		}
		target.SetInt(value)
	case target.CanUint():
		value, err := strconv.ParseUint(text, 10, target.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number from 0 up, or is too large", text)
		}
		target.SetUint(value)
	case target.CanFloat():
		value, err := strconv.ParseFloat(text, target.Type().Bits())
		if err != nil || math.IsNaN(value) {
			return fmt.Errorf("%q is not a number", text)
		}
		target.SetFloat(value)
	default:
		return errors.New("a setting cannot have the type " + target.Type().String())
	}
	return nil
}
