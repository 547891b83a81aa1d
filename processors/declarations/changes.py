"""Put a config's declarations in force, as far as the stored data and the other workers allow."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from history.database import Database
from history.declarations import Stored, fingerprint, has_data, store_revision, stored_declarations
from history.schema.lock import tables_locked
from lifecycles.declared.declaration import Declaration
from schemas.errors import WrongCall

_log = logging.getLogger(__name__)
_GUIDE = "see docs/operators/declarations.md"


@dataclass(frozen=True)
class Leeway:
    """What a process may do besides adding a lifecycle."""

    may_change: Callable[[Declaration], bool]  # Both take the declaration that is in force.
    may_remove: Callable[[Declaration], bool]


ANYTHING = Leeway(may_change=lambda _: True, may_remove=lambda _: True)
NO_REMOVAL = Leeway(may_change=lambda _: True, may_remove=lambda _: False)


class _Change(NamedTuple):
    declared: list[Declaration]
    removed: list[Declaration]


def _named_by(declaration: Declaration) -> str:
    return f"`names: [{', '.join(declaration.names)}]` and " + (
        f"`member: {declaration.member}`" if declaration.member else "no `member`"
    )


def _obstacles(database: Database, stored: Stored, wanted: Declaration) -> Iterator[str]:
    """Why stored data does not fit this declaration."""
    for other in (*stored.in_force.values(), *stored.removed.values()):
        if other.name == wanted.name:
            if other.shape != wanted.shape and has_data(database, other.name):
                yield (
                    f"the lifecycle `{other.name}` has data that was stored with {_named_by(other)}, which cannot"
                    f" change; put those back, or give the new declaration another `name`, such as {other.name}_v2,"
                    f" and import the events into that; {_GUIDE}"
                )
        elif (shared := set(other.kinds) & set(wanted.kinds)) and has_data(database, other.name):
            yield (
                f"the lifecycle `{wanted.name}` would have the kind `{min(shared)}`, which the stored data of"
                f" `{other.name}` has; choose another `name` or `member`"
            )


def refuse_misfits(database: Database, configured: Sequence[Declaration]) -> None:
    stored = stored_declarations(database)
    for wanted in configured:
        for obstacle in _obstacles(database, stored, wanted):
            raise WrongCall(obstacle)


def differing(stored: Stored, configured: Collection[Declaration]) -> list[str]:
    """The lifecycles that are in force otherwise than this config says."""
    ours, theirs = (
        {(each.name, fingerprint(each)) for each in side} for side in (configured, stored.in_force.values())
    )
    return sorted({name for name, _ in ours ^ theirs})


def _due(database: Database, stored: Stored, configured: Sequence[Declaration], leeway: Leeway) -> _Change:
    wanted, change = {each.name: each for each in configured}, _Change([], [])
    names = differing(stored, configured)
    change.removed.extend(
        stored.in_force[name] for name in names if name not in wanted and leeway.may_remove(stored.in_force[name])
    )
    staying = [each for each in stored.in_force.values() if each not in change.removed]
    for new in (wanted[name] for name in names if name in wanted):
        if (old := stored.in_force.get(new.name)) and not leeway.may_change(old):
            continue
        if obstacle := next(_obstacles(database, stored, new), None):  # Data has come since this process started.
            _log.error("%s", obstacle)
        elif all(other.name == new.name or set(other.kinds).isdisjoint(new.kinds) for other in staying):
            change.declared.append(new)
    return change


def put_in_force(database: Database, configured: Sequence[Declaration], leeway: Callable[[Stored], Leeway]) -> Stored:
    """Store the changes that are due, if there are any. Gives what is then in force."""
    stored = stored_declarations(database)
    if not any(_due(database, stored, configured, leeway(stored))):
        return stored
    with tables_locked(database):
        stored = stored_declarations(database)
        if any(change := _due(database, stored, configured, leeway(stored))):
            store_revision(database, stored.revision + 1, *change)
        for each in change.declared:
            if each.name in stored.in_force:
                _log.warning("the declaration of %s has changed", each.name)
        for each in change.removed:
            _log.warning("%s is no longer declared; its data is kept, and comes back with its declaration", each.name)
        return stored_declarations(database)
