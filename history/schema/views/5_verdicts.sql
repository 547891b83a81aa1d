CREATE OR REPLACE VIEW phaseline.verdict_intervals
(
    kind String COMMENT 'The kind of entity that is judged',
    id String COMMENT 'The entity',
    probe String COMMENT 'livez or readyz',
    passed Bool COMMENT 'Whether the probe passed',
    status String COMMENT 'ok, failed, or unknown while Phaseline had lost sight of the entity',
    reason String COMMENT 'Why, as the probe gives it',
    start DateTime64(9, 'UTC') COMMENT 'When the probe began to give this verdict',
    end Nullable(DateTime64(9, 'UTC')) COMMENT 'When the next interval starts. NULL for the last',
    duration_ns Nullable(Int64) COMMENT 'From start to end',
    ${name_columns}fields String COMMENT 'Every naming field of the entity, as JSON',
    stream String COMMENT 'The stream that holds the entity. Filter by it for speed'
) AS
WITH nullIf(verdict.end, 9223372036854775807) AS ended
SELECT
    kind, stream AS id, probe, passed, status, reason, fromUnixTimestamp64Nano(verdict.start, 'UTC') AS start,
    fromUnixTimestamp64Nano(ended, 'UTC') AS end, ended - verdict.start AS duration_ns, ${name_values}fields, stream
FROM ($verdict_intervals) AS verdict;
