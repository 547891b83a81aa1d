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
    FROM (SELECT stream, kind, fields, detail FROM phaseline.entities)
    WHERE startsWith(stream, 'pool.') AND kind = 'lease'
    GROUP BY namespace, workflow_id, run_id
) AS leases USING (namespace, workflow_id, run_id);
