CREATE OR REPLACE VIEW phaseline.rollouts
(
    kind String COMMENT 'The kind of entity that was rolled out: pipeline',
    id String COMMENT 'That entity, the same as in entities',
    engine String COMMENT 'The engine',
    `group` String COMMENT 'The group',
    pipeline String COMMENT 'The pipeline',
    rollout String COMMENT 'What the engine calls it. The names begin again when the engine restarts',
    generation Int64 COMMENT 'The generation that it deploys. A change of cores alone keeps the generation',
    start DateTime64(9, 'UTC') COMMENT 'When it began',
    end Nullable(DateTime64(9, 'UTC')) COMMENT 'When it ended. NULL while it is under way, or if its end was not seen',
    duration_ns Nullable(Int64) COMMENT 'From start to end',
    outcome Nullable(String) COMMENT 'completed, failed or rollback_failed. NULL if it has no end',
    message String COMMENT 'Why it failed, with secrets masked, or empty',
    stream String COMMENT 'The stream that holds the entity. Filter by it for speed'
) AS
SELECT
    'pipeline' AS kind, stream AS id, engine, `group`, pipeline, rollout, generation, start, ended AS end,
    toUnixTimestamp64Nano(ended) - toUnixTimestamp64Nano(start) AS duration_ns,
    nullIf(ending.1, '') AS outcome, ending.2 AS message, stream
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
);
