package query

var ValueColumns = valueColumns
