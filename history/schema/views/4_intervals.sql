-- Each stay of an entity in a state. Grouping, unlike a window, lets a filter on stream, kind or id reach the table.
CREATE OR REPLACE VIEW phaseline.private_intervals AS
SELECT
    stream, kind, id, entry.1 AS start, if(number < total, next, NULL) AS end, tie, entry.4 AS state,
    nullIf(entry.5, '') AS reason, entry.6 AS estimated, toBool(number = total AND is_closed) AS closed,
    -- An entity can open again, unless its moves have slots: then one event reports states that precede its end.
    toBool(closed OR (number < total AND entry.2 = '' AND entry.7)) AS had_ended, fields
FROM
(
    WITH
        (move_time, move_slot, position, move_state, move_reason, move_estimated, entity_closed[place]) AS move,
        groupArrayIf(move, role = 'event' AND move_slot = '') AS plain,
        arrayReverseSort(each -> each.3, groupArrayIf(move, move_slot != '')) AS slotted,
        arrayFilter((each, nth) -> nth = 1, slotted, arrayEnumerateUniq(slotted.2)) AS standing,
        arraySort(arrayConcat(plain, standing)) AS reported,
        -- What retention kept stands in for the transition that it deleted.
        argMaxIf(move, position, role = 'kept') AS kept,
        kept.3 > 0 AND (empty(reported) OR (kept.1 <= reported[1].1 AND kept.3 < reported[1].3
            AND (kept.1, kept.4) != (reported[1].1, reported[1].4))) AS needs_kept
    SELECT
        stream, toString(entity_kind[place]) AS kind, move_id AS id,
        if(needs_kept, arrayPushFront(reported, kept), reported) AS entries,
        toUInt32(length(entries)) AS total,
        argMax(entity_closed[place], position) AS is_closed,
        argMax(entity_fields[place], position) AS fields
    FROM phaseline.private_log FINAL
    ARRAY JOIN
        if(role = 'event', transition_id, entity_id) AS move_id,
        arrayMap(each -> indexOf(entity_id, each), if(role = 'event', transition_id, entity_id)) AS place,
        if(role = 'event', transition_time, entity_since) AS move_time,
        CAST(if(role = 'event', transition_state, entity_state), 'Array(String)') AS move_state,
        if(role = 'event', transition_reason, entity_reason) AS move_reason,
        CAST(arrayResize(transition_slot, length(if(role = 'event', transition_id, entity_id))), 'Array(String)') AS move_slot,
        arrayResize(transition_estimated, length(if(role = 'event', transition_id, entity_id))) AS move_estimated
    WHERE role IN ('kept', 'event')
    GROUP BY stream, kind, id
)
ARRAY JOIN
    entries AS entry, arrayEnumerate(entries) AS number,
    arrayShiftLeft(entries.1, 1) AS next, arrayEnumerateUniq(entries.1) AS tie;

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
    ${name_columns}fields String COMMENT 'Every naming field as of the last transition of the entity, as JSON',
    stream String COMMENT 'The stream that holds the entity. Filter by it, or by kind, for speed'
) AS
SELECT
    kind, id, state, reason,
    fromUnixTimestamp64Nano(stay.start, 'UTC') AS start,
    fromUnixTimestamp64Nano(stay.end, 'UTC') AS end,
    stay.end - stay.start AS duration_ns,
    estimated, closed, ${name_values}fields, stream
FROM phaseline.private_intervals AS stay;

CREATE OR REPLACE VIEW phaseline.state_at
(
    kind String COMMENT 'The kind of entity',
    id String COMMENT 'The entity',
    state String COMMENT 'Its state at that time',
    reason Nullable(String) COMMENT 'Why',
    since DateTime64(9, 'UTC') COMMENT 'When it had entered that state',
    closed Bool COMMENT 'Whether its life had ended by then',
    ${name_columns}fields String COMMENT 'Every naming field as of the last transition of the entity, as JSON',
    stream String COMMENT 'The stream that holds the entity. Filter by it, or by kind, for speed'
) AS
WITH parseDateTime64BestEffort({t:String}, 9, 'UTC') AS instant
SELECT
    kind, id, state, reason, fromUnixTimestamp64Nano(start, 'UTC') AS since, had_ended AS closed,
    ${name_values}fields, stream
FROM phaseline.private_intervals
WHERE since <= instant AND ifNull(fromUnixTimestamp64Nano(end, 'UTC') > instant, true);
