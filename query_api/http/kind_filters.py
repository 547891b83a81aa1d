"""Filters for the routes that span several kinds of entity."""

from collections.abc import Mapping, Sequence

from fastapi import HTTPException

from lifecycles.catalog import LIFECYCLES
from lifecycles.engine.selection import Selection
from query_api.http.parameters import choose, described

KINDS = {kind.name: (lifecycle, kind) for lifecycle in LIFECYCLES.values() for kind in lifecycle.kinds}
_FIELDS = {name: {*lifecycle.names, *kind.fields} for name, (lifecycle, kind) in KINDS.items()}
EVERY_FIELD = set[str]().union(*_FIELDS.values())
FIELD_PARAMETERS = described(dict.fromkeys(sorted(EVERY_FIELD), "A naming field"))


def selections_of(kinds: Sequence[str], parameters: Mapping[str, str]) -> list[Selection]:
    """One for each kind that was asked for, or for each of all, that has the naming fields among the parameters."""
    fields = {name: value for name, value in parameters.items() if name in EVERY_FIELD}
    names = [name for name in choose("kind", kinds, KINDS) or KINDS if fields.keys() <= _FIELDS[name]]
    if not names:
        raise HTTPException(400, f"no kind that was asked for has all of the fields {', '.join(fields)}")
    return [Selection(*KINDS[name], fields) for name in names]
