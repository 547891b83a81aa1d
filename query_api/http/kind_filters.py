"""Filters for the routes that span several kinds of entity."""

from collections.abc import Sequence

from fastapi import HTTPException

from history.read.alternatives import Values, selection_of
from lifecycles.catalog import Catalog
from lifecycles.engine.selection import Selection
from query_api.http.parameters import NAMING_FIELD, choose, described


class KindFilters:
    def __init__(self, catalog: Catalog) -> None:
        self._kinds = catalog.kinds
        self._fields = {name: {*lifecycle.names, *kind.fields} for name, (lifecycle, kind) in catalog.kinds.items()}
        self.every_field = set[str]().union(*self._fields.values())
        self.documented = described(dict.fromkeys(sorted(self.every_field), NAMING_FIELD))

    def selections(self, kinds: Sequence[str], fields: Values) -> list[Selection]:
        """One for each kind that was asked for, or for each of all, that has these naming fields."""
        asked = choose("kind", kinds, self._kinds) or self._kinds
        names = [name for name in asked if fields.keys() <= self._fields[name]]
        if not names:
            raise HTTPException(400, f"no kind that was asked for has all of the fields {', '.join(fields)}")
        return [selection_of(*self._kinds[name], fields) for name in names]
