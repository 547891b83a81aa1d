"""Which topics are folded into this history."""

from typing import NamedTuple

from history.database import Database


class Binding(NamedTuple):
    partitions: int
    resets: int  # rises whenever the topics are made to fit history again


def binding_of(database: Database, prefix: str) -> Binding | None:
    rows = database.rows(
        "SELECT partitions, resets FROM phaseline.private_attachments FINAL WHERE prefix = %(prefix)s",
        {"prefix": prefix},
    )
    return Binding(*rows[0]) if rows else None


def record_binding(database: Database, prefix: str, binding: Binding) -> None:
    database.command(
        "INSERT INTO phaseline.private_attachments (prefix, partitions, resets) VALUES %(row)s",
        {"row": (prefix, *binding)},
    )
