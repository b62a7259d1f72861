-- Version 2: a row for each reading, and hourly figures that outlive the readings.
-- The rows of readings_local, which has one for each value, are converted in the background.

CREATE TABLE IF NOT EXISTS {{.Database}}.readings_wide_local (
    device  String CODEC(ZSTD(1)),
    ts      DateTime64(9, 'UTC') CODEC(GCD, Delta(8), ZSTD(1)),
    tags    LowCardinality(String) COMMENT 'A JSON object with sorted names, or empty',
    metrics LowCardinality(String) COMMENT 'The names of the values, joined by the byte 255, which no name holds. The byte 254 begins that of a replaced value',
    numbers Array(Float64) COMMENT 'Those of the first metrics' CODEC(ZSTD(3)),
    texts   Array(String) COMMENT 'Those of the last metrics. A number that keeps its spelling is in both arrays' CODEC(ZSTD(1)),
    slot    UInt16 COMMENT 'The unit that is placed on a shard' CODEC(ZSTD(1)),
    batch   UInt64 COMMENT 'The batch that stored the row' CODEC(Delta(8), ZSTD(1)),
    arrival UInt64 DEFAULT {{template "unnumbered"}} COMMENT 'Tells apart and orders the readings of one device, time and tags' CODEC(ZSTD(1)),
    {{template "deadline"}},
    -- Lets a check of recent batches pass over old parts.
    INDEX by_batch batch TYPE minmax GRANULARITY 256,
    -- These serve readings_hourly and readings_latest. They are grouped by slot too, or the filter on a shard's own slots would disable them.
    PROJECTION hourly (
        SELECT device, toStartOfHour(ts), tags, metrics, length(numbers), slot, count(), minForEach(numbers), maxForEach(numbers), sumForEach(numbers), max(ts)
        GROUP BY device, toStartOfHour(ts), tags, metrics, length(numbers), slot
    ),
    PROJECTION latest (
        SELECT device, tags, metrics, length(numbers), slot,
            max({{template "recency"}}), argMax(ts, {{template "recency"}}), argMax(numbers, {{template "recency"}}), argMax(texts, {{template "recency"}})
        GROUP BY device, tags, metrics, length(numbers), slot
    )
) ENGINE = {{.Engine "readings_wide_local" "MergeTree"}}
PARTITION BY {{.PartitionKey}}
ORDER BY (device, ts)
SETTINGS {{template "durable"}}, {{template "tokens" .}}, index_granularity = 2048
    {{- /* Merging a row costs more than inserting it, so merges wait for more parts than the usual 5. */}}
    {{- if .Has "merge_selector_base"}}, merge_selector_base = 24{{end}}
    {{- if .Has "materialize_projections_on_merge"}}, materialize_projections_on_insert = 0, materialize_projections_on_merge = 1{{end}}
    {{- if .Has "auto_statistics_types"}}, auto_statistics_types = ''{{end}};

-- The hourly figures of readings that have expired. A row that is written twice does no harm: see readings_hourly.
CREATE TABLE IF NOT EXISTS {{.Database}}.hourly_archive_local (
    device   String CODEC(ZSTD(1)),
    hour     DateTime('UTC') CODEC(Delta(4), ZSTD(1)),
    tags     LowCardinality(String),
    metrics  LowCardinality(String),
    slot     UInt16 CODEC(ZSTD(1)),
    readings UInt64 CODEC(ZSTD(1)),
    lows     Array(Float64) CODEC(ZSTD(1)),
    highs    Array(Float64) CODEC(ZSTD(1)),
    totals   Array(Float64) CODEC(ZSTD(1)),
    last     DateTime64(9, 'UTC') CODEC(Delta(8), ZSTD(1))
) ENGINE = {{.Engine "hourly_archive_local" "MergeTree"}}
PARTITION BY toYYYYMM(hour)
ORDER BY (device, hour)
SETTINGS {{template "durable"}}, index_granularity = 1024;

-- Values that a correction has replaced. The views leave them out, and ingest later marks them in their rows and forgets them here.
CREATE TABLE IF NOT EXISTS {{.Database}}.replaced_values (
    device   String,
    ts       DateTime64(9, 'UTC'),
    tags     String,
    batch    UInt64,
    sequence UInt64 COMMENT 'The top 48 bits of the row''s arrival',
    metric   String,
    listing  UInt64 COMMENT 'Is the same for the rows of one insert'
) ENGINE = {{.Engine "replaced_values" "MergeTree"}} ORDER BY (device, ts)
SETTINGS {{template "durable"}};

-- Devices that have had readings outside their home partition, and so may be written by several members at once.
CREATE TABLE IF NOT EXISTS {{.Database}}.roaming_devices (
    device_hash UInt64,
    batch       UInt64 COMMENT 'The batch that showed it',
    noted       DateTime('UTC') DEFAULT now()
) ENGINE = {{.Engine "roaming_devices" "MergeTree"}} ORDER BY noted
SETTINGS {{template "durable"}};

INSERT INTO {{.Database}}.roaming_devices (device_hash) SELECT xxHash64(device) FROM {{.Database}}.salted_devices;

-- Members write here every few seconds while they owe the shard batches.
CREATE TABLE IF NOT EXISTS {{.Database}}.catch_ups (
    noted DateTime('UTC')
) ENGINE = {{.Engine "catch_ups" "MergeTree"}} ORDER BY noted TTL noted + INTERVAL 1 DAY;

-- What 'saltline delete' has removed. A deletion gets a row at each stage.
CREATE TABLE IF NOT EXISTS {{.Database}}.deletions (
    id       UUID,
    stage    Enum8('announced' = 1, 'bounded' = 2, 'done' = 3),
    at       DateTime64(3, 'UTC'),
    who      String,
    why      String,
    device   String,
    metric   String COMMENT 'Empty for all',
    start    Int64 COMMENT 'The first time that is deleted, in Unix nanoseconds',
    end      Int64 COMMENT 'The first time after those',
    topic    String,
    topic_id UUID,
    offsets  Array(Int64) COMMENT 'Of each partition: the records from there on are not deleted'
) ENGINE = {{.Engine "deletions" "MergeTree"}} ORDER BY (at, id)
SETTINGS {{template "durable"}};

ALTER TABLE {{.Database}}.retentions ADD COLUMN IF NOT EXISTS rollup_seconds UInt64 COMMENT 'For hourly_archive_local. 0 keeps everything';

ALTER TABLE {{.Database}}.batches ADD COLUMN IF NOT EXISTS owed_since UInt64 COMMENT 'The oldest batch that was still owed to a shard, or 0',
    ADD COLUMN IF NOT EXISTS folded UInt64 COMMENT 'Readings that were resends', ADD COLUMN IF NOT EXISTS replaced UInt64 COMMENT 'Values that the batch replaced';

ALTER TABLE {{.Database}}.readings_local ADD COLUMN IF NOT EXISTS arrival UInt64 ALIAS {{template "unnumbered"}};

-- Fences members of the release before, whose rows could otherwise arrive after their day was converted.
ALTER TABLE {{.Database}}.readings_local ADD CONSTRAINT IF NOT EXISTS upgrade_this_member CHECK 0;
