-- All that a commit stores is in one table, so that one insert, which is one part, stores all of it or none.
-- history/rows.py says what each role means, and which columns it fills.
CREATE TABLE IF NOT EXISTS phaseline.private_history
(
    role Enum8(
        'head' = 0, 'base' = 1, 'event' = 2, 'shift' = 3, 'renamed' = 4,
        'move' = 5, 'slot' = 6, 'last_slot' = 7, 'form' = 8, 'forgotten' = 9, 'spell' = 10, 'last_spell' = 11
    ) CODEC(ZSTD(1)),
    closed Bool CODEC(ZSTD(1)),
    end DateTime64(9, 'UTC') CODEC(Delta, ZSTD(1)),
    start DateTime64(9, 'UTC') CODEC(Delta, ZSTD(1)),
    since DateTime64(9, 'UTC') CODEC(Delta, ZSTD(1)),
    stream String CODEC(ZSTD(1)),
    time Int64 CODEC(Delta, ZSTD(1)),
    event_id String CODEC(ZSTD(1)),
    nth UInt32 CODEC(ZSTD(1)),
    version UInt64 CODEC(ZSTD(1)),
    deleted UInt8 CODEC(ZSTD(1)),
    position UInt64 CODEC(Delta, ZSTD(1)),
    topic LowCardinality(String) CODEC(ZSTD(1)),
    type LowCardinality(String) CODEC(ZSTD(1)),
    schema_version UInt16 CODEC(ZSTD(1)),
    record String CODEC(ZSTD(1)),
    snapshot String CODEC(ZSTD(1)),
    anomalies Array(String) CODEC(ZSTD(1)),
    entity_ids Array(String) CODEC(ZSTD(1)),
    transitions String CODEC(ZSTD(1)),
    kind LowCardinality(String) CODEC(ZSTD(1)),
    id String CODEC(ZSTD(1)),
    state LowCardinality(String) CODEC(ZSTD(1)),
    reason String CODEC(ZSTD(1)),
    estimated Bool CODEC(ZSTD(1)),
    previous LowCardinality(String) CODEC(ZSTD(1)),
    next_state LowCardinality(String) CODEC(ZSTD(1)),
    next_reason String CODEC(ZSTD(1)),
    next_estimated Bool CODEC(ZSTD(1)),
    fields String CODEC(ZSTD(1)),
    later_fields String CODEC(ZSTD(1)),
    opened Int64 CODEC(ZSTD(1)),
    touched Int64 CODEC(ZSTD(1)),
    detail String CODEC(ZSTD(1)),
    links Array(String) CODEC(ZSTD(1)),
    flagged Bool CODEC(ZSTD(1)),
    received Int64 CODEC(Delta, ZSTD(1)),
    lead Int64 MATERIALIZED if(received = time AND time > 0, JSONExtractInt(record, 'time') - time, 0) CODEC(ZSTD(1)),
    size UInt32 MATERIALIZED length(record) + length(snapshot) CODEC(ZSTD(1)),
    id_hash UInt64 MATERIALIZED cityHash64(id) CODEC(ZSTD(1)),
    INDEX by_time fromUnixTimestamp64Nano(time + lead, 'UTC') TYPE minmax GRANULARITY 1,
    INDEX by_touch touched TYPE minmax GRANULARITY 8,
    INDEX by_link links TYPE bloom_filter(0.001) GRANULARITY 8
)
ENGINE = ReplacingMergeTree(version, deleted)
-- Stays are ordered by their days, so a range of time reads only its days. Events have no day, and so lie in the order
-- of their streams.
PRIMARY KEY (role, closed, toDate32(since), toDate32(end), toDate32(start), stream, time)
-- FINAL costs far more than reading. The last three are here because the engine filters by a key's columns before it.
ORDER BY (role, closed, toDate32(since), toDate32(end), toDate32(start), stream, time, event_id, nth, end, start, next_state)
SETTINGS index_granularity = 256, min_bytes_for_wide_part = 50331648, fsync_after_insert = 1, fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1;

-- When Phaseline itself took no events, so that no heartbeat could reach it.
CREATE TABLE IF NOT EXISTS phaseline.private_outages
(
    start Int64,
    end Int64
)
ENGINE = ReplacingMergeTree(end)
ORDER BY start
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- history/erasure says what these three are for. Only the first holds any text.
CREATE TABLE IF NOT EXISTS phaseline.private_erasure_requests
(
    number UInt64,
    stream String
)
ENGINE = ReplacingMergeTree
ORDER BY (number, stream)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS phaseline.private_erasures
(
    mark UInt64,
    number UInt64,
    version UInt64,
    until Int64,
    base_time Int64,
    expired Int64
)
ENGINE = ReplacingMergeTree
ORDER BY (mark, number, version, until, base_time, expired)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS phaseline.private_erasure_marks
(
    mark UInt64,
    stored DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY mark
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The lifecycles that users have declared. A removed one keeps its row, which says how to read its events.
CREATE TABLE IF NOT EXISTS phaseline.private_declarations
(
    name String,
    revision UInt64,
    removed Bool,
    declaration String
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY name
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
