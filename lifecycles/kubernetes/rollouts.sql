-- A span is a run of a workload's snapshots that have one pod template. Each but the first is a rollout.
-- They go by version, since one that no watch has dated may be dated too early.
SELECT
    'workload' AS kind, stream, names AS fields, revision AS rollout, first_generation AS generation, began AS start,
    multiIf(result = 'completed', done_at, result = 'stalled', stalled_at, next_began) AS ended,
    multiIf(
        done_at IS NOT NULL, 'completed', is_undone, 'rolled_back', stall != '', 'stalled',
        next_began IS NOT NULL, 'superseded', ''
    ) AS result,
    if(done_at IS NULL, stall, '') AS message,
    former.1 AS images_before, opening.1 AS images_after, toBool(former.2 != opening.2) AS other_changes,
    is_guessed AS estimated
FROM
(
    SELECT *, lagInFrame(opening) OVER spans AS former, leadInFrame(toNullable(began)) OVER spans AS next_began,
        leadInFrame(first_use, 1, span) OVER spans < span AS is_undone
    FROM
    (
        SELECT
            stream, span, any(own_names) AS names, min(at) AS began, argMin(own_generation, place) AS first_generation,
            argMin((images, without_images), place) AS opening,
            toBool(argMin(is_estimated OR is_undated OR is_done OR own_stall != '', place)) AS is_guessed,
            argMaxIf(own_revision, place, is_observed) AS revision, minOrNullIf(at, is_done) AS done_at,
            minOrNullIf(at, own_stall != '') AS stalled_at, argMaxIf(own_stall, place, is_observed) AS stall,
            min(span) OVER (PARTITION BY stream, template) AS first_use
        FROM
        (
            SELECT *, sum(template != last_template) OVER (PARTITION BY stream ORDER BY place) AS span
            FROM
            (
                SELECT *, lagInFrame(template) OVER (PARTITION BY stream ORDER BY place) AS last_template,
                    max(own_time) OVER (PARTITION BY stream ORDER BY place) AS at,
                    seen_by != 'watch' AND own_time <= max(own_time) OVER (
                        PARTITION BY stream ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
                    ) AS is_undated
                FROM
                (
                    WITH
                        JSONExtractString(record, 'kind') AS controller,
                        JSONExtract(record, 'workload_status', 'Tuple(
                            generation Int64, observed_generation Nullable(Int64), desired Int64, replicas Int64,
                            ready Int64, available Nullable(Int64), updated Int64, partition Int64, revision String,
                            images Map(String, String), template String, template_without_images String
                        )') AS status,
                        JSONExtract(
                            record, 'object_conditions', 'Array(Tuple(type String, status String, reason String, message String))'
                        ) AS conditions,
                        arrayFirst(each -> each.1 = 'Progressing', conditions) AS progress,
                        if(
                            progress.3 = 'ProgressDeadlineExceeded', progress,
                            arrayFirst(each -> each.1 = 'ReplicaFailure' AND each.2 = 'True', conditions)
                        ) AS trouble,
                        coalesce(status.available, if(controller = 'StatefulSet', status.ready, 0)) AS available
                    SELECT
                        stream, position, least(time, coalesce(received_at, time)) AS own_time,
                        toJSONString(map(
                            'cluster', cluster, 'namespace', namespace, 'controller', controller, 'name', name,
                            'uid', uid, 'workload', concat(controller, '/', name)
                        )) AS own_names,
                        status.template AS template, status.template_without_images AS without_images,
                        status.images AS images, status.generation AS own_generation, status.revision AS own_revision,
                        toBool(JSONExtractBool(record, 'estimated')) AS is_estimated,
                        coalesce(status.observed_generation, -1) >= status.generation AS is_observed,
                        if(is_observed, coalesce(nullIf(trouble.4, ''), nullIf(trouble.3, ''), trouble.1), '') AS own_stall,
                        is_observed AND status.updated >= status.desired - status.partition
                            AND (controller != 'Deployment' OR status.replicas <= status.updated)
                            AND (available >= status.desired OR progress.3 = 'NewReplicaSetAvailable') AS is_done,
                        (JSONExtractInt(record, 'epoch'), sequence) AS version, JSONExtractString(record, 'seen_by') AS seen_by,
                        (version, seen_by = '', position) AS place,
                        maxIf(version, seen_by = 'watch') OVER (PARTITION BY stream ORDER BY position) AS last_watched
                    FROM phaseline.events
                    WHERE startsWith(stream, 'workload.') AND splitByChar('.', stream)[4] NOT IN ('Job', 'CronJob')
                        AND type IN ('WorkloadObserved', 'WorkloadOutOfScope', 'WorkloadDeleted')
                )
                WHERE version >= last_watched AND template != ''
            )
        )
        GROUP BY stream, span, template
    )
    WINDOW spans AS (PARTITION BY stream ORDER BY span ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)
)
WHERE span > 1
