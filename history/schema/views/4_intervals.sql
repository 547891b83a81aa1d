CREATE OR REPLACE VIEW phaseline.intervals
(
    kind String COMMENT 'The kind of entity',
    id String COMMENT 'The entity',
    state String COMMENT 'The state that it was in',
    reason Nullable(String) COMMENT 'Why',
    start DateTime64(9, 'UTC') COMMENT 'When it entered the state',
    end Nullable(DateTime64(9, 'UTC')) COMMENT 'When it left, which is when its next interval starts. NULL for its last',
    duration_ns Nullable(Int64) COMMENT 'From start to end. It is 0 if the entity moved twice at one instant',
    estimated Bool COMMENT 'Whether the start is inferred rather than reported',
    closed Bool COMMENT 'Whether this is the state in which its life ended',
    ${name_columns}fields String COMMENT 'Every naming field of the entity, as last known, as JSON',
    stream String COMMENT 'The stream that holds the entity. Filter by it for speed'
) AS
SELECT
    kind, id, state, reason, start, toNullable(stay.end) AS end,
    toNullable(toUnixTimestamp64Nano(stay.end) - toUnixTimestamp64Nano(start)) AS duration_ns,
    estimated, false AS closed, ${name_values}fields, stream
FROM ($ended_stays) AS stay
UNION ALL
SELECT kind, id, state, reason, start, NULL, NULL, estimated, closed, ${name_values}fields, stream FROM ($last_stays)
UNION ALL
SELECT
    kind, id, state, reason, start, end, toUnixTimestamp64Nano(end) - toUnixTimestamp64Nano(start),
    estimated, closed, ${name_values}fields, stream
FROM ($joined_stays);

CREATE OR REPLACE VIEW phaseline.state_at
(
    kind String COMMENT 'The kind of entity',
    id String COMMENT 'The entity',
    state String COMMENT 'Its state at that time',
    reason Nullable(String) COMMENT 'Why',
    since DateTime64(9, 'UTC') COMMENT 'When it had entered that state',
    closed Bool COMMENT 'Whether its life had ended by then',
    ${name_columns}fields String COMMENT 'Every naming field of the entity, as last known, as JSON',
    stream String COMMENT 'The stream that holds the entity. Filter by it for speed'
) AS
WITH parseDateTime64BestEffort({t:String}, 9, 'UTC') AS instant
SELECT CAST(at.kind, 'String') AS kind, id, CAST(at.state, 'String') AS state,
    coalesce(at.reason, if(closed, NULL, nullIf(passing_reason, ''))) AS reason, start AS since, closed, ${name_values}fields, stream
FROM
(
    SELECT kind, id, state, reason, start, closed, fields, stream FROM ($ended_stays_at_instant)
    WHERE start <= instant AND end > instant
    UNION ALL
    SELECT kind, id, state, reason, start, closed, fields, stream FROM ($last_stays)
    WHERE start <= instant AND role != 'forgotten'
    UNION ALL
    SELECT kind, id, state, reason, start, closed, fields, stream FROM ($joined_stays)
    WHERE start <= instant AND ifNull(end > instant, true)
    UNION ALL
    SELECT kind, id, state, reason, start, true, fields, stream FROM ($last_stays) AS life $last_lives_at_instant
    WHERE start <= instant AND role = 'forgotten' AND time >= last_left
) AS at
ANY LEFT JOIN
(
    -- The reasons that came and went within a stay, which only periods record.
    SELECT stream, reason AS passing_reason FROM phaseline.private_history FINAL
    WHERE (role = 'spell' AND closed AND next_state = 'reason' AND start <= instant AND end > instant)
        OR (role = 'form' AND NOT closed AND ($with_periods) AND reason != ''
            AND parseDateTime64BestEffortOrNull(JSONExtractString(detail, 'reason_since'), 9, 'UTC') <= instant)
) AS passing USING (stream);
