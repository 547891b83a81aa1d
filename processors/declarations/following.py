"""Keep a process that shares its history level with the declarations in force."""

import logging
from collections.abc import Callable, Sequence
from threading import Lock

from history.database import Database
from history.declarations import Stored, fingerprint, stored_declarations, stored_revision
from history.schema.migrate import fit_views
from history.writer import Writer, holders
from lifecycles.catalog import Catalog
from lifecycles.declared.declaration import Declaration
from processors.declarations.changes import Leeway, differing, put_in_force
from processors.fold.share import Share

_log = logging.getLogger(__name__)


class InForce:
    """The newest catalog that this process has read. Its methods block on history, and raise Unavailable."""

    def __init__(self, database: Database, compiled: Callable[[Stored], Catalog]) -> None:
        self._database, self._compiled = database, compiled
        stored = stored_declarations(database)
        self.known = stored, compiled(stored)
        self._reading = Lock()

    def refresh(self) -> tuple[Stored, Catalog]:
        with self._reading:
            if stored_revision(self._database) != self.known[0].revision:
                stored = stored_declarations(self._database)
                self.known = stored, self._compiled(stored)
            return self.known


class Follower:
    """Gives a worker its writers, and sets the catalog of its database to the one by which each must fold."""

    def __init__(self, database: Database, in_force: InForce, configured: Sequence[Declaration] | None) -> None:
        """`configured` is None for a worker with no config, which asks for no change."""
        self._database, self._in_force, self._configured = database, in_force, configured or ()
        self._has_config = configured is not None
        self._revision = self._started_at = in_force.known[0].revision
        self._reported: list[str] = []

    def is_behind(self) -> bool:
        return self._in_force.refresh()[0].revision != self._revision

    def _leeway(self, stored: Stored) -> Leeway:
        """A declaration stays while any worker has it in its config. That is known once all partitions have owners."""
        owners = [each for each in holders(self._database) if each.owned]
        is_known = bool(owners) and len({number for each in owners for number in each.owned}) == owners[0].partitions
        held = {each for owner in owners for each in owner.configured}

        def may_change(declaration: Declaration) -> bool:
            return is_known and fingerprint(declaration) not in held

        def may_remove(declaration: Declaration) -> bool:
            # A config from before a lifecycle was added does not ask for its removal. Its worker may only be down.
            is_older = stored.changed_at[declaration.name] <= self._started_at
            return self._has_config and is_known and is_older and declaration.name not in held

        return Leeway(may_change, may_remove)

    def new_writer(self, share: Share) -> Writer:
        """Its gate shuts out all that fold by an earlier revision, and it is given up if there is a later one.

        So no two writers with different declarations are ever in use, whoever crashes when.
        """
        database = self._database
        held = [mark for each in self._configured for mark in (each.name, fingerprint(each))]
        while True:
            stored, catalog = self._in_force.refresh()
            writer = Writer(database, share.owned, share.partitions, stored.revision, held)
            if put_in_force(database, self._configured, self._leeway).revision == stored.revision:
                break
            writer.close()
        database.catalog, self._revision = catalog, stored.revision
        fit_views(database)
        names = differing(stored, self._configured) if self._has_config else []
        if names and names != self._reported:
            _log.warning("other workers' configs differ from this one in %s, and stay in force", ", ".join(names))
        self._reported = names
        return writer
