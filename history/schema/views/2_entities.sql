CREATE OR REPLACE VIEW phaseline.private_entities_at AS
SELECT
    stream, kind, id, newest.1 AS state, nullIf(newest.2, '') AS reason, newest.3 AS since,
    newest.4 AS opened, newest.5 AS closed, newest.6 AS fields, newest.7 AS detail
FROM
(
    SELECT
        stream, toString(entity_kind) AS kind, entity_id AS id,
        argMax(
            (toString(entity_state), entity_reason, entity_since, entity_opened, entity_closed, entity_fields, entity_detail),
            position
        ) AS newest
    FROM phaseline.private_log FINAL
    ARRAY JOIN
        entity_kind, entity_id, entity_state, entity_reason, entity_since,
        entity_opened, entity_closed, entity_fields, entity_detail
    WHERE role IN ('kept', 'event') AND time <= {until:Int64}
    GROUP BY stream, kind, id
);

CREATE OR REPLACE VIEW phaseline.private_entities AS
SELECT * FROM phaseline.private_entities_at(until = 9223372036854775807);

CREATE OR REPLACE VIEW phaseline.entities
(
    kind String COMMENT '$kinds',
    id String COMMENT 'Stable, and safe in a URL',
    state String COMMENT 'The current state',
    reason Nullable(String) COMMENT 'Why it is in that state',
    since DateTime64(9, 'UTC') COMMENT 'When state or reason last changed',
    opened DateTime64(9, 'UTC') COMMENT 'When it was first heard of',
    closed Bool COMMENT 'Whether its life has ended',
    ${name_columns}fields String COMMENT 'Every naming field, as JSON',
    detail String COMMENT 'What else is known, as JSON: the same as `detail` in the API',
    stream String COMMENT 'The stream that holds it. Filter by it for speed'
) AS
SELECT
    kind, id, state, reason,
    fromUnixTimestamp64Nano(newest.since, 'UTC') AS since,
    fromUnixTimestamp64Nano(newest.opened, 'UTC') AS opened,
    closed,
    ${name_values}fields, detail, stream
FROM phaseline.private_entities AS newest;
