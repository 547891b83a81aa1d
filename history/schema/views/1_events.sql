-- For each stream that has any, the times after which stored positions are too low, and by how much.
CREATE OR REPLACE VIEW phaseline.private_shifts AS
SELECT stream, groupArray(time) AS shifted_after, groupArray(position) AS shifted_by
FROM phaseline.private_history FINAL WHERE role = 'shift' GROUP BY stream;

CREATE OR REPLACE VIEW phaseline.events
(
    time DateTime64(9, 'UTC') COMMENT 'When it happened, as it reports. It counts from no later than received_at',
    topic String COMMENT '$topics',
    type String COMMENT 'What happened',
    event_id String COMMENT 'As given, or derived from the content',
    sequence Int64 COMMENT 'Orders events that share a time',
    source String COMMENT 'Who reported it',
    message String COMMENT 'Free text, with secrets masked',
    attributes Map(String, String) COMMENT 'Further values, with secrets masked',
    ${event_columns}reason String COMMENT 'The reason that the event gave',
    anomalies Array(String) COMMENT 'Why the event was flagged, such as illegal_transition or unknown_type',
    stream String COMMENT 'The events that fold together. Filter by it for speed',
    position UInt64 COMMENT 'Its place in the stream, from 1. A late event moves later ones',
    schema_version UInt16 COMMENT 'The version of the schema that it was written with',
    record String COMMENT 'The whole masked event as JSON. Fields at their default are left out',
    received_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When it first arrived. NULL if release 0.1.0 stored it'
) AS
SELECT
    fromUnixTimestamp64Nano(log.time + lead, 'UTC') AS time,
    toString(log.topic) AS topic,
    toString(log.type) AS type,
    event_id,
    JSONExtractInt(record, 'sequence') AS sequence,
    JSONExtractString(record, 'source') AS source,
    JSONExtractString(record, 'message') AS message,
    JSONExtract(record, 'attributes', 'Map(String, String)') AS attributes,
    ${event_values}JSONExtractString(record, 'reason') AS reason,
    anomalies, stream, $position AS position, schema_version, record,
    fromUnixTimestamp64Nano(nullIf(received, 0), 'UTC') AS received_at
FROM phaseline.private_history AS log FINAL
ANY LEFT JOIN phaseline.private_shifts AS shifts USING (stream)
WHERE role = 'event';

CREATE OR REPLACE VIEW phaseline.dead_letters
(
    id String COMMENT 'The same each time that the record is read',
    time DateTime64(9, 'UTC') COMMENT 'When it arrived. For an event that the fold refused, its own time',
    topic String COMMENT '$topics',
    origin String COMMENT 'Topic, partition and offset. For an event that the fold refused, its stream and event id',
    cause String COMMENT 'Why it could not be folded',
    content String COMMENT 'The masked event as JSON, or empty if it could not be decoded'
) AS
SELECT id, fromUnixTimestamp64Nano(letter.time, 'UTC') AS time, toString(letter.topic) AS topic, origin, cause, content
FROM phaseline.private_dead_letters AS letter FINAL
WHERE fate = 0;
