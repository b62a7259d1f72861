{{/*
A replaced value stays in its row, so that a batch keeps its checksum and a late resend is still known. At first it is
listed in replaced_values. Later its name is marked in the row, with the byte 254, and it is taken off the list.

The projections know only of the marks. So the hours and devices that have listed values are aggregated from their rows.
Most of the time the list is empty, which ClickHouse finds out first, and then drops these conditions.

Use only splitByChar and startsWith on the bytes 254 and 255. In 26.7, replaceAll and countSubstrings miss them near the end of a block.
*/}}

{{define "none listed"}}(SELECT count() FROM {{.Database}}.replaced_values) = 0{{end}}

{{define "is listed" -}}
(device, ts, tags, batch, bitShiftRight(arrival, 16), metric) IN (SELECT device, ts, tags, batch, sequence, metric FROM {{.Database}}.replaced_values{{.Listed}})
{{- end}}

{{define "is not marked"}}NOT startsWith(metric, char(254)){{end}}
{{/* As one function, it lets 25.5 and 25.8 move a query's own filter past it. */}}
{{define "value is shown"}}if({{template "none listed" .}}, {{template "is not marked"}}, {{template "is not marked"}} AND NOT ({{template "is listed" .}})){{end}}
{{define "shown values" -}}
{{if .IsOld}}SELECT * FROM ({{template "values" .}}) {{.Only "value is shown"}}{{else}}{{template "values" .And "value is shown"}}{{end}}
{{- end}}
{{define "has shown values"}}length(splitByChar(char(254), metrics)) <= length({{template "names"}}){{end}}

{{define "hour is corrected" -}}
NOT ({{template "none listed" .}}) AND (device, toStartOfHour(ts)) IN (SELECT device, toStartOfHour(ts) FROM {{.Database}}.replaced_values)
{{- end}}
{{define "hour is settled"}}NOT ({{template "hour is corrected" .}}){{end}}

{{define "device is corrected"}}NOT ({{template "none listed" .}}) AND device IN (SELECT device FROM {{.Database}}.replaced_values){{end}}
{{define "device is settled"}}NOT ({{template "device is corrected" .}}){{end}}

{{/* A row's metrics with the listed values marked. */}}
{{define "marked metrics" -}}
arrayStringConcat(arrayMap(metric -> if({{template "is listed" .}}, char(254) || metric, metric), {{template "names"}}), char(255))
{{- end}}

{{define "marked readings" -}}
SELECT device, ts, tags, marked AS metrics, numbers, texts, slot, batch, arrival
FROM (SELECT *, if({{template "none listed" .}}, toString(metrics), {{template "marked metrics" .}}) AS marked FROM ({{template "readings" .}}))
{{- end}}
