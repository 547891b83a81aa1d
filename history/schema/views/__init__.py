"""The SQL views. Each reads with FINAL, so its users need not.

All are made anew after any migration, and when the declarations change.
"""

from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

from history.schema.views.declared import declared_views
from history.schema.views.joins import joined_kinds, joined_view, stands_alone
from history.schema.views.stays import JOINED_STAYS, ended_stays, last_lives, last_stays
from history.schema.views.verdicts import all_intervals
from lifecycles.catalog import Catalog, Column

_POSITION = "log.position + arraySum((after, count) -> if(log.time > after, count, 0), shifted_after, shifted_by)"
# It gives the columns of a domain's `rollouts`, in their order. An empty `result` is no outcome.
_NO_ROLLOUTS = """
    SELECT '' AS kind, '' AS stream, '' AS fields, '' AS rollout, toInt64(0) AS generation,
        toDateTime64(0, 9, 'UTC') AS start, toNullable(start) AS ended, '' AS result, '' AS message,
        map('', '') AS images_before, images_before AS images_after, toNullable(false) AS other_changes,
        false AS estimated
    WHERE false
"""


def _declared(columns: Sequence[Column]) -> str:
    return "".join(f"`{name}` {sql_type} COMMENT '{comment}', " for name, sql_type, comment in columns)


def _extracted(columns: Sequence[Column], json: str) -> str:
    def value(name: str, sql_type: str) -> str:
        is_text = sql_type == "String"
        return f"JSONExtractString({json}, '{name}')" if is_text else f"JSONExtract({json}, '{name}', '{sql_type}')"

    return "".join(f"{value(name, sql_type)} AS `{name}`, " for name, sql_type, _ in columns)


def _one_of(names: Iterable[str]) -> str:
    return " or ".join(", ".join(names).rsplit(", ", 1))


def views_script(catalog: Catalog) -> str:
    """The statements that create the views for every lifecycle, then each domain's, and then each declared kind's."""
    scripts = {each.name: each for each in files(__name__).iterdir() if each.name.endswith(".sql")}
    of_events = [column for domain in catalog.domains for column in domain.event_columns]
    of_names = [column for domain in catalog.domains for column in domain.name_columns]
    joined = joined_kinds(catalog)
    with_periods = [f"startsWith(stream, '{name}.')" for name, each in catalog.lifecycles.items() if each.during]
    rollouts = [domain.rollouts.read_text("utf-8") for domain in catalog.domains if domain.rollouts]
    generic = Template("".join(scripts[name].read_text("utf-8") for name in sorted(scripts))).substitute(
        topics=_one_of(catalog.schemas),
        kinds=_one_of(catalog.kinds),
        position=_POSITION,
        stands_alone=stands_alone(joined),
        ended_stays=ended_stays(),
        ended_stays_at_instant=ended_stays(renamed_where="end > instant"),
        last_stays=last_stays(joined),
        with_periods=" OR ".join(with_periods) or "false",
        joined_stays=JOINED_STAYS,
        last_lives=last_lives(),
        last_lives_at_instant=last_lives("opened <= toUnixTimestamp64Nano(instant)"),
        verdict_intervals=all_intervals(catalog),
        rollouts=" UNION ALL ".join([_NO_ROLLOUTS, *rollouts]),
        event_columns=_declared(of_events),
        event_values=_extracted(of_events, "record"),
        name_columns=_declared(of_names),
        name_values=_extracted(of_names, "fields"),
    )
    own = "".join(domain.views.read_text("utf-8") for domain in catalog.domains if domain.views)
    return joined_view(catalog) + generic + own + declared_views(catalog)
