"""The declarations by which this history is folded. Every process takes them from here, and not from its config."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256

import pyarrow as pa

from history.database import Database
from lifecycles.declared.declaration import MAX_LIFECYCLES, Declaration
from lifecycles.declared.reading import read_declaration
from schemas.records.base import RETIREMENT_LIFECYCLE, SILENCE_LIFECYCLE, SOURCE_LIFECYCLE
from schemas.topics import DECLARED

_BUILT_IN = " OR ".join(
    f"startsWith(stream, '{start}.')"
    for start in (f"{SOURCE_LIFECYCLE}.{DECLARED}", RETIREMENT_LIFECYCLE, SILENCE_LIFECYCLE)
)


@dataclass(frozen=True)
class Stored:
    """Each mapping is by a lifecycle's name."""

    in_force: Mapping[str, Declaration] = field(default_factory=dict)
    removed: Mapping[str, Declaration] = field(default_factory=dict)
    changed_at: Mapping[str, int] = field(default_factory=dict)  # the revision that last changed or removed it

    @property
    def revision(self) -> int:
        """It rises with every change."""
        return max(self.changed_at.values(), default=0)


def _text(declaration: Declaration) -> str:
    return json.dumps(declaration.to_plain())


@lru_cache(4 * MAX_LIFECYCLES)
def _read(text: str) -> Declaration:
    return read_declaration(json.loads(text))


def fingerprint(*declarations: Declaration) -> str:
    """Unlike `==`, it tells two orders of the same states apart."""
    return sha256("\n".join(map(_text, declarations)).encode()).hexdigest()[:16]


def stored_declarations(database: Database) -> Stored:
    rows = database.rows(
        "SELECT name, revision, removed, declaration FROM phaseline.private_declarations FINAL ORDER BY name"
    )
    read = {name: _read(text) for name, *_, text in rows}
    return Stored(
        in_force={name: read[name] for name, _, removed, _ in rows if not removed},
        removed={name: read[name] for name, _, removed, _ in rows if removed},
        changed_at={name: revision for name, revision, *_ in rows},
    )


def stored_revision(database: Database) -> int:
    return int(database.rows("SELECT max(revision) FROM phaseline.private_declarations")[0][0])


def store_revision(
    database: Database, revision: int, declared: Iterable[Declaration], removed: Iterable[Declaration]
) -> None:
    """All of it or none, since it is one insert. Hold the lock on the tables."""
    rows = [
        {"name": each.name, "revision": revision, "removed": is_removed, "declaration": _text(each)}
        for is_removed, declarations in ((False, declared), (True, removed))
        for each in declarations
    ]
    database.insert("private_declarations", pa.RecordBatch.from_pylist(rows))


def has_data(database: Database, name: str) -> bool:
    """Whether a lifecycle has a stream, or has sent a heartbeat, a retirement or a silence."""
    return bool(
        database.rows(
            "SELECT 1 FROM phaseline.private_history WHERE (role = 'head' AND startsWith(stream, %(prefix)s))"
            f" OR (role = 'event' AND ({_BUILT_IN}) AND topic = '{DECLARED}'"
            " AND JSONExtractString(record, 'lifecycle') = %(name)s) LIMIT 1",
            {"prefix": f"{name}.", "name": name},
        )
    )
