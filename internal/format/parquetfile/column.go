package parquetfile

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/saltline/saltline/internal/format/table"
	"github.com/saltline/saltline/internal/support/borrow"
)

// Column is a column of cells. Times are Undeclared, and spelled as in RFC 3339. So is a boolean, as true or false.
type Column struct {
	Name string
	Type table.Type

	value leaf
	key   *leaf // of a map
}

// leaf is a column of scalars in the file.
type leaf struct {
	index    int
	declared table.Type
	spell    func(dst []byte, v parquet.Value) []byte
}

func appendColumns(columns []Column, node *parquet.Column) []Column {
	for _, child := range node.Columns() {
		c := Column{Name: strings.Join(child.Path(), "."), Type: table.JSON}
		switch members := child.Columns(); {
		case child.Leaf():
			if c.value = newLeaf(child); !child.Repeated() {
				c.Type = c.value.declared
			}
		case !child.Repeated() && (len(members) != 1 || !members[0].Repeated()):
			columns = appendColumns(columns, child)
			continue
		case child.Repeated():
			c.value.declared = table.Unreadable
		case members[0].Leaf():
			c.value = newLeaf(members[0])
		case len(members[0].Columns()) == 1:
			c.value = newLeaf(members[0].Columns()[0])
		case len(members[0].Columns()) == 2 && members[0].Column("key") != nil && members[0].Column("value") != nil:
			c.key, c.value = new(newLeaf(members[0].Column("key"))), newLeaf(members[0].Column("value"))
		default:
			c.value.declared = table.Unreadable
		}
		if c.value.declared == table.Unreadable || c.key != nil && c.key.declared == table.Unreadable {
			c.Type = table.Unreadable
		}
		columns = append(columns, c)
	}
	return columns
}

// appendCell spells a scalar as it is, and a list or a map as JSON.
func (c *Column) appendCell(dst []byte, leaves [][]parquet.Value) []byte {
	if c.Type == table.Unreadable {
		return dst
	}
	values := leaves[c.value.index]
	if len(values) == 1 && values[0].IsNull() {
		return dst
	}
	if c.Type != table.JSON {
		return c.value.spell(dst, values[0])
	}
	brackets := "[]"
	if c.key != nil {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i, value := range values {
		if c.key != nil {
			dst = append(appendQuoted(dst, c.key.spell(nil, leaves[c.key.index][i])), ':')
		}
		dst = append(c.value.appendJSON(dst, value), ',')
	}
	return append(dst[:len(dst)-1], brackets[1])
}

func (l *leaf) appendJSON(dst []byte, v parquet.Value) []byte {
	if v.IsNull() {
		return append(dst, "null"...)
	}
	switch text := l.spell(nil, v); {
	case l.declared != table.Number && v.Kind() != parquet.Boolean:
		return appendQuoted(dst, text)
	case string(text) == "NaN" || strings.HasSuffix(borrow.String(text), "Inf"):
		return append(dst, "null"...)
	default:
		return append(dst, text...)
	}
}

func appendQuoted(dst, text []byte) []byte {
	w := jx.Writer{Buf: dst}
	w.ByteStr(text)
	return w.Buf
}

func newLeaf(node *parquet.Column) leaf {
	if !node.Leaf() || node.MaxRepetitionLevel() > 1 {
		return leaf{declared: table.Unreadable}
	}
	declared, spell := spelling(node.Type())
	return leaf{index: node.Index(), declared: declared, spell: spell}
}

func spelling(t parquet.Type) (table.Type, func([]byte, parquet.Value) []byte) {
	const (
		wallClock     = "2006-01-02T15:04:05.999999999"
		secondsPerDay = 24 * 60 * 60
	)
	var logical format.LogicalTypeValue
	if t.LogicalType() != nil {
		logical = t.LogicalType().Value
	}
	switch logical := logical.(type) {
	case *format.TimestampType:
		layout := wallClock
		if logical.IsAdjustedToUTC {
			layout = time.RFC3339Nano
		}
		return table.Undeclared, spellTime(layout, logical.Unit.Value.Duration())
	case *format.TimeType:
		return table.Undeclared, spellTime("15:04:05.999999999", logical.Unit.Value.Duration())
	case *format.DateType:
		return table.Undeclared, func(dst []byte, v parquet.Value) []byte {
			return time.Unix(int64(v.Int32())*secondsPerDay, 0).UTC().AppendFormat(dst, time.DateOnly)
		}
	case *format.DecimalType:
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(min(logical.Scale, maxScale))), nil)
		return table.Number, func(dst []byte, v parquet.Value) []byte {
			return append(dst, new(big.Rat).SetFrac(unscaled(v), unit).FloatString(int(min(logical.Scale, maxScale)))...)
		}
	case *format.UUIDType:
		return table.Text, func(dst []byte, v parquet.Value) []byte {
			id := v.ByteArray()
			return fmt.Appendf(dst, "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
		}
	case *format.IntType:
		if mask := ^uint64(0) >> (64 - uint8(logical.BitWidth)); !logical.IsSigned {
			return table.Number, func(dst []byte, v parquet.Value) []byte { return strconv.AppendUint(dst, v.Uint64()&mask, 10) }
		}
	case *format.NullType:
		return table.Undeclared, func(dst []byte, _ parquet.Value) []byte { return dst }
	case nil, *format.StringType, *format.EnumType, *format.JsonType:
	default:
		return table.Unreadable, nil
	}
	switch t.Kind() {
	case parquet.Boolean:
		return table.Undeclared, func(dst []byte, v parquet.Value) []byte { return strconv.AppendBool(dst, v.Boolean()) }
	case parquet.Int32, parquet.Int64:
		return table.Number, func(dst []byte, v parquet.Value) []byte { return strconv.AppendInt(dst, integer(v), 10) }
	case parquet.Float:
		return table.Number, func(dst []byte, v parquet.Value) []byte { return appendFloat(dst, float64(v.Float()), 32) }
	case parquet.Double:
		return table.Number, func(dst []byte, v parquet.Value) []byte { return appendFloat(dst, v.Double(), 64) }
	case parquet.Int96: // Spark's and Hive's times: nanoseconds of the day, and a Julian day
		return table.Undeclared, func(dst []byte, v parquet.Value) []byte {
			const julian1970 = 2440588
			parts := v.Int96()
			return time.Unix((int64(parts[2])-julian1970)*secondsPerDay, parts.Int64()).UTC().AppendFormat(dst, wallClock)
		}
	case parquet.ByteArray:
		return table.Text, func(dst []byte, v parquet.Value) []byte { return append(dst, v.ByteArray()...) }
	default:
		return table.Unreadable, nil
	}
}

// maxScale is that of a 256-bit decimal, the widest in use. It bounds the work that a damaged schema can cause.
const maxScale = 76

func spellTime(layout string, unit time.Duration) func([]byte, parquet.Value) []byte {
	perSecond := int64(time.Second / unit)
	return func(dst []byte, v parquet.Value) []byte {
		count := integer(v)
		return time.Unix(count/perSecond, count%perSecond*int64(unit)).UTC().AppendFormat(dst, layout)
	}
}

func integer(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

// appendFloat keeps an id or an epoch in a column of floats whole, and uses an exponent only beyond those.
func appendFloat(dst []byte, f float64, bits int) []byte {
	if f > -1e15 && f < 1e15 {
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'e', -1, bits)
}

// unscaled returns the digits of a decimal, which in bytes are big-endian two's complement.
func unscaled(v parquet.Value) *big.Int {
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		return big.NewInt(integer(v))
	}
	bytes := v.ByteArray()
	n := new(big.Int).SetBytes(bytes)
	if len(bytes) > 0 && bytes[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))))
	}
	return n
}
