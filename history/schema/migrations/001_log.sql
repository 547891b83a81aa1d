-- Events and stream heads share a table so that one insert, which is one part, stores both or neither.
-- So does what retention leaves of a stream: a base snapshot, and the kept last forms of its entities.
CREATE TABLE IF NOT EXISTS phaseline.private_log
(
    role Enum8('head' = 0, 'base' = 1, 'kept' = 2, 'event' = 3) CODEC(ZSTD(1)),
    stream String CODEC(ZSTD(1)),
    time Int64 CODEC(Delta, ZSTD(1)),
    event_id String CODEC(ZSTD(1)),
    version UInt64 CODEC(Delta, ZSTD(1)),
    position UInt64 CODEC(Delta, ZSTD(1)),
    topic LowCardinality(String) CODEC(ZSTD(1)),
    type LowCardinality(String) CODEC(ZSTD(1)),
    schema_version UInt16 CODEC(ZSTD(1)),
    record String CODEC(ZSTD(1)),
    snapshot String CODEC(ZSTD(1)),
    anomalies Array(String) CODEC(ZSTD(1)),
    entity_kind Array(LowCardinality(String)) CODEC(ZSTD(1)),
    entity_id Array(String) CODEC(ZSTD(1)),
    entity_state Array(LowCardinality(String)) CODEC(ZSTD(1)),
    entity_reason Array(String) CODEC(ZSTD(1)),
    entity_since Array(Int64) CODEC(Delta(8), ZSTD(1)),
    entity_opened Array(Int64) CODEC(ZSTD(1)),
    entity_closed Array(Bool) CODEC(ZSTD(1)),
    entity_fields Array(String) CODEC(ZSTD(1)),
    entity_detail Array(String) CODEC(ZSTD(1)),
    transition_id Array(String) CODEC(ZSTD(1)),
    transition_time Array(Int64) CODEC(Delta(8), ZSTD(1)),
    transition_previous Array(LowCardinality(String)) CODEC(ZSTD(1)),
    transition_state Array(LowCardinality(String)) CODEC(ZSTD(1)),
    transition_reason Array(String) CODEC(ZSTD(1)),
    transition_estimated Array(Bool) CODEC(ZSTD(1)),
    transition_slot Array(LowCardinality(String)) CODEC(ZSTD(1)),
    -- As the views write it, so that a filter on their time skips granules.
    INDEX by_time fromUnixTimestamp64Nano(time, 'UTC') TYPE minmax GRANULARITY 1,
    -- Entities are linked across streams by their field `run`, which no stream's key holds.
    INDEX by_run arrayMap(each -> JSONExtractString(each, 'run'), entity_fields) TYPE bloom_filter(0.001) GRANULARITY 8
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (role, stream, time, event_id)
SETTINGS index_granularity = 256, fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1;

-- A letter that was dropped or redriven leaves its id, which outranks the letter if a replay writes that again.
CREATE TABLE IF NOT EXISTS phaseline.private_dead_letters
(
    id String,
    fate UInt8,
    time Int64,
    topic LowCardinality(String),
    origin String,
    cause String,
    content String CODEC(ZSTD(1)),
    raw String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(fate)
ORDER BY id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- A row with no partitions asks for a rebuild. Any other says that one partition, out of so many, is done.
CREATE TABLE IF NOT EXISTS phaseline.private_rebuilds
(
    number UInt16,
    partitions UInt32,
    done UInt32
)
ENGINE = ReplacingMergeTree
ORDER BY (number, partitions, done)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The topics that are folded into this history.
CREATE TABLE IF NOT EXISTS phaseline.private_attachments
(
    prefix String,
    partitions UInt32,
    resets UInt64
)
ENGINE = ReplacingMergeTree(resets)
ORDER BY prefix
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
