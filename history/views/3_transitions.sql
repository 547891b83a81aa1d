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
    position
FROM phaseline.private_log FINAL
ARRAY JOIN
    transition_id, transition_slot, transition_time, transition_previous,
    transition_state, transition_reason, transition_estimated
WHERE role = 'event';

CREATE OR REPLACE VIEW phaseline.transitions
(
    time DateTime64(9, 'UTC') COMMENT 'When the entity entered the state',
    kind String COMMENT 'The kind of entity',
    id String COMMENT 'The entity',
    previous Nullable(String) COMMENT 'The state that it left, or NULL when it began',
    state String COMMENT 'The state that it entered',
    reason Nullable(String) COMMENT 'Why. Except on pods, a new reason in the same state is a transition too',
    estimated Bool COMMENT 'Whether the time is inferred rather than reported',
    $name_columns,
    fields String COMMENT 'Every naming field of the entity at that time, as JSON',
    event_type String COMMENT 'The type of the event that caused it',
    event_id String COMMENT 'The id of that event',
    stream String COMMENT 'The stream that holds the entity. Filter by it for speed',
    position UInt64 COMMENT 'The place of that event in the stream. Orders transitions that share a time'
) AS
SELECT
    fromUnixTimestamp64Nano(move.time, 'UTC') AS time,
    kind, id, nullIf(move.previous, '') AS previous, state, nullIf(move.reason, '') AS reason, estimated,
    $name_values,
    fields, event_type, event_id, stream, position
FROM
(
    SELECT * FROM phaseline.private_moves WHERE slot = ''
    UNION ALL
    SELECT stream, kind, id, slot, * EXCEPT (stream, kind, id, slot) APPLY (x -> argMax(x, position))
    FROM phaseline.private_moves WHERE slot != '' GROUP BY stream, kind, id, slot
) AS move;
