-- Every transition ever reported. Of those in one slot of an entity, only the last stands.
CREATE OR REPLACE VIEW phaseline.private_moves AS
SELECT
    stream,
    toString(entity_kind[indexOf(entity_id, transition_id)]) AS kind,
    transition_id AS id,
    toString(transition_slot) AS slot,
    transition_time AS time,
    toString(transition_previous) AS previous,
    toString(transition_state) AS state,
    transition_reason AS reason,
    transition_estimated AS estimated,
    entity_fields[indexOf(entity_id, transition_id)] AS fields,
    toString(type) AS event_type,
    event_id,
    position,
    nth,
    log.time AS event_time
FROM phaseline.private_log AS log FINAL
ARRAY JOIN
    transition_id, transition_slot, transition_time, transition_previous,
    transition_state, transition_reason, transition_estimated, arrayEnumerate(transition_slot) AS nth
WHERE role = 'event';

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
    event_type String COMMENT 'The type of the event that caused it',
    event_id String COMMENT 'The id of that event',
    stream String COMMENT 'The stream that holds the entity. Filter by it for speed',
    position UInt64 COMMENT 'The place of that event in the stream. Orders transitions that share a time'
) AS
SELECT
    time, kind, id, nullIf(move.previous, '') AS previous, state, nullIf(move.reason, '') AS reason, estimated,
    ${name_values}fields, event_type, event_id, stream, position
FROM
(
    -- Most have the time of their event, and giving that lets a filter on time reach the table.
    SELECT
        fromUnixTimestamp64Nano(event_time, 'UTC') AS time, stream, kind, id,
        previous, state, reason, estimated, fields, event_type, event_id, position
    FROM phaseline.private_moves WHERE NOT ($in_hindsight)
    UNION ALL
    SELECT
        fromUnixTimestamp64Nano(argMax(time, position), 'UTC'), stream, kind, id,
        COLUMNS(previous, state, reason, estimated, fields, event_type, event_id, position) APPLY (x -> argMax(x, position))
    FROM phaseline.private_moves WHERE $in_hindsight
    GROUP BY stream, kind, id, slot, if(slot = '', (position, nth), (0, 0))
) AS move;
