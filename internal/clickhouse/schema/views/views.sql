{{/*
Each view has up to four parts:
  NAME.columns  its columns, with the comments that analysts see
  NAME.own      its rows on one shard, among those that .Owned lets through
  NAME.merge    if a series that spans shards needs it: how their rows, in .Gathered, combine
  NAME.hidden   the columns that only NAME.merge needs
The rows that they select from are defined in sources.sql.
*/}}

{{define "device"}}
    device String COMMENT 'The device''s id',
{{- end}}

{{define "series"}}{{template "device"}}
    metric String COMMENT 'The name of the value, such as temperature',
{{- end}}

{{define "ts"}}
    ts DateTime64(9, 'UTC') COMMENT 'When the device took the reading, or else when it arrived',
{{- end}}

{{define "tags"}}
    tags Map(String, String) COMMENT 'The reading''s tags, as in tags[''site'']. A series is a device, a metric and its tags'
{{- end}}

{{define "cells"}}
    value Nullable(Float64) COMMENT 'A number, 0 or 1 for a boolean, and NULL for text',
    text String COMMENT 'A text value, or the spelling of a number that was quoted or that a float cannot hold',
{{- end}}

{{define "tag map"}}JSONExtract(stored.tags, 'Map(String, String)') AS tags{{end}}


{{define "readings.columns"}}{{template "series"}}{{template "ts"}}{{template "cells"}}{{template "tags"}}{{end}}

{{define "readings.own"}}
SELECT device, metric, ts, value, text, {{template "tag map"}} FROM ({{template "shown values" .}}) AS stored
{{- end}}


{{define "readings_wide.columns"}}{{template "device"}}{{template "ts"}}
    values Map(String, Nullable(Float64)) COMMENT 'The numbers and booleans, as in values[''rpm''], which is NULL if the reading has none',
    texts Map(String, String) COMMENT 'What the view readings has in its column text, as in texts[''mode'']',
    {{- template "tags"}}
{{- end}}

{{define "readings_wide.own"}}
SELECT device, ts,
    mapFilter((metric, value) -> {{template "is not marked"}},
        mapFromArrays(arrayResize({{template "names"}}, length(numbers)), CAST(numbers, 'Array(Nullable(Float64))'))) AS `values`,
    mapFilter((metric, text) -> {{template "is not marked"}}, mapFromArrays(arrayResize({{template "names"}}, -length(stored.texts)), stored.texts)) AS texts,
    {{template "tag map"}}
FROM ({{template "marked readings" .}}) AS stored
{{.Only "has shown values"}}
{{- end}}


{{define "readings_distinct.columns"}}{{template "readings.columns"}}{{end}}

{{define "readings_distinct.own"}}{{template "readings.own" .}}
GROUP BY device, metric, ts, value, text, stored.tags
{{- end}}

{{define "readings_distinct.merge"}}
SELECT device, metric, ts, value, text, tags FROM {{.Gathered}} GROUP BY ALL
{{- end}}


{{define "readings_hourly.columns"}}
    {{- template "series"}}
    hour DateTime('UTC') COMMENT 'The start of the hour, by the readings'' own times',
    count UInt64 COMMENT 'How many values the series has in the hour, text included',
    min Nullable(Float64) COMMENT 'The lowest number',
    max Nullable(Float64) COMMENT 'The highest number',
    avg Nullable(Float64) COMMENT 'The mean. Over several hours, use sum(sum) / sum(numbers)',
    sum Nullable(Float64) COMMENT 'The sum of the numbers',
    numbers UInt64 COMMENT 'How many of the values are numbers',
    last_ts DateTime64(9, 'UTC') COMMENT 'The time of the hour''s last value',
    {{- template "tags"}}
{{- end}}

{{define "readings_hourly.own"}}
SELECT device, metric, hour, sum(readings) AS count, min(low) AS min, max(high) AS max, sum(total) / sum(readings * is_number) AS avg,
    sum(total) AS sum, sum(readings * is_number) AS numbers, max(last) AS last_ts, {{template "tag map"}}
FROM ({{template "hours of values" .}}) AS stored
GROUP BY device, metric, stored.tags, hour
{{- end}}

{{define "readings_hourly.merge"}}
SELECT device, metric, hour, sum(part.count) AS count, min(part.min) AS min, max(part.max) AS max,
    sum(part.sum) / sum(part.numbers) AS avg, sum(part.sum) AS sum, sum(part.numbers) AS numbers, max(part.last_ts) AS last_ts, tags
FROM {{.Gathered}} AS part
GROUP BY device, metric, tags, hour
{{- end}}


{{define "readings_latest.columns"}}
    {{- template "series"}}
    ts DateTime64(9, 'UTC') COMMENT 'The latest time that the series has a value for, whenever that arrived',
    {{- template "cells"}}{{template "tags"}}
{{- end}}

{{define "readings_latest.hidden"}}, recency Int128{{end}}

{{/* argMax would pass over a NULL, and find an older number behind a text value. NaN stands in, as it is never stored. */}}
{{define "latest"}}
argMax(stored.ts, stored.recency) AS ts,
    if(isNaN(argMax(ifNull(stored.value, nan), stored.recency)), NULL, argMax(ifNull(stored.value, nan), stored.recency)) AS value,
    argMax(stored.text, stored.recency) AS text
{{- end}}

{{define "readings_latest.own"}}
SELECT device, metric, {{template "latest"}}, {{template "tag map"}}, max(stored.recency) AS recency
FROM ({{template "recent values" .}}) AS stored
GROUP BY device, metric, stored.tags
{{- end}}

{{define "readings_latest.merge"}}
SELECT device, metric, {{template "latest"}}, tags FROM {{.Gathered}} AS stored
GROUP BY device, metric, tags
{{- end}}


{{define "readings_stored.columns"}}
    {{- template "series"}}
    ts DateTime64(9, 'UTC'),
    {{- template "cells"}}
    tags LowCardinality(String) COMMENT 'A JSON object with sorted names, or empty',
    slot UInt16 COMMENT 'The unit that is placed on a shard',
    batch UInt64 COMMENT 'The batch that stored the row'
{{- end}}

{{define "readings_stored.own"}}
SELECT device, metric, ts, value, text, tags, slot, batch FROM ({{template "shown values" .}})
{{- end}}


{{define "dead_letters.columns"}}
    batch UInt64 COMMENT 'The batch that stored the dead letter',
    topic LowCardinality(String) COMMENT 'The topic that the record was read from',
    topic_id UUID COMMENT 'Tells the topic from an earlier one of the same name',
    partition Int32 COMMENT 'The record''s partition',
    offset Int64 COMMENT 'The record''s offset',
    received DateTime64(3, 'UTC') COMMENT 'The record''s Kafka timestamp',
    reason String COMMENT 'Why the record could not be stored as a reading',
    source String COMMENT 'Where the gateway got a payload that it could not read, such as an MQTT topic',
    key String COMMENT 'The record''s key',
    payload String COMMENT 'The record''s bytes as they came'
{{- end}}

{{define "dead_letters.own"}}
SELECT batch, topic, topic_id, partition, offset, received, reason, source, key, payload
FROM {{.Database}}.dead_letters_local WHERE {{.Owned}}
{{- end}}


{{define "catching_up.columns"}}
    shard UInt32 COMMENT 'The id of a shard that lacks older readings than its newest, as it was down or a backfill is under way'
{{- end}}

{{define "catching_up.own"}}
SELECT id AS shard FROM {{.Database}}.shard_identity WHERE (SELECT max(noted) FROM {{.Database}}.catch_ups) > now() - INTERVAL 10 SECOND
{{- end}}
