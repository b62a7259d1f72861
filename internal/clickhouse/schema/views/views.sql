{{/*
Each view has up to three parts:
  NAME.columns  its columns, with the comments that analysts see
  NAME.own      its rows on one shard, among those that .Owned lets through
  NAME.merge    if a series that spans shards needs it: how their rows, in .Gathered, combine
*/}}

{{define "series"}}
    device LowCardinality(String) COMMENT 'The device''s id',
    metric LowCardinality(String) COMMENT 'The name of the value, such as temperature',
{{- end}}

{{define "tags"}}
    tags Map(String, String) COMMENT 'The reading''s tags, as in tags[''site'']. A series is a device, a metric and its tags'
{{- end}}

{{define "cells"}}
    value Nullable(Float64) COMMENT 'A number, 0 or 1 for a boolean, and NULL for text',
    text LowCardinality(String) COMMENT 'A text value, or the exact digits of an integer that a float cannot hold',
{{- end}}

{{define "tag map"}}JSONExtract(stored.tags, 'Map(String, String)') AS tags{{end}}
{{define "own rows"}}FROM {{.Database}}.readings_local AS stored WHERE {{.Owned}}{{end}}


{{define "readings.columns"}}
    {{- template "series"}}
    ts DateTime64(9, 'UTC') COMMENT 'When the device took the reading, or else when it arrived',
    {{- template "cells"}}{{template "tags"}}
{{- end}}

{{define "readings.own"}}
SELECT device, metric, ts, value, text, {{template "tag map"}} {{template "own rows" .}}
{{- end}}


{{define "readings_distinct.columns"}}{{template "readings.columns"}}{{end}}

{{define "readings_distinct.own"}}
SELECT device, metric, ts, value, text, {{template "tag map"}} {{template "own rows" .}}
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

{{/* These are the aggregates of the projection "hourly". Any other would disable it. */}}
{{define "readings_hourly.own"}}
SELECT device, metric, toStartOfHour(ts) AS hour, count() AS count, min(value) AS min, max(value) AS max,
    sum(value) / count(value) AS avg, sum(value) AS sum, count(value) AS numbers, max(ts) AS last_ts, {{template "tag map"}}
{{template "own rows" .}}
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

{{/* argMax would pass over a NULL, and find an older number behind a text value. NaN stands in, as it is never stored. */}}
{{define "latest"}}
max(stored.ts) AS ts, if(isNaN(argMax(ifNull(stored.value, nan), stored.ts)), NULL, argMax(ifNull(stored.value, nan), stored.ts)) AS value,
    argMax(stored.text, stored.ts) AS text
{{- end}}

{{define "readings_latest.own"}}
SELECT device, metric, {{template "latest"}}, {{template "tag map"}} {{template "own rows" .}}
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
SELECT device, metric, ts, value, text, tags, slot, batch {{template "own rows" .}}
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
