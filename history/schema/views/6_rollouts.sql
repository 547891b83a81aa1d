CREATE OR REPLACE VIEW phaseline.rollouts
(
    kind String COMMENT 'The kind of entity that was rolled out',
    id String COMMENT 'That entity, the same as in entities',
    ${name_columns}rollout String COMMENT 'What its owner calls it, such as a revision. A name may be used again',
    generation Int64 COMMENT 'The generation that it deploys',
    start DateTime64(9, 'UTC') COMMENT 'When it began',
    end Nullable(DateTime64(9, 'UTC')) COMMENT 'When it ended. NULL while it is under way, or if its end was not seen',
    duration_ns Nullable(Int64) COMMENT 'From start to end',
    outcome Nullable(String) COMMENT 'completed, failed, rollback_failed, stalled, superseded or rolled_back. NULL if it has no end',
    message String COMMENT 'Why it failed or stalled, with secrets masked, or empty',
    images_before Map(String, String) COMMENT 'The images that it replaces, by container. Empty for a kind that has none',
    images_after Map(String, String) COMMENT 'The images that it deploys',
    other_changes Nullable(Bool) COMMENT 'Whether it changes more than images. NULL for a kind that has none',
    estimated Bool COMMENT 'Whether start is inferred rather than reported',
    fields String COMMENT 'The naming fields of the entity, as JSON',
    stream String COMMENT 'The stream that holds the entity. Filter by it for speed'
) AS
SELECT
    kind, stream AS id, ${name_values}rollout, generation, start, ended AS end,
    toUnixTimestamp64Nano(ended) - toUnixTimestamp64Nano(start) AS duration_ns, nullIf(result, '') AS outcome, message,
    images_before, images_after, other_changes, estimated, fields, stream
FROM ($rollouts);
