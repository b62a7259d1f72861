-- Version 1. Statements end with a semicolon at the end of a line, and each may
-- be run again, or by several members at once.

CREATE VIEW IF NOT EXISTS {{.Database}}.shard_identity AS SELECT toUInt32({{printf "%d" .NewShardID}}) AS id;

CREATE TABLE IF NOT EXISTS {{.Database}}.shard_maps (
    version UInt16,
    owners  Array(UInt32) COMMENT 'The shard that holds each slot',
    targets Array(UInt32) COMMENT 'The shard that each slot is moving to, or 0',
    CONSTRAINT all_slots CHECK length(owners) = 1024 AND length(targets) = 1024
) ENGINE = MergeTree ORDER BY version
SETTINGS {{template "durable"}};

CREATE TABLE IF NOT EXISTS {{.Database}}.readings_local (
    device LowCardinality(String),
    metric LowCardinality(String),
    ts     DateTime64(9, 'UTC') CODEC(Delta(8), ZSTD(1)),
    value  Nullable(Float64) CODEC(ZSTD(1)),
    text   LowCardinality(String),
    tags   LowCardinality(String) COMMENT 'A JSON object with sorted names, or empty',
    slot   UInt16 COMMENT 'The unit that is placed on a shard',
    batch  UInt64 COMMENT 'The batch that stored the row' CODEC(ZSTD(1)),
    {{template "deadline"}},
    -- Grouped by slot too, or the filter on a shard's own slots would disable it.
    PROJECTION hourly (
        SELECT device, metric, tags, slot, toStartOfHour(ts), count(), count(value), min(value), max(value), sum(value)
        GROUP BY device, metric, tags, slot, toStartOfHour(ts)
    )
) ENGINE = MergeTree
PARTITION BY {{.PartitionKey}}
ORDER BY (device, metric, ts)
SETTINGS {{template "durable"}}, {{template "tokens"}}
    {{- if .Has "materialize_projections_on_merge"}}, materialize_projections_on_insert = 0, materialize_projections_on_merge = 1{{end}}
    {{- if .Has "auto_statistics_types"}}, auto_statistics_types = ''{{end}};

CREATE TABLE IF NOT EXISTS {{.Database}}.dead_letters_local (
    batch     UInt64,
    topic     LowCardinality(String),
    topic_id  UUID,
    partition Int32,
    offset    Int64,
    received  DateTime64(3, 'UTC') COMMENT 'The record''s Kafka timestamp',
    reason    String,
    source    String COMMENT 'Where the gateway got a payload that it could not read, such as an MQTT topic',
    key       String,
    payload   String COMMENT 'The record''s bytes as they came' CODEC(ZSTD(1)),
    slot      UInt16,
    {{template "deadline"}}
) ENGINE = MergeTree ORDER BY (batch, partition, offset)
SETTINGS {{template "durable"}}, {{template "tokens"}};

-- The ledger. A batch is noted on each shard before any of its rows go there.
CREATE TABLE IF NOT EXISTS {{.Database}}.batches (
    topic      LowCardinality(String),
    topic_id   UUID,
    batch      UInt64 CODEC(Delta(8), ZSTD(1)),
    partitions Array(Int32) CODEC(ZSTD(1)),
    starts     Array(Int64) CODEC(ZSTD(1)),
    ends       Array(Int64) CODEC(ZSTD(1)),
    terms      String CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree ORDER BY (topic, topic_id, batch)
SETTINGS {{template "durable"}};

-- Devices that may have rows outside their home slot.
CREATE TABLE IF NOT EXISTS {{.Database}}.salted_devices (
    device String
) ENGINE = ReplacingMergeTree ORDER BY device
SETTINGS {{template "durable"}};

CREATE VIEW IF NOT EXISTS {{.Database}}.readings AS
SELECT device, metric, ts, value, text, JSONExtract(stored.tags, 'Map(String, String)') AS tags
FROM {{.Database}}.readings_local AS stored;

CREATE VIEW IF NOT EXISTS {{.Database}}.dead_letters AS
SELECT * EXCEPT slot FROM {{.Database}}.dead_letters_local;
