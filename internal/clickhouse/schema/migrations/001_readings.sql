-- Version 1. Statements end with a semicolon at the end of a line, and each may
-- be run again, or by several members at once. The views that depend on the
-- shard map are in ../views.

CREATE TABLE IF NOT EXISTS {{.Database}}.shard_maps (
    version UInt16,
    owners  Array(UInt32) COMMENT 'The shard that holds each slot',
    targets Array(UInt32) COMMENT 'The shard that each slot is moving to, or 0',
    CONSTRAINT all_slots CHECK length(owners) = 1024 AND length(targets) = 1024
) ENGINE = {{.Engine "shard_maps" "MergeTree"}} ORDER BY version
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
    -- Lets a check of recent batches pass over old parts.
    INDEX by_batch batch TYPE minmax GRANULARITY 64,
    -- Grouped by slot too, or the filter on a shard's own slots would disable it.
    PROJECTION hourly (
        SELECT device, metric, tags, slot, toStartOfHour(ts), count(), count(value), min(value), max(value), sum(value), max(ts)
        GROUP BY device, metric, tags, slot, toStartOfHour(ts)
    )
) ENGINE = {{.Engine "readings_local" "MergeTree"}}
PARTITION BY {{.PartitionKey}}
ORDER BY (device, metric, ts)
-- Merging a row costs several times what inserting it does, so merges wait for more parts than the usual 5.
-- A device's metrics share their times, which only a large compressed block can make use of.
SETTINGS {{template "durable"}}, {{template "tokens" .}}, merge_selector_base = 24, min_compress_block_size = 262144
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
) ENGINE = {{.Engine "dead_letters_local" "MergeTree"}} ORDER BY (batch, partition, offset)
SETTINGS {{template "durable"}}, {{template "tokens" .}};

-- The ledger. A batch is noted on each shard before any of its rows go there.
CREATE TABLE IF NOT EXISTS {{.Database}}.batches (
    topic      LowCardinality(String),
    topic_id   UUID,
    batch      UInt64 CODEC(Delta(8), ZSTD(1)),
    partitions Array(Int32) CODEC(ZSTD(1)),
    starts     Array(Int64) CODEC(ZSTD(1)),
    ends       Array(Int64) CODEC(ZSTD(1)),
    terms      String CODEC(ZSTD(1)),
    truncated  Bool COMMENT 'Kafka lost records of the batch, and its ranges were cut down to the rest'
) ENGINE = {{.Engine "batches" "ReplacingMergeTree"}} ORDER BY (topic, topic_id, batch)
SETTINGS {{template "durable"}};

-- A copy, for listings, of the receipts that replays of dead letters leave in Kafka.
CREATE TABLE IF NOT EXISTS {{.Database}}.replayed_letters (
    topic_id    UUID,
    partition   Int32,
    offset      Int64,
    received_ms Int64
) ENGINE = {{.Engine "replayed_letters" "ReplacingMergeTree"}} ORDER BY (topic_id, partition, offset, received_ms)
SETTINGS {{template "durable"}};

-- Devices that may have rows outside their home slot.
CREATE TABLE IF NOT EXISTS {{.Database}}.salted_devices (
    device String
) ENGINE = {{.Engine "salted_devices" "ReplacingMergeTree"}} ORDER BY device
SETTINGS {{template "durable"}};

CREATE TABLE IF NOT EXISTS {{.Database}}.devices_local (
    device     String,
    name       String,
    site       String,
    attributes Map(String, String),
    updated    DateTime64(6, 'UTC') DEFAULT now64(6) COMMENT 'Of a device''s rows, the newest counts',
    removed    Bool DEFAULT false
) ENGINE = {{.Engine "devices_local" "ReplacingMergeTree" "updated"}} ORDER BY device
SETTINGS {{template "durable"}};

CREATE VIEW IF NOT EXISTS {{.Database}}.devices (
    device     String COMMENT 'The id that the device''s readings carry',
    name       String COMMENT 'What people call it',
    site       String COMMENT 'Where it is',
    attributes Map(String, String) COMMENT 'Anything else, as in attributes[''model'']'
) AS SELECT device, name, site, attributes FROM {{.Database}}.devices_local FINAL WHERE NOT removed;

-- The journal of moves between shards. The entry with the highest sequence says where the last one stands.
CREATE TABLE IF NOT EXISTS {{.Database}}.shard_moves (
    version  UInt16 COMMENT 'The shard map that begins the move',
    sequence UInt64,
    entry    String COMMENT 'JSON' CODEC(ZSTD(1))
) ENGINE = {{.Engine "shard_moves" "ReplacingMergeTree" "sequence"}} ORDER BY version
SETTINGS {{template "durable"}};

-- Each retention that an operator has agreed to. The highest sequence is in force.
CREATE TABLE IF NOT EXISTS {{.Database}}.retentions (
    sequence UInt32,
    seconds  UInt64 COMMENT '0 keeps everything',
    agreed   DateTime('UTC') DEFAULT now()
) ENGINE = {{.Engine "retentions" "ReplacingMergeTree"}} ORDER BY sequence
SETTINGS {{template "durable"}};
