-- An id can come back after its stream has forgotten it. These are the lives that a later one had followed by a time.
CREATE OR REPLACE VIEW phaseline.private_outlived AS
SELECT id_hash, arrayJoin(arrayPopBack(arraySort(groupArray(if(role = 'form', 9223372036854775807, time))))) AS time_left
FROM phaseline.private_history FINAL
WHERE role IN ('form', 'forgotten') AND opened <= {until:Int64} AND id_hash IN
(
    SELECT id_hash FROM phaseline.private_history FINAL WHERE role IN ('form', 'forgotten')
    GROUP BY id_hash HAVING count() > 1
)
GROUP BY id_hash;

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
    toString(form.kind) AS kind, id, toString(form.state) AS state, nullIf(form.reason, '') AS reason, start AS since,
    fromUnixTimestamp64Nano(form.opened, 'UTC') AS opened, closed,
    ${name_values}fields, detail, stream
FROM phaseline.private_history AS form FINAL
WHERE role IN ('form', 'forgotten')
    AND (role = 'form' OR (id_hash, time) NOT IN (SELECT * FROM phaseline.private_outlived(until = 9223372036854775807)));
