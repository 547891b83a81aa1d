-- Open plugins and runs under their goals, as joins.py gives them.
WITH
    change.2 != '' AND form.state != 'inactive' AS has_ended,
    change.2 = 'active' AS is_lost,
    form.kind = 'plugin_run' AS is_run,
    multiIf(
        NOT has_ended, form.detail,
        is_run, if(is_lost, form.detail, replaceOne(form.detail, '"interrupted":false', '"interrupted":true')),
        replaceRegexpOne(
            replaceRegexpOne(form.detail, '"run":"(\\\\.|[^"\\\\])*"', '"run":null'),
            '"last_outcome":[^,]+', if(is_lost, '"last_outcome":"unknown"', '"last_outcome":"interrupted"')
        )
    ) AS settled,
    NOT is_run AND is_gone AND (has_ended OR form.state = 'inactive') AS is_withdrawn
SELECT
    form.*,
    multiIf(NOT has_ended, toString(form.state), NOT is_run, 'inactive', is_lost, 'unknown', 'cancelled') AS new_state,
    multiIf(NOT has_ended, form.reason, NOT is_run, '', is_lost, 'the scheduler restarted', concat('its goal was ', change.2)) AS new_reason,
    if(has_ended, greatest(change.1, form.since), form.since) AS new_since,
    toBool(has_ended AND is_run) AS new_closed,
    if(is_withdrawn, replaceRegexpOne(settled, '}$$', ',"withdrawn":true}'), settled) AS new_detail
FROM ($open_forms AND startsWith(stream, 'plugin.')) AS form
ANY LEFT JOIN
(
    SELECT
        concat('plugin.', splitByChar('.', id)[2], '.', splitByChar('.', id)[4]) AS plugins, closed AS is_gone,
        arrayMap(
            each -> (parseDateTime64BestEffortOrZero(each.1, 9, 'UTC'), each.2),
            JSONExtract(detail, 'changes', 'Array(Tuple(time String, state String))')
        ) AS changes
    FROM phaseline.private_history FINAL WHERE role = 'form' AND startsWith(stream, 'scheduler.')
) AS goal ON goal.plugins = substringIndex(form.stream, '.', 3)
-- Arrays of one value. The engine would plan a name from WITH anew at each use.
ARRAY JOIN [arrayCount(each -> each.1 <= form.since, changes)] AS passed
ARRAY JOIN [changes[passed + (changes[passed].2 IN ('', 'active') OR changes[passed].1 + INTERVAL 1 MINUTE < form.since)]] AS change
