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

CREATE OR REPLACE VIEW phaseline.private_pods AS
SELECT
    stream, closed, since, state, reason, detail, JSONExtractString(fields, 'cluster') AS cluster,
    JSONExtractString(fields, 'namespace') AS namespace, JSONExtractString(fields, 'name') AS pod,
    JSONExtractString(fields, 'workload') AS workload, JSONExtractString(fields, 'node') AS node
FROM phaseline.private_history FINAL WHERE role = 'form' AND startsWith(stream, 'pod.');

CREATE OR REPLACE VIEW phaseline.pod_troubles
(
    id String COMMENT 'The pod, as in pod_runs. Filter by it for speed',
    cluster String COMMENT 'The cluster',
    namespace String COMMENT 'The namespace',
    pod String COMMENT 'The name of the pod',
    workload String COMMENT 'What it is a pod of, such as Deployment/web, or empty',
    node String COMMENT 'The node that it was placed on, then or later, or empty',
    trouble String COMMENT 'NotReady, or the reason that the pod had, such as CrashLoopBackOff',
    start DateTime64(9, 'UTC') COMMENT 'When that began',
    end Nullable(DateTime64(9, 'UTC')) COMMENT 'When it was over, or the pod ended. NULL while it lasts',
    duration_ns Nullable(Int64) COMMENT 'From start to end',
    estimated Bool COMMENT 'Whether a snapshot was missed, so that one of the times is inferred'
) AS
SELECT
    stream AS id, cluster, namespace, pod, workload, node, trouble, start, toNullable(ended) AS end,
    toNullable(toUnixTimestamp64Nano(ended) - toUnixTimestamp64Nano(start)) AS duration_ns, estimated
FROM
(
    -- A later snapshot may have shown that the pod ended earlier.
    SELECT stream, cluster, namespace, pod, workload, node, trouble, start, estimated,
        if(state IN ('completed', 'failed'), least(until, since), until) AS ended
    FROM (SELECT stream, state, since, cluster, namespace, pod, workload, node FROM phaseline.private_pods) AS owner
    JOIN
    (
        SELECT stream, reason AS trouble, start, end AS until, flagged AS estimated FROM phaseline.private_history FINAL
        WHERE role = 'spell' AND closed AND startsWith(stream, 'pod.')
    ) AS period USING (stream)
)
WHERE start < ended
UNION ALL
SELECT
    stream, cluster, namespace, pod, workload, node, lasting.1,
    assumeNotNull(parseDateTime64BestEffortOrNull(lasting.2, 9, 'UTC')), NULL, NULL, false
FROM phaseline.private_pods
ARRAY JOIN [('NotReady', JSONExtractString(detail, 'not_ready_since')), (reason, JSONExtractString(detail, 'reason_since'))] AS lasting
WHERE NOT closed AND lasting.2 != '';

-- Each report of an exit in a snapshot. attempts.py says what tells exits apart, and which report stands.
CREATE OR REPLACE VIEW phaseline.private_exit_reports AS
SELECT
    stream, shown.name AS container, shown.role AS container_role, shown.image AS image, seen,
    if(is_last, shown.last, shown.current) AS report,
    greatest(0, shown.restart_count - (is_last AND shown.current.state NOT IN ('', 'waiting'))) AS attempt,
    if(report.id != '', right(report.id, 16), concat(report.started, ' ', if(report.finished = '', toString(attempt), report.finished))) AS identity,
    (transform(report.reason, ['OOMKilled', 'Unknown', 'ContainerStatusUnknown'], [0, 2, 3], 1), version_seen) AS rank
FROM
(
    SELECT
        stream, fromUnixTimestamp64Nano(time, 'UTC') AS seen,
        (JSONExtractInt(record, 'epoch'), JSONExtractInt(record, 'sequence')) AS version_seen,
        JSONExtract(record, 'containers', 'Array(Tuple(name String, role String, image String, restart_count Int64, current Tuple(state String, id String, reason String, exit_code Int64, started String, finished String), last Tuple(state String, id String, reason String, exit_code Int64, started String, finished String)))') AS containers
    FROM phaseline.private_history FINAL
    WHERE role = 'event' AND startsWith(stream, 'pod.') AND type IN ('PodObserved', 'PodDeleted', 'PodOutOfScope')
        AND position(record, '"terminated"') > 0
)
ARRAY JOIN arrayConcat(containers, containers) AS shown, arrayMap(n -> n >= length(containers), range(2 * length(containers))) AS is_last
WHERE report.state = 'terminated';

CREATE OR REPLACE VIEW phaseline.container_exits
(
    time DateTime64(9, 'UTC') COMMENT 'When the container exited',
    id String COMMENT 'The pod, as in pod_runs. Filter by it for speed',
    cluster String COMMENT 'The cluster',
    namespace String COMMENT 'The namespace',
    pod String COMMENT 'The name of the pod',
    workload String COMMENT 'What it is a pod of, such as Deployment/web, or empty',
    node String COMMENT 'The Kubernetes node, or empty',
    container String COMMENT 'The name of the container',
    role String COMMENT 'app, init or sidecar',
    image String COMMENT 'The image that the pod asked for when the exit was first seen',
    attempt Int64 COMMENT 'How many restarts came before the run that ended',
    exit_code Int64 COMMENT 'The exit code',
    reason String COMMENT 'Such as Completed, Error or OOMKilled',
    started_at Nullable(DateTime64(9, 'UTC')) COMMENT 'When that run started. NULL if it never did, or it is not known',
    runtime_ns Nullable(Int64) COMMENT 'How long it ran',
    estimated Bool COMMENT 'The exit has no usable time, so time is that of the first snapshot that showed it'
) AS
WITH
    -- As in the fold, a time that is over five minutes after its snapshot is by a wrong clock.
    text -> if(parseDateTime64BestEffortOrNull(text, 9, 'UTC') <= first_seen + INTERVAL 5 MINUTE, parseDateTime64BestEffortOrNull(text, 9, 'UTC'), NULL) AS usable,
    usable(best.6) AS finished
SELECT
    ifNull(finished, first_seen) AS time, stream AS id, cluster, namespace, pod, workload, node, container,
    if(first_role = '', 'app', first_role) AS role, first_image AS image, first_attempt AS attempt,
    best.4 AS exit_code, best.3 AS reason,
    if(best.3 IN ('StartError', 'ContainerCannotRun'), NULL, usable(best.5)) AS started_at,
    if(finished >= started_at, toUnixTimestamp64Nano(finished) - toUnixTimestamp64Nano(started_at), NULL) AS runtime_ns,
    toBool(finished IS NULL) AS estimated
FROM (SELECT stream, cluster, namespace, pod, workload, node FROM phaseline.private_pods) AS owner
JOIN
(
    SELECT stream, container, argMin(report, rank) AS best, argMin(attempt, rank) AS first_attempt, min(seen) AS first_seen,
        argMin(container_role, rank.2) AS first_role, argMin(image, rank.2) AS first_image
    FROM phaseline.private_exit_reports GROUP BY stream, container, identity
) AS exits USING (stream);
