"""A lifecycle that only the tests have: nightly backups of databases. Run as a program, it serves it too."""

import json
import sys
from typing import ClassVar

from lifecycles.catalog import Column, Domain
from lifecycles.engine.model import Kind, Lifecycle, ranked
from lifecycles.engine.state_machine import Draft, Entities, Machine, all_entities
from schemas.records.base import Record, RequiredName
from schemas.times import HOUR
from schemas.versions import NEWEST, EventSchema


class BackupRecord(Record, kw_only=True):
    topic: ClassVar[str] = "backup"

    database: RequiredName

    def stream_names(self):
        return (self.database,)

    def content(self):
        return (Record.content(self), self.database)


MOVES = Machine(
    "backup", {"copying": ["done", "failed"], "done": ["copying"], "failed": ["copying"]}, closed=["done", "failed"]
)


def apply(stream, before, record):
    draft = Draft(before, record.time)
    if record.type in MOVES.sources:
        backup = draft.get(stream) or draft.open(MOVES, stream, record.type, {"database": record.database}, {})
        draft.move(MOVES, backup, record.type, record.message)
    else:
        draft.effects.unknown_type(record.type)
    return draft.finish()


BACKUP = Lifecycle(
    name="backup",
    names=["database"],
    topic="backup",
    kinds=[Kind("backup", "backups", [*MOVES.sources], stuck_after={"copying": HOUR})],
    initial=Entities(),
    ranks=ranked(MOVES.sources),
    apply=apply,
    entities=all_entities,
    closed=lambda state: all(backup.closed for backup in state.by_id.values()),
)


def avro_schema():
    shared = [
        field for field in json.loads(NEWEST["plugin"].text)["fields"] if field["name"] in Record.__struct_fields__
    ]
    return json.dumps({"type": "record", "name": "Backup", "fields": [*shared, {"name": "database", "type": "string"}]})


BACKUPS = Domain(
    EventSchema(801, "backup", 1, avro_schema(), BackupRecord),
    [BACKUP],
    name_columns=[Column("database", "String", "Backups: what is backed up")],
)

if __name__ == "__main__":
    from phaseline import cli
    from phaseline.runtime import server

    serve = server.serve
    server.serve = lambda settings, role: serve(settings, role, [BACKUPS])
    sys.exit(cli.main())
