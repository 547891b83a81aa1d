-- When the Events that give no uid happened. Of an Event's repeats, only the first and the last have a time.
CREATE OR REPLACE VIEW phaseline.private_named_occurrences AS
SELECT cluster, namespace, name, reason, occurrence.1 AS happened, occurrence.2 AS times
FROM
(
    SELECT
        JSONExtractString(record, 'cluster') AS cluster, JSONExtractString(record, 'namespace') AS namespace,
        JSONExtractString(record, 'name') AS name, leftUTF8(JSONExtractString(record, 'reason'), 128) AS reason,
        fromUnixTimestamp64Nano(time, 'UTC') AS last_seen,
        least(ifNull(parseDateTime64BestEffortOrNull(JSONExtractString(record, 'first_seen'), 9, 'UTC'), last_seen), last_seen) AS first_seen,
        greatest(JSONExtractInt(record, 'count'), 1) AS total,
        max(total) OVER (
            PARTITION BY stream, reason, JSONExtractString(record, 'first_seen'),
                coalesce(nullIf(JSONExtractString(record, 'event_name'), ''), JSONExtractString(record, 'event_uid'))
            ORDER BY time, position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS counted
    FROM (SELECT stream, time, position, record FROM phaseline.private_history FINAL WHERE role = 'event' AND startsWith(stream, 'pod_name.'))
)
ARRAY JOIN [(first_seen, toInt64(counted = 0)), (last_seen, total - greatest(counted, 1))] AS occurrence
WHERE occurrence.2 > 0;

-- Each belongs to the pod that had its name then, or until a minute before. Pods are read only if there are any.
CREATE OR REPLACE VIEW phaseline.private_named_counts AS
SELECT last_id AS id, sumMap(map(reason, times)) AS named_counts
FROM phaseline.private_named_occurrences AS occurrence
ASOF JOIN
(
    SELECT cluster, namespace, name, opened, argMax(id, (gone, id)) AS last_id, max(gone) AS last_gone
    FROM
    (
        SELECT id, cluster, namespace, name, opened,
            ifNull(parseDateTime64BestEffortOrNull(JSONExtractString(detail, 'deleted_at'), 9, 'UTC'), toDateTime64('2200-01-01', 9, 'UTC')) AS gone
        FROM phaseline.entities
        WHERE startsWith(stream, 'pod.')
            AND (SELECT count() FROM phaseline.private_history WHERE role = 'head' AND startsWith(stream, 'pod_name.')) > 0
    )
    GROUP BY cluster, namespace, name, opened
) AS holder ON occurrence.cluster = holder.cluster AND occurrence.namespace = holder.namespace
    AND occurrence.name = holder.name AND occurrence.happened >= holder.opened
WHERE happened < last_gone + INTERVAL 1 MINUTE
GROUP BY id;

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
    interrupted Bool COMMENT 'A deletion or a disruption cut it short, whatever it exited with',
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
    job String COMMENT 'Waggle pods: the job',
    workload String COMMENT 'What it is a pod of, such as Deployment/web, or empty',
    images Array(String) COMMENT 'The images of its containers, init containers first, each once'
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
    mapAdd(JSONExtract(detail, 'event_counts', 'Map(String, Int64)'), named_counts) AS event_counts,
    JSONExtract(detail, 'image_pull_ns', 'Nullable(Int64)') AS image_pull_ns,
    goal, plugin, run, job,
    JSONExtractString(fields, 'workload') AS workload,
    arrayDistinct(arrayFilter(image -> image != '',
        arrayMap(container -> JSONExtractString(container, 'image'), JSONExtractArrayRaw(detail, 'containers')))) AS images
FROM phaseline.entities AS pod
ANY LEFT JOIN phaseline.private_named_counts AS named USING (id)
WHERE startsWith(stream, 'pod.');
