SELECT
    'pipeline' AS kind, stream, toJSONString(map('engine', engine, 'group', `group`, 'pipeline', pipeline)) AS fields,
    rollout, generation, start, ended, ending.1 AS result, ending.2 AS message,
    map() AS images_before, map() AS images_after, NULL AS other_changes, false AS estimated
FROM
(
    -- An end names its start, so it makes a whole row even when retention has deleted the event of the start.
    WITH type = 'RolloutEnded' AS is_end
    SELECT
        stream, engine, `group`, pipeline, attributes['rollout'] AS rollout, generation,
        if(is_end, coalesce(parseDateTime64BestEffortOrNull(attributes['started'], 9, 'UTC'), time), time) AS start,
        minOrNullIf(time, is_end) AS ended,
        argMinIf((reason, message), (time, event_id), is_end) AS ending
    FROM phaseline.events
    WHERE startsWith(stream, 'pipeline.') AND type IN ('RolloutStarted', 'RolloutEnded')
        AND NOT arrayExists(flag -> startsWith(flag, 'bad_rollout') OR startsWith(flag, 'unexpected_core'), anomalies)
    GROUP BY stream, engine, `group`, pipeline, rollout, generation, start
)
