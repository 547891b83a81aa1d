"""Which topics are folded into this history."""

from typing import NamedTuple

from history.database import Database


class Attachment(NamedTuple):
    partitions: int
    resets: int  # rises whenever the topics are made to fit history again


def attachment_of(database: Database, prefix: str) -> Attachment | None:
    rows = database.rows(
        "SELECT partitions, resets FROM phaseline.private_attachments FINAL WHERE prefix = %(prefix)s",
        {"prefix": prefix},
    )
    return Attachment(*rows[0]) if rows else None


def attach(database: Database, prefix: str, attachment: Attachment) -> None:
    database.command(
        "INSERT INTO phaseline.private_attachments (prefix, partitions, resets) VALUES %(row)s",
        {"row": (prefix, *attachment)},
    )
