"""Bring a database up to this version. Every statement can run twice, so a crash midway does no harm."""

from importlib.resources import files
from importlib.resources.abc import Traversable

from history.database import Database
from schemas.errors import UserError

_MIGRATIONS = {
    int(script.name.partition("_")[0]): script
    for script in (files("history") / "migrations").iterdir()
    if script.name.endswith(".sql")
}
FORMAT_VERSION = max(_MIGRATIONS)


def _run(database: Database, script: Traversable) -> None:
    for statement in script.read_text("utf-8").split(";\n"):
        if statement.strip():
            database.command(statement)


def migrate(database: Database) -> None:
    database.command("CREATE DATABASE IF NOT EXISTS phaseline ENGINE = Atomic")
    database.command(
        "CREATE TABLE IF NOT EXISTS phaseline.private_migrations (number UInt32, applied DateTime('UTC') DEFAULT now())"
        " ENGINE = MergeTree ORDER BY number SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"
    )
    [(found,)] = database.rows("SELECT max(number) FROM phaseline.private_migrations")
    if found > FORMAT_VERSION:
        raise UserError(
            f"the data in {database.place} has format {found}, and this Phaseline knows up to {FORMAT_VERSION};"
            " upgrade Phaseline"
        )
    for number in range(found + 1, FORMAT_VERSION + 1):
        _run(database, _MIGRATIONS[number])
        if number == FORMAT_VERSION:
            _run(database, files("history") / "views.sql")
        database.command(f"INSERT INTO phaseline.private_migrations (number) VALUES ({number})")
