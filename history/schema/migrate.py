"""Bring a database up to this version. Every statement can run twice, so a crash midway does no harm."""

from importlib.resources import files

from history.database import Database
from history.declarations import stored_declarations
from history.replicas import Topology, fitted
from history.schema import format_2
from history.schema.lock import tables_locked
from history.schema.views import declared, views_script
from schemas.errors import UserError

PRIVATE = "private_"
SWAPPING = "private_swapping"  # exists while a restore exchanges the tables
_MIGRATIONS = {
    int(script.name.partition("_")[0]): script.read_text("utf-8")
    for script in (files("history.schema") / "migrations").iterdir()
    if script.name.endswith(".sql")
}
FORMAT_VERSION = max(_MIGRATIONS)


def refuse_newer(what: object, found: int) -> None:
    if found > FORMAT_VERSION:
        raise UserError(
            f"{what} has format {found}, and this Phaseline knows up to {FORMAT_VERSION}; upgrade Phaseline"
        )


def _run(database: Database, script: str, prefix: str = PRIVATE) -> None:
    for statement in script.replace(f"phaseline.{PRIVATE}", f"phaseline.{prefix}").split(";\n"):
        if statement.strip():
            database.command(fitted(statement, database.topology))


def _migrate_to(database: Database, number: int, prefix: str = PRIVATE) -> None:
    _run(database, _MIGRATIONS[number], prefix)
    if number == 2:
        format_2.move_log(database, prefix)


def migrate_copies(database: Database, prefix: str, found: int, wanted: int) -> None:
    """Take tables whose names start with `prefix` instead of `private_` from one format to a later one."""
    for number in range(found + 1, wanted + 1):
        _migrate_to(database, number, prefix)


def _stored_format(database: Database) -> int:
    [(found,)] = database.rows("SELECT max(number) FROM phaseline.private_migrations")
    refuse_newer(f"the data in {database.place}", found)
    return int(found)


def _refuse_partial_replication(database: Database) -> None:
    """Each replica would have a history of its own, or gates and locks of its own."""
    if not database.is_shared or database.topology is Topology.CLOUD:
        return
    is_replicated = database.topology is Topology.REPLICATED
    if is_replicated:
        [(shards, replicas)] = database.rows(
            "SELECT uniqExact(shard_num), count() FROM system.clusters WHERE cluster = 'phaseline'"
        )
        if shards > 1:
            raise UserError(f"the database `phaseline` in {database.place} has {shards} shards; create it with one")
        if replicas == 1:
            return
    elif database.count_servers() > 1:
        raise UserError(
            f"several ClickHouse servers answer at {database.place}, and each would have a history of its own;"
            " create the database `phaseline` on all of them with the engine Replicated, or give the address of one"
        )
    odd = database.rows(
        "SELECT name, engine FROM system.tables WHERE database = 'phaseline' AND startsWith(name, %(private)s)"
        " AND endsWith(engine, 'MergeTree') AND startsWith(engine, 'Replicated') != %(is_replicated)s ORDER BY name",
        {"private": PRIVATE, "is_replicated": is_replicated},
    )
    for name, engine in odd:
        kind = "Replicated" if is_replicated else "not Replicated"
        raise UserError(
            f"{name} in {database.place} is a {engine}, but its database is {kind};"
            " restore a backup into a new, empty database `phaseline`"
        )


def migrate(database: Database) -> None:
    _refuse_partial_replication(database)
    # The operator creates one that is to be replicated. Otherwise the server chooses the engine.
    if not database.rows("SELECT 1 FROM system.databases WHERE name = 'phaseline'"):
        database.command("CREATE DATABASE IF NOT EXISTS phaseline")
    _run(
        database,
        "CREATE TABLE IF NOT EXISTS phaseline.private_migrations (number UInt32, applied DateTime('UTC') DEFAULT now())"
        " ENGINE = MergeTree ORDER BY number SETTINGS fsync_after_insert = 1, fsync_part_directory = 1",
    )
    if _stored_format(database) == FORMAT_VERSION:
        return
    with tables_locked(database):
        for number in range(_stored_format(database) + 1, FORMAT_VERSION + 1):
            _migrate_to(database, number)
            if number == FORMAT_VERSION:
                _run(database, views_script(database.catalog))
            database.command(f"INSERT INTO phaseline.private_migrations (number) VALUES ({number})")


def _views_by_comment(database: Database) -> dict[str, str]:
    rows = database.rows("SELECT name, comment FROM system.tables WHERE database = 'phaseline' AND engine = 'View'")
    return {row[0]: row[1] for row in rows}


def _remake_views(database: Database) -> None:
    _stored_format(database)  # A newer process may have migrated since this one started.
    wanted = declared.view_names(database.catalog)
    database.command(f"DROP VIEW IF EXISTS phaseline.{declared.MADE_FOR} SYNC")
    for name, comment in _views_by_comment(database).items():
        if comment == declared.COMMENT and name not in wanted:
            database.command(f"DROP VIEW IF EXISTS phaseline.`{name}` SYNC")
    _run(database, views_script(database.catalog))


def remake_views(database: Database) -> None:
    with tables_locked(database):
        _remake_views(database)


def fit_views(database: Database) -> None:
    """Remake them if they were made for other declarations, unless the catalog's are no longer in force themselves."""
    ours = declared.made_for(database.catalog.declarations)

    def is_due() -> bool:
        is_made = _views_by_comment(database).get(declared.MADE_FOR) == ours
        return not is_made and declared.made_for(stored_declarations(database).in_force) == ours

    if is_due():
        with tables_locked(database):
            if is_due():
                _remake_views(database)


def refuse_half_restored(database: Database) -> None:
    if database.rows(f"SELECT 1 FROM system.tables WHERE database = 'phaseline' AND name = '{SWAPPING}'"):
        raise UserError(
            f"a restore into {database.place} has not finished; wait for it, or run `phaseline restore --replace` again"
        )
