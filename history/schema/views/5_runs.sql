CREATE OR REPLACE VIEW phaseline.plugin_runs
(
    id String COMMENT 'The same as in entities',
    node String COMMENT 'The vsn',
    goal String COMMENT 'The goal',
    plugin String COMMENT 'The plugin',
    run String COMMENT 'The key of the run, or empty if no record gave one',
    job String COMMENT 'The job, or empty',
    image String COMMENT 'The image, or empty',
    args String COMMENT 'Its arguments, with secrets masked',
    selector String COMMENT 'The devices that it asked for, as the scheduler wrote it',
    device String COMMENT 'The device that it ran on, or empty',
    pod_name String COMMENT 'The name of its pod, or empty',
    pod_uid String COMMENT 'The uid of its pod, or empty',
    state String COMMENT 'queued, selected, scheduled, initializing, running, completed, failed or unknown',
    reason Nullable(String) COMMENT 'Why it is in that state',
    interrupted Bool COMMENT 'It failed because its goal was removed or replaced',
    return_code Nullable(Int32) COMMENT 'Its exit code, if one was reported',
    error_log String COMMENT 'Its last log lines, clipped and masked. The event has them whole',
    opened DateTime64(9, 'UTC') COMMENT 'When it was first heard of',
    queued_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When it was queued',
    selected_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When it was selected',
    scheduled_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When its pod was created',
    initializing_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When its pod began to start',
    running_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When its container started',
    ended_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When it completed or failed. NULL if no end is known',
    execution_ns Nullable(Int64) COMMENT 'From scheduled to the end, so with the image pull',
    runtime_ns Nullable(Int64) COMMENT 'From running to the end',
    kubernetes_events Int64 COMMENT 'How many Kubernetes Events the scheduler passed on'
) AS
WITH phase -> parseDateTime64BestEffortOrNull(JSONExtractString(detail, 'times', phase), 9, 'UTC') AS entered
SELECT
    id, node, goal, plugin, run, job,
    JSONExtractString(detail, 'image') AS image,
    JSONExtractString(detail, 'args') AS args,
    JSONExtractString(detail, 'selector') AS selector,
    JSONExtractString(detail, 'device') AS device,
    JSONExtractString(detail, 'pod_name') AS pod_name,
    JSONExtractString(detail, 'pod_uid') AS pod_uid,
    state, reason,
    toBool(JSONExtractBool(detail, 'interrupted')) AS interrupted,
    JSONExtract(detail, 'return_code', 'Nullable(Int32)') AS return_code,
    JSONExtractString(detail, 'error_log') AS error_log,
    opened,
    entered('queued') AS queued_at,
    entered('selected') AS selected_at,
    entered('scheduled') AS scheduled_at,
    entered('initializing') AS initializing_at,
    entered('running') AS running_at,
    if(state IN ('completed', 'failed'), since, NULL) AS ended_at,
    JSONExtract(detail, 'execution_ns', 'Nullable(Int64)') AS execution_ns,
    JSONExtract(detail, 'runtime_ns', 'Nullable(Int64)') AS runtime_ns,
    JSONExtractInt(detail, 'kubernetes_events') AS kubernetes_events
FROM phaseline.entities
WHERE startsWith(stream, 'plugin.') AND kind = 'plugin_run';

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
        coalesce(nullIf(JSONExtractString(fields, 'holder_namespace'), ''), JSONExtractString(fields, 'namespace')) AS namespace,
        JSONExtractString(fields, 'holder_workflow_id') AS workflow_id,
        JSONExtractString(fields, 'holder_run_id') AS run_id,
        max(JSONExtract(detail, 'wait_ms', 'Nullable(Int64)')) AS wait_ms
    FROM phaseline.private_entities
    WHERE startsWith(stream, 'pool.') AND kind = 'lease'
    GROUP BY namespace, workflow_id, run_id
) AS leases USING (namespace, workflow_id, run_id);
