"""The view `private_joined`: open entities as their kinds' joins leave them, for the domains that say so in SQL.

A domain's query reads `$open_forms`. It gives their columns, and `new_state`, `new_reason`, `new_since`, `new_closed`
and `new_detail`. The other views take these entities from here, and not from their stored rows.
"""

from string import Template

from lifecycles.catalog import Catalog

_OPEN_FORMS = """
    SELECT role, stream, time, kind, id, id_hash, state, reason, since, opened, estimated, fields, detail
    FROM phaseline.private_history FINAL WHERE role = 'form' AND NOT closed
"""
_NO_JOIN = """
    SELECT *, toString(state) AS new_state, reason AS new_reason, since AS new_since, false AS new_closed,
        detail AS new_detail
    FROM ($open_forms AND false)
"""


def joined_kinds(catalog: Catalog) -> list[str]:
    lifecycles = [lifecycle for domain in catalog.domains if domain.joins for lifecycle in domain.lifecycles]
    return [kind.name for lifecycle in lifecycles for kind in lifecycle.kinds if kind.join]


def stands_alone(kinds: list[str]) -> str:
    """A condition on a stored form, called `stay`: the view does not have it."""
    return f"(stay.closed OR stay.kind NOT IN {kinds})" if kinds else "true"


def joined_view(catalog: Catalog) -> str:
    queries = [domain.joins.read_text("utf-8") for domain in catalog.domains if domain.joins] or [_NO_JOIN]
    joined = " UNION ALL ".join(f"({Template(query).substitute(open_forms=_OPEN_FORMS)})" for query in queries)
    return f"""
        CREATE OR REPLACE VIEW phaseline.private_joined AS
        SELECT role, stream, time, kind, id, id_hash, opened, estimated, fields,
            new_state AS state, new_reason AS reason, new_since AS since, new_closed AS closed, new_detail AS detail,
            form.state AS stored_state, form.reason AS stored_reason, form.since AS stored_since
        FROM ({joined}) AS form;\n"""
