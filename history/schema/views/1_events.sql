CREATE OR REPLACE VIEW phaseline.events
(
    time DateTime64(9, 'UTC') COMMENT 'When it happened',
    topic String COMMENT 'pipeline, plugin, kubernetes or emulator',
    type String COMMENT 'What happened',
    event_id String COMMENT 'As given, or derived from the content',
    sequence Int64 COMMENT 'Orders events that share a time',
    source String COMMENT 'Who reported it',
    message String COMMENT 'Free text, with secrets masked',
    attributes Map(String, String) COMMENT 'Further values, with secrets masked',
    engine String COMMENT 'Pipeline events: the engine',
    `group` String COMMENT 'Pipeline events: the group',
    pipeline String COMMENT 'Pipeline events: the pipeline',
    core Nullable(Int32) COMMENT 'Pipeline events: the core, or NULL for the whole pipeline',
    generation Int64 COMMENT 'Pipeline events: the deployment generation',
    node String COMMENT 'Plugin events: the vsn. Pod snapshots: the Kubernetes node',
    goal String COMMENT 'Plugin events: the goal',
    plugin String COMMENT 'Plugin events: the plugin',
    run String COMMENT 'Plugin events: the run key, if the record had one',
    cluster String COMMENT 'Kubernetes events: the cluster',
    namespace String COMMENT 'Kubernetes and emulator events: the namespace',
    name String COMMENT 'The name of a pod or of a clone',
    uid String COMMENT 'Kubernetes events: the uid of the pod',
    workflow_id String COMMENT 'Emulator runs and pools, with their parts: the workflow',
    run_id String COMMENT 'Emulator runs and their parts: the run',
    reason String COMMENT 'The reason that the event gave',
    anomalies Array(String) COMMENT 'Why the event was flagged, such as illegal_transition or unknown_type',
    stream String COMMENT 'The events that fold together. Filter by it for speed',
    position UInt64 COMMENT 'Its place in the stream, from 1. A late event moves later ones',
    schema_version UInt16 COMMENT 'The version of the schema that it was written with',
    record String COMMENT 'The whole masked event as JSON. Fields at their default are left out'
) AS
SELECT
    fromUnixTimestamp64Nano(log.time, 'UTC') AS time,
    toString(log.topic) AS topic,
    toString(log.type) AS type,
    event_id,
    JSONExtractInt(record, 'sequence') AS sequence,
    JSONExtractString(record, 'source') AS source,
    JSONExtractString(record, 'message') AS message,
    JSONExtract(record, 'attributes', 'Map(String, String)') AS attributes,
    JSONExtractString(record, 'engine') AS engine,
    JSONExtractString(record, 'group') AS `group`,
    JSONExtractString(record, 'pipeline') AS pipeline,
    JSONExtract(record, 'core', 'Nullable(Int32)') AS core,
    JSONExtractInt(record, 'generation') AS generation,
    JSONExtractString(record, 'node') AS node,
    JSONExtractString(record, 'goal') AS goal,
    JSONExtractString(record, 'plugin') AS plugin,
    JSONExtractString(record, 'run') AS run,
    JSONExtractString(record, 'cluster') AS cluster,
    JSONExtractString(record, 'namespace') AS namespace,
    JSONExtractString(record, 'name') AS name,
    JSONExtractString(record, 'uid') AS uid,
    JSONExtractString(record, 'workflow_id') AS workflow_id,
    JSONExtractString(record, 'run_id') AS run_id,
    JSONExtractString(record, 'reason') AS reason,
    anomalies, stream, position, schema_version, record
FROM phaseline.private_log AS log FINAL
WHERE role = 'event';

CREATE OR REPLACE VIEW phaseline.dead_letters
(
    id String COMMENT 'The same each time that the record is read',
    time DateTime64(9, 'UTC') COMMENT 'When it arrived. For an event that the fold refused, its own time',
    topic String COMMENT 'pipeline, plugin, kubernetes or emulator',
    origin String COMMENT 'Topic, partition and offset. For an event that the fold refused, its stream and event id',
    cause String COMMENT 'Why it could not be folded',
    content String COMMENT 'The masked event as JSON, or empty if it could not be decoded'
) AS
SELECT id, fromUnixTimestamp64Nano(letter.time, 'UTC') AS time, toString(letter.topic) AS topic, origin, cause, content
FROM phaseline.private_dead_letters AS letter FINAL
WHERE fate = 0;
