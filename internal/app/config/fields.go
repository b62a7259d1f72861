package config

import (
	"encoding"
	"reflect"
	"strings"
	"time"
)

const fileSuffix = "_file"

// Setting describes one key.
type Setting struct {
	Key     string // the dotted path, such as kafka.tls.ca_file
	Default string
	Doc     string

	index int // in its section
	typ   reflect.Type
}

// Lookup returns the setting with the given dotted path.
func Lookup(key string) (Setting, bool) {
	for _, setting := range leaves(reflect.TypeFor[Config](), "") {
		if setting.Key == key {
			return setting, true
		}
	}
	return Setting{}, false
}

// Variable returns the name of the environment variable that sets s.
func (s Setting) Variable() string { return variable(s.Key) }

// Type names the kind of value that s takes.
func (s Setting) Type() string {
	zero := reflect.Zero(s.typ)
	switch {
	case s.typ == reflect.TypeFor[time.Duration]():
		return "duration"
	case s.typ == reflect.TypeFor[Size]():
		return "size"
	case parsesText(s.typ):
		return "string"
	case s.typ.Kind() == reflect.Slice:
		return "list"
	case zero.CanInt() || zero.CanUint():
		return "int"
	case zero.CanFloat():
		return "number"
	}
	return s.typ.Kind().String()
}

func (s Setting) confidential() bool { return s.typ.Implements(reflect.TypeFor[confidential]()) }

func (s Setting) name() string { return s.Key[strings.LastIndexByte(s.Key, '.')+1:] }

func variable(key string) string {
	return "SALTLINE_" + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func parsesText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func isSection(t reflect.Type) bool { return t.Kind() == reflect.Struct && !parsesText(t) }

func isCollection(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Map) && !parsesText(t)
}

// fields lists the keys directly in a section.
func fields(section reflect.Type, path string) []Setting {
	var settings []Setting
	for i := range section.NumField() {
		field := section.Field(i)
		if name, ok := field.Tag.Lookup("key"); ok {
			settings = append(settings, Setting{join(path, name), field.Tag.Get("default"), field.Tag.Get("doc"), i, field.Type})
		}
	}
	return settings
}

// leaves lists the keys that take a value, at any depth of a section.
func leaves(section reflect.Type, path string) []Setting {
	var settings []Setting
	for _, field := range fields(section, path) {
		if isSection(field.typ) {
			settings = append(settings, leaves(field.typ, field.Key)...)
		} else {
			settings = append(settings, field)
		}
	}
	return settings
}
