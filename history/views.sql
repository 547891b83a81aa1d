-- Applied whole after any migration. Every view reads with FINAL, so its users need not.

CREATE OR REPLACE VIEW phaseline.private_entities AS
SELECT
    stream, kind, id, newest.1 AS state, nullIf(newest.2, '') AS reason, newest.3 AS since,
    newest.4 AS opened, newest.5 AS closed, newest.6 AS fields, newest.7 AS detail
FROM
(
    SELECT
        stream, toString(entity_kind) AS kind, entity_id AS id,
        argMax(
            (toString(entity_state), entity_reason, entity_since, entity_opened, entity_closed, entity_fields, entity_detail),
            position
        ) AS newest
    FROM phaseline.private_log FINAL
    ARRAY JOIN
        entity_kind, entity_id, entity_state, entity_reason, entity_since,
        entity_opened, entity_closed, entity_fields, entity_detail
    WHERE role IN ('kept', 'event')
    GROUP BY stream, kind, id
);

-- Every transition ever reported. Of those in one slot of an entity, only the last stands.
CREATE OR REPLACE VIEW phaseline.private_moves AS
SELECT
    stream,
    toString(entity_kind[indexOf(entity_id, transition_id)]) AS kind,
    transition_id AS id,
    toString(transition_slot) AS slot,
    transition_time AS time,
    toString(transition_previous) AS previous,
    toString(transition_state) AS state,
    transition_reason AS reason,
    transition_estimated AS estimated,
    entity_fields[indexOf(entity_id, transition_id)] AS fields,
    toString(type) AS event_type,
    event_id,
    position
FROM phaseline.private_log FINAL
ARRAY JOIN
    transition_id, transition_slot, transition_time, transition_previous,
    transition_state, transition_reason, transition_estimated
WHERE role = 'event';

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

CREATE OR REPLACE VIEW phaseline.transitions
(
    time DateTime64(9, 'UTC') COMMENT 'When the entity entered the state',
    kind String COMMENT 'The kind of entity',
    id String COMMENT 'The entity',
    previous Nullable(String) COMMENT 'The state that it left, or NULL when it began',
    state String COMMENT 'The state that it entered',
    reason Nullable(String) COMMENT 'Why. Except on pods, a new reason in the same state is a transition too',
    estimated Bool COMMENT 'Whether the time is inferred rather than reported',
    engine String COMMENT 'Pipelines and cores: the engine',
    `group` String COMMENT 'Pipelines and cores: the group',
    pipeline String COMMENT 'Pipelines and cores: the pipeline',
    core Nullable(Int32) COMMENT 'Cores: the number',
    node String COMMENT 'Plugins and runs: the vsn. Pods: the Kubernetes node',
    goal String COMMENT 'Plugins and runs: the goal',
    plugin String COMMENT 'Plugins and runs: the plugin',
    run String COMMENT 'Runs: the key, as known at that time',
    cluster String COMMENT 'Pods: the cluster',
    namespace String COMMENT 'Pods, and emulator runs and pools with their parts: the namespace',
    name String COMMENT 'The name of a pod or of a clone',
    uid String COMMENT 'Pods: the uid of the pod',
    workflow_id String COMMENT 'Emulator runs and pools, with their parts: the workflow',
    run_id String COMMENT 'Emulator runs and their parts: the run',
    fields String COMMENT 'Every naming field of the entity at that time, as JSON',
    event_type String COMMENT 'The type of the event that caused it',
    event_id String COMMENT 'The id of that event',
    stream String COMMENT 'The stream that holds the entity. Filter by it for speed',
    position UInt64 COMMENT 'The place of that event in the stream. Orders transitions that share a time'
) AS
SELECT
    fromUnixTimestamp64Nano(move.time, 'UTC') AS time,
    kind, id, nullIf(move.previous, '') AS previous, state, nullIf(move.reason, '') AS reason, estimated,
    JSONExtractString(fields, 'engine') AS engine,
    JSONExtractString(fields, 'group') AS `group`,
    JSONExtractString(fields, 'pipeline') AS pipeline,
    JSONExtract(fields, 'core', 'Nullable(Int32)') AS core,
    JSONExtractString(fields, 'node') AS node,
    JSONExtractString(fields, 'goal') AS goal,
    JSONExtractString(fields, 'plugin') AS plugin,
    JSONExtractString(fields, 'run') AS run,
    JSONExtractString(fields, 'cluster') AS cluster,
    JSONExtractString(fields, 'namespace') AS namespace,
    JSONExtractString(fields, 'name') AS name,
    JSONExtractString(fields, 'uid') AS uid,
    JSONExtractString(fields, 'workflow_id') AS workflow_id,
    JSONExtractString(fields, 'run_id') AS run_id,
    fields, event_type, event_id, stream, position
FROM
(
    SELECT * FROM phaseline.private_moves WHERE slot = ''
    UNION ALL
    SELECT stream, kind, id, slot, * EXCEPT (stream, kind, id, slot) APPLY (x -> argMax(x, position))
    FROM phaseline.private_moves WHERE slot != '' GROUP BY stream, kind, id, slot
) AS move;

CREATE OR REPLACE VIEW phaseline.entities
(
    kind String COMMENT 'Such as pipeline, core, plugin_run, pod, emulator_run or lease',
    id String COMMENT 'Stable, and safe in a URL',
    state String COMMENT 'The current state',
    reason Nullable(String) COMMENT 'Why it is in that state',
    since DateTime64(9, 'UTC') COMMENT 'When state or reason last changed',
    opened DateTime64(9, 'UTC') COMMENT 'When it was first heard of',
    closed Bool COMMENT 'Whether its life has ended',
    engine String COMMENT 'Pipelines and cores: the engine',
    `group` String COMMENT 'Pipelines and cores: the group',
    pipeline String COMMENT 'Pipelines and cores: the pipeline',
    core Nullable(Int32) COMMENT 'Cores: the number',
    node String COMMENT 'Plugins and runs: the vsn. Pods: the Kubernetes node',
    goal String COMMENT 'Plugins and runs: the goal',
    plugin String COMMENT 'Plugins and runs: the plugin',
    run String COMMENT 'Runs: the key, or empty if no record gave one',
    job String COMMENT 'Plugins and runs: the job, where known',
    cluster String COMMENT 'Pods: the cluster',
    namespace String COMMENT 'Pods, and emulator runs and pools with their parts: the namespace',
    name String COMMENT 'The name of a pod or of a clone',
    uid String COMMENT 'Pods: the uid of the pod',
    workflow_id String COMMENT 'Emulator runs and pools, with their parts: the workflow',
    run_id String COMMENT 'Emulator runs and their parts: the run',
    fields String COMMENT 'Every naming field, as JSON',
    detail String COMMENT 'What else is known, as JSON: the same as `detail` in the API',
    stream String COMMENT 'The stream that holds it. Filter by it for speed'
) AS
SELECT
    kind, id, state, reason,
    fromUnixTimestamp64Nano(newest.since, 'UTC') AS since,
    fromUnixTimestamp64Nano(newest.opened, 'UTC') AS opened,
    closed,
    JSONExtractString(fields, 'engine') AS engine,
    JSONExtractString(fields, 'group') AS `group`,
    JSONExtractString(fields, 'pipeline') AS pipeline,
    JSONExtract(fields, 'core', 'Nullable(Int32)') AS core,
    JSONExtractString(fields, 'node') AS node,
    JSONExtractString(fields, 'goal') AS goal,
    JSONExtractString(fields, 'plugin') AS plugin,
    JSONExtractString(fields, 'run') AS run,
    JSONExtractString(fields, 'job') AS job,
    JSONExtractString(fields, 'cluster') AS cluster,
    JSONExtractString(fields, 'namespace') AS namespace,
    JSONExtractString(fields, 'name') AS name,
    JSONExtractString(fields, 'uid') AS uid,
    JSONExtractString(fields, 'workflow_id') AS workflow_id,
    JSONExtractString(fields, 'run_id') AS run_id,
    fields, detail, stream
FROM phaseline.private_entities AS newest;

CREATE OR REPLACE VIEW phaseline.pod_runs
(
    id String COMMENT 'The same as in entities',
    cluster String COMMENT 'The cluster',
    namespace String COMMENT 'The namespace',
    name String COMMENT 'The name of the pod. A later pod may have it too',
    uid String COMMENT 'The uid of the pod',
    node String COMMENT 'The Kubernetes node, or empty',
    owner String COMMENT 'Its controller as Kind/name, or empty',
    labels Map(String, String) COMMENT 'Its labels',
    state String COMMENT 'scheduled, initializing, running, completed or failed',
    reason Nullable(String) COMMENT 'Why it failed, or what troubles a live pod',
    interrupted Bool COMMENT 'It failed after a deletion request or a disruption, rather than by crashing',
    scheduled_at DateTime64(9, 'UTC') COMMENT 'When it was created',
    initializing_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When a node took it up',
    running_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When its first app container started',
    ended_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When it completed or failed',
    deleted_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When its object was found to be gone',
    estimated Array(String) COMMENT 'The states whose times are inferred rather than reported',
    restarts Int64 COMMENT 'Restarts of all its containers',
    oom_kills Int64 COMMENT 'Exits seen with the reason OOMKilled',
    event_counts Map(String, Int64) COMMENT 'How often each reason of Kubernetes Event happened',
    image_pull_ns Nullable(Int64) COMMENT 'Time spent on image pulls, waiting included. NULL if none has a duration',
    goal String COMMENT 'Waggle pods: the goal',
    plugin String COMMENT 'Waggle pods: the plugin',
    run String COMMENT 'Waggle pods: the key of the plugin run',
    job String COMMENT 'Waggle pods: the job'
) AS
WITH
    JSONExtract(detail, 'timeline', 'Array(Tuple(state String, at String, estimated Bool))') AS timeline,
    states -> parseDateTime64BestEffortOrNull(arrayFirst(entry -> has(states, entry.1), timeline).2, 9, 'UTC') AS entered
SELECT
    id, cluster, namespace, name, uid, node,
    JSONExtractString(fields, 'owner') AS owner,
    JSONExtract(detail, 'labels', 'Map(String, String)') AS labels,
    state, reason,
    toBool(JSONExtractBool(detail, 'interrupted')) AS interrupted,
    opened AS scheduled_at,
    entered(['initializing']) AS initializing_at,
    entered(['running']) AS running_at,
    entered(['completed', 'failed']) AS ended_at,
    parseDateTime64BestEffortOrNull(JSONExtractString(detail, 'deleted_at'), 9, 'UTC') AS deleted_at,
    arrayMap(entry -> entry.1, arrayFilter(entry -> entry.3, timeline)) AS estimated,
    JSONExtractInt(detail, 'restarts') AS restarts,
    JSONExtractInt(detail, 'oom_kills') AS oom_kills,
    JSONExtract(detail, 'event_counts', 'Map(String, Int64)') AS event_counts,
    JSONExtract(detail, 'image_pull_ns', 'Nullable(Int64)') AS image_pull_ns,
    goal, plugin, run, job
FROM phaseline.entities
WHERE startsWith(stream, 'pod.');

CREATE OR REPLACE VIEW phaseline.emulator_runs
(
    id String COMMENT 'The same as in entities',
    namespace String COMMENT 'The Temporal namespace',
    workflow_id String COMMENT 'The workflow',
    run_id String COMMENT 'The run',
    pipeline String COMMENT 'The name of the pipeline that it runs',
    dialect String COMMENT 'pool or runner, or empty',
    state String COMMENT 'running, queued, booting, recording, cleanup or closed',
    outcome Nullable(String) COMMENT 'completed, failed, canceled, terminated or timed_out. NULL while it is open',
    started_at DateTime64(9, 'UTC') COMMENT 'When it was first heard of',
    ended_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When it closed',
    queue_wait_ms Nullable(Int64) COMMENT 'The longest wait of its leases, or else its time in the queued phase',
    boot_ms Nullable(Int64) COMMENT 'The boot time of all its emulators',
    first_failed_step Nullable(String) COMMENT 'Such as boot, install, flow:NAME, upload or stop-emulator',
    error Nullable(String) COMMENT 'The message of that failure, or else of the close event',
    serials Array(String) COMMENT 'Its emulators',
    artifacts Array(String) COMMENT 'The addresses of its stored results',
    cleanup Nullable(String) COMMENT 'The worst of: abandoned, failed, pending, retrying, running, resolved, succeeded'
) AS
SELECT
    id, namespace, workflow_id, run_id, pipeline,
    JSONExtractString(detail, 'dialect') AS dialect,
    state,
    JSONExtract(fields, 'outcome', 'Nullable(String)') AS outcome,
    opened AS started_at,
    if(closed, since, NULL) AS ended_at,
    coalesce(wait_ms, JSONExtract(detail, 'queue_wait_ms', 'Nullable(Int64)')) AS queue_wait_ms,
    JSONExtract(detail, 'boot_ms', 'Nullable(Int64)') AS boot_ms,
    JSONExtract(detail, 'first_failed_step', 'Nullable(String)') AS first_failed_step,
    JSONExtract(detail, 'error', 'Nullable(String)') AS error,
    JSONExtract(detail, 'serials', 'Array(String)') AS serials,
    JSONExtract(detail, 'artifacts', 'Array(String)') AS artifacts,
    JSONExtract(detail, 'cleanup', 'Nullable(String)') AS cleanup
FROM (SELECT * FROM phaseline.entities WHERE startsWith(stream, 'workflow.') AND kind = 'emulator_run') AS runs
-- A runner's ticket queues before its run exists, so only the lease knows that wait.
LEFT JOIN
(
    SELECT
        JSONExtractString(fields, 'holder_workflow_id') AS workflow_id,
        JSONExtractString(fields, 'holder_run_id') AS run_id,
        max(JSONExtract(detail, 'wait_ms', 'Nullable(Int64)')) AS wait_ms
    FROM phaseline.private_entities
    WHERE startsWith(stream, 'pool.') AND kind = 'lease'
    GROUP BY workflow_id, run_id
) AS leases USING (workflow_id, run_id);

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
