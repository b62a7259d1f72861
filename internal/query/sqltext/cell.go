package sqltext

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/chcol"
)

type cellKind int

const (
	literal cellKind = iota // a number or a collection, already as SQL writes it
	text                    // needs quotes in a collection, and escapes in TSV
	null
)

// cell is a value written much as clickhouse-client would.
type cell struct {
	kind  cellKind
	value string
}

var escapes = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\x00", `\0`)

func (c cell) nested() string {
	if c.kind == text {
		return "'" + strings.ReplaceAll(escapes.Replace(c.value), "'", `\'`) + "'"
	}
	return c.value
}

var subsecondDigits = regexp.MustCompile(`DateTime64\(([1-9])`)

// timeLayout returns the layout of the times in a column of the given type.
func timeLayout(columnType string) string {
	if match := subsecondDigits.FindStringSubmatch(columnType); match != nil {
		return time.DateTime + "." + strings.Repeat("0", int(match[1][0]-'0'))
	}
	if strings.Contains(columnType, "Date") && !strings.Contains(columnType, "DateTime") {
		return time.DateOnly
	}
	return time.DateTime + ".999999999"
}

func cellOf(value reflect.Value, layout string) cell {
	for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
		value = value.Elem()
	}
	if !value.IsValid() {
		return cell{null, "NULL"}
	}
	// Some of the driver's types have their methods on the pointer.
	pointer := reflect.New(value.Type())
	pointer.Elem().Set(value)
	switch typed := pointer.Interface().(type) {
	case *time.Time:
		return cell{text, typed.Format(layout)}
	case *chcol.Variant:
		return cellOf(reflect.ValueOf(typed.Any()), layout)
	case *chcol.JSON:
		if document, err := json.Marshal(typed); err == nil {
			return cell{text, string(document)}
		}
	case interface {
		fmt.Stringer
		Sign() int
	}:
		return cell{literal, typed.String()} // decimals and wide integers
	case fmt.Stringer:
		return cell{text, typed.String()}
	}
	switch value.Kind() {
	case reflect.String:
		return cell{text, value.String()}
	case reflect.Float32, reflect.Float64:
		return cell{literal, formatFloat(value.Float(), value.Type().Bits())}
	case reflect.Slice, reflect.Array:
		items := make([]string, value.Len())
		for i := range items {
			items[i] = cellOf(value.Index(i), layout).nested()
		}
		return cell{literal, "[" + strings.Join(items, ",") + "]"}
	case reflect.Map:
		var entries []string
		for key, item := range value.Seq2() {
			entries = append(entries, cellOf(key, layout).nested()+":"+cellOf(item, layout).nested())
		}
		slices.Sort(entries)
		return cell{literal, "{" + strings.Join(entries, ",") + "}"}
	}
	return cell{literal, fmt.Sprint(value.Interface())}
}

// formatFloat gives the shortest digits that read back the same, with an
// exponent only for the very large and the very small.
func formatFloat(f float64, bits int) string {
	format := byte('f')
	if size := math.Abs(f); size >= 1e21 || size > 0 && size < 1e-6 {
		format = 'e'
	}
	return strings.ToLower(strings.Replace(strconv.FormatFloat(f, format, -1, bits), "+", "", 1))
}
