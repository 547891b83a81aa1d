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
    toString(form.kind) AS kind, id, toString(form.state) AS state, nullIf(form.reason, '') AS reason, since,
    fromUnixTimestamp64Nano(form.opened, 'UTC') AS opened, closed,
    ${name_values}fields, detail, stream
FROM
(
    SELECT kind, id, state, reason, since, opened, closed, fields, detail, stream FROM phaseline.private_history AS stay FINAL
    WHERE role = 'form' AND $stands_alone
    UNION ALL
    SELECT kind, id, state, reason, since, opened, closed, fields, detail, stream FROM phaseline.private_joined
    UNION ALL
    SELECT kind, id, state, reason, since, opened, closed, fields, detail, stream FROM phaseline.private_history AS life FINAL $last_lives
    WHERE role = 'forgotten' AND time >= last_left
) AS form;
