CREATE OR REPLACE VIEW phaseline.transitions
(
    time DateTime64(9, 'UTC') COMMENT 'When the entity entered the state',
    kind String COMMENT 'The kind of entity',
    id String COMMENT 'The entity',
    previous Nullable(String) COMMENT 'The state that it left, or NULL when it began',
    state String COMMENT 'The state that it entered',
    reason Nullable(String) COMMENT 'Why. For most kinds, a new reason in the same state is a transition too',
    estimated Bool COMMENT 'Whether the time is inferred rather than reported',
    ${name_columns}fields String COMMENT 'Every naming field of the entity at that time, as JSON',
    event_type String COMMENT 'The type of the event that caused it. Empty if that is in another stream',
    event_id String COMMENT 'The id of that event, or empty likewise',
    stream String COMMENT 'The stream that holds the entity. Filter by it for speed',
    position UInt64 COMMENT 'The place of that event in the stream. Orders transitions that share a time. 4294967295 if it is in another stream'
) AS
SELECT
    end AS time, toString(log.kind) AS kind, id, nullIf(toString(log.previous), '') AS previous,
    toString(next_state) AS state, nullIf(next_reason, '') AS reason, next_estimated AS estimated,
    ${name_values}fields, toString(type) AS event_type, event_id, stream, $position AS position
FROM phaseline.private_history AS log FINAL
ANY LEFT JOIN phaseline.private_shifts AS shifts USING (stream)
WHERE role IN ('move', 'slot')
UNION ALL
SELECT
    since, toString(kind), id, toString(stored_state), state, nullIf(reason, ''), estimated,
    ${name_values}fields, '', '', stream, toUInt64(4294967295)
FROM phaseline.private_joined
WHERE state != stored_state;
