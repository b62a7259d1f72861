{{/*
The rows of one shard that .Owned lets through, in the forms that the views and the upkeep select from.
While .Converting, those that are still in readings_local, which has a row for each value, count too.
*/}}

{{define "names"}}splitByChar(char(255), metrics){{end}}

{{/* A row with no metrics is no reading. It marks its day as converted, and arrives in one step with that day's rows. */}}
{{define "own readings"}}FROM {{.Database}}.readings_wide_local WHERE {{.Owned}} AND metrics != ''{{end}}

{{/* The day is taken from the hour so that the table's projection can answer. */}}
{{define "unconverted" -}}
FROM {{.Database}}.readings_local WHERE {{.Owned}}
    AND toDate(toStartOfHour(ts)) NOT IN (SELECT toDate(ts) FROM {{.Database}}.readings_wide_local WHERE device = '' AND metrics = '')
{{- end}}


{{/* A row for each reading. */}}
{{define "readings" -}}
SELECT device, ts, tags, metrics, numbers, texts, slot, batch, arrival {{template "own readings" .}}
{{- if .Converting}} UNION ALL SELECT *, toUInt64({{template "unnumbered"}}) FROM ({{template "widened" .}}){{end}}
{{- end}}

{{/* A row for each value, replaced or not. */}}
{{define "values" -}}
SELECT device, metric, ts, value, text, tags, slot, batch, arrival FROM {{.Database}}.readings_wide_local
ARRAY JOIN {{template "names"}} AS metric, arrayResize(numbers, length({{template "names"}}), NULL) AS value,
    arrayResize(texts, -length({{template "names"}})) AS text
WHERE {{.Owned}} AND metrics != ''
{{- if .Converting}}
UNION ALL SELECT device, metric, ts, value, text, tags, slot, batch, arrival {{template "unconverted" .}}
{{- end}}
{{- end}}


{{/* A row for each hour of the readings that have the same metrics. These are the aggregates of the projection "hourly". Any other would disable it. */}}
{{define "hours" -}}
SELECT device, toStartOfHour(ts) AS hour, tags, metrics, slot, count() AS readings,
    minForEach(numbers) AS lows, maxForEach(numbers) AS highs, sumForEach(numbers) AS totals, max(ts) AS last
{{template "own readings" .}}
GROUP BY device, hour, tags, metrics, length(numbers), slot
{{- end}}

{{/*
An hour is archived before its readings are dropped, and again if that was interrupted or they were restored.
So the copies of an hour are not added up: the one with most readings counts.
*/}}
{{define "hours of values" -}}
SELECT device, metric, hour, tags, readings, low, high, total, is_number, last
FROM (
    SELECT device, hour, tags, metrics, max(copy.readings) AS readings, max(copy.last) AS last,
        argMax(copy.lows, copy.readings) AS lows, argMax(copy.highs, copy.readings) AS highs, argMax(copy.totals, copy.readings) AS totals, length(copy.totals) AS width
    FROM (
        {{template "hours" .And "hour is settled"}}
        UNION ALL SELECT device, hour, tags, metrics, slot, readings, lows, highs, totals, last FROM {{.Database}}.hourly_archive_local WHERE {{.Owned}}
    ) AS copy
    GROUP BY device, hour, tags, metrics, width, slot
)
ARRAY JOIN {{template "names"}} AS metric, arrayResize(lows, length({{template "names"}}), NULL) AS low,
    arrayResize(highs, length({{template "names"}}), NULL) AS high, arrayResize(totals, length({{template "names"}}), NULL) AS total,
    arrayResize(arrayWithConstant(width, 1), length({{template "names"}})) AS is_number
{{.Only "is not marked"}}
UNION ALL SELECT device, metric, toStartOfHour(ts), tags, 1, value, value, value, value IS NOT NULL, ts
FROM ({{template "shown values" .And "hour is corrected"}})
{{- if .Converting}}
UNION ALL SELECT device, metric, hour, tags, part.1, if(part.2, low, NULL), if(part.2, high, NULL), if(part.2, total, NULL), part.2, last FROM (
    SELECT device, metric, toStartOfHour(ts) AS hour, tags, count() AS cells, count(value) AS numeric, min(value) AS low, max(value) AS high, sum(value) AS total, max(ts) AS last
    {{template "unconverted" .And "hour is settled"}} GROUP BY device, metric, hour, tags
) ARRAY JOIN [(numeric, 1), (toUInt64(cells - numeric), 0)] AS part
{{- end}}
{{- end}}


{{/* Values among which each series has its latest. These are the aggregates of the projection "latest". */}}
{{define "recent values" -}}
SELECT device, metric, last_ts AS ts, value, text, tags, recency
FROM (
    SELECT device, tags, metrics, max({{template "recency"}}) AS recency, argMax(ts, {{template "recency"}}) AS last_ts,
        argMax(numbers, {{template "recency"}}) AS last_numbers, argMax(texts, {{template "recency"}}) AS last_texts
    {{template "own readings" .And "device is settled"}}
    GROUP BY device, tags, metrics, length(numbers)
)
ARRAY JOIN {{template "names"}} AS metric, arrayResize(last_numbers, length({{template "names"}}), NULL) AS value,
    arrayResize(last_texts, -length({{template "names"}})) AS text
{{.Only "is not marked"}}
UNION ALL SELECT device, metric, ts, value, text, tags, {{template "recency"}} FROM ({{template "shown values" .And "device is corrected"}})
{{- if .Converting}}
UNION ALL SELECT device, metric, ts, value, text, tags, {{template "recency"}} {{template "unconverted" .And "device is settled"}}
{{- end}}
{{- end}}


{{/*
The unconverted values as readings. Those of one device, time, tags, slot and batch make one reading, or as many as
a metric has values among them. Each is sorted as ingest sorts it: numbers, then numbers with a spelling, then texts.
*/}}
{{define "widened" -}}
SELECT device, ts, tags, arrayStringConcat(cells.2.2, char(255)) AS metrics,
    arrayResize(cells.2.3, countEqual(cells.2.1, 0) + countEqual(cells.2.1, 1)) AS numbers,
    arraySlice(cells.2.4, countEqual(cells.2.1, 0) + 1) AS texts, slot, batch
FROM (
    SELECT device, ts, tags, slot, batch, arraySort(arrayZip(arrayEnumerateUniq(sorted.2), sorted)) AS numbered
    FROM (
        SELECT device, ts, tags, slot, batch,
            arraySort(groupArray((multiIf(value IS NULL, 2, text != '', 1, 0), toString(metric), ifNull(value, 0), toString(text)))) AS sorted
        {{template "unconverted" .}}
        GROUP BY device, ts, tags, slot, batch
    )
)
ARRAY JOIN arraySplit((cell, step) -> step != 0, numbered, arrayDifference(numbered.1)) AS cells
{{- end}}
