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
