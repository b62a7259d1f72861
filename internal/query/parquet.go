package query

import (
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/parquet-go/parquet-go"
)

// rowGroupRows bounds the rows that the writer holds in memory.
const rowGroupRows = 100_000

func exportParquet(w io.Writer, pages iter.Seq2[Page, error]) error {
	var file *parquet.GenericWriter[any]
	for page, err := range pages {
		if err != nil {
			return err
		}
		if file == nil {
			file = parquet.NewGenericWriter[any](w, parquetSchema(page.Columns), parquet.Compression(&parquet.Zstd), parquet.MaxRowsPerRowGroup(rowGroupRows))
		}
		rows := make([]parquet.Row, len(page.Rows))
		for i, row := range page.Rows {
			rows[i] = parquetRow(page.Columns, row.cells())
		}
		if _, err := file.WriteRows(rows); err != nil {
			return err
		}
	}
	return file.Close()
}

// orderedGroup keeps its fields in the order of the columns, where a parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func parquetSchema(columns []Column) *parquet.Schema {
	nodes := map[cellType]parquet.Node{
		textType:         parquet.String(),
		optionalTextType: parquet.Optional(parquet.String()),
		numberType:       parquet.Optional(parquet.Leaf(parquet.DoubleType)),
		countType:        parquet.Int(64),
		timeType:         parquet.Timestamp(parquet.Nanosecond),
		labelsType:       parquet.Map(parquet.String(), parquet.String()),
	}
	root := orderedGroup{Group: parquet.Group{}}
	for _, column := range columns {
		root.Group[column.Name] = nodes[column.kind]
		root.fields = append(root.fields, parquet.Group{column.Name: nodes[column.kind]}.Fields()[0])
	}
	return parquet.NewSchema("readings", root)
}

// parquetRow gives each value its repetition level, its definition level and its leaf column.
// A map takes two leaves. It is always the last column, so the others' leaves are their places.
func parquetRow(columns []Column, cells []cell) (row parquet.Row) {
	for leaf, c := range cells {
		value, defined := parquet.NullValue(), 0
		switch kind := columns[leaf].kind; {
		case kind == labelsType:
			return appendMap(row, leaf, c.labels)
		case kind == textType:
			value = parquet.ByteArrayValue([]byte(c.text))
		case kind == countType:
			value = parquet.Int64Value(int64(c.number))
		case kind == timeType:
			value = parquet.Int64Value(c.time.UnixNano())
		case kind == numberType && c.present:
			value, defined = parquet.DoubleValue(c.number), 1
		case c.present:
			value, defined = parquet.ByteArrayValue([]byte(c.text)), 1
		}
		row = append(row, value.Level(0, defined, leaf))
	}
	return row
}

func appendMap(row parquet.Row, leaf int, labels map[string]string) parquet.Row {
	if len(labels) == 0 {
		return append(row, parquet.NullValue().Level(0, 0, leaf), parquet.NullValue().Level(0, 0, leaf+1))
	}
	var values parquet.Row
	for i, name := range slices.Sorted(maps.Keys(labels)) {
		row = append(row, parquet.ByteArrayValue([]byte(name)).Level(min(i, 1), 1, leaf))
		values = append(values, parquet.ByteArrayValue([]byte(labels[name])).Level(min(i, 1), 1, leaf+1))
	}
	return append(row, values...)
}
