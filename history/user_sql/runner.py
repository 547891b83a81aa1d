"""Run users' queries: a few at a time, on threads of their own, each in a new read-only session."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4

from clickhouse_connect.driver.binding import format_str
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError

from history.database import Database
from history.errors import failure
from history.replicas import in_session
from history.user_sql.allow_list import DATABASE, AllowList
from history.user_sql.errors import Cause, QueryError, as_query_error
from history.user_sql.formats import CSV, known_format, without_formulas
from history.user_sql.native import native_blocks
from history.user_sql.parser import Parser
from history.user_sql.settings import TABLE_FILTERS, Limits, session_settings
from history.user_sql.statement import Statement, checked_statement
from schemas.errors import Unavailable

CONCURRENT_QUERIES = 4
_GRACE_SECONDS = 1  # for the engine to report its own timeout first
_DECLARED_COLUMNS = f"SELECT name FROM system.columns WHERE database = '{DATABASE}' AND endsWith(table, '_entities')"
_LIMIT_SETTINGS = {
    "TIMEOUT_EXCEEDED": "sql_max_seconds",
    "MEMORY_LIMIT_EXCEEDED": "sql_max_memory",
    "TOO_MANY_ROWS_OR_BYTES": "sql_max_rows",
}


@dataclass(frozen=True)
class Query:
    text: str
    default_format: str = "TabSeparated"
    settings: Mapping[str, str] = field(default_factory=dict)
    parameters: Mapping[str, str] = field(default_factory=dict)
    protocol_version: int = 0
    from_command_line: bool = False  # It may not choose a format in SQL.
    may_read_private: bool = False


@dataclass(frozen=True)
class Result:
    content: bytes
    output_format: str
    media_type: str


def _names(session: Client, listing: str) -> set[str]:
    return {name for (name,) in session.query(listing).result_rows}


def _bind(session: Client, parameters: Mapping[str, str]) -> None:
    """Set the query's parameters, as the client escaped them. The engine reads each as the query's type for it."""
    for name, value in parameters.items():
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise QueryError(Cause.BAD_ARGUMENTS, f"a parameter's name has only letters, digits and _, unlike {name}")
        session.command(f"SET param_{name} = {format_str(value)}")


def _columns(session: Client, statement: Statement) -> list[tuple[str, str]]:
    if statement.is_select:
        rows = json.loads(session.raw_query(f"DESCRIBE ({statement.text})", fmt="JSON"))["data"]
    else:
        rows = json.loads(session.raw_query(statement.text, fmt="JSON"))["meta"]
    return [(row["name"], row["type"]) for row in rows]


def _result(session: Client, statement: Statement, query: Query) -> Result:
    name, media_type = known_format(statement.output_format or query.default_format)
    if name == "Native" and query.protocol_version:
        buffers = session.raw_query(statement.text, fmt="Buffers")
        return Result(native_blocks(buffers, _columns(session, statement), query.protocol_version), name, media_type)
    content = session.raw_query(statement.text, fmt=name)
    return Result(without_formulas(content) if media_type == CSV else content, name, media_type)


def _with_advice(error: QueryError) -> QueryError:
    if setting := _LIMIT_SETTINGS.get(error.name):
        return QueryError(error.code, f"{error}; ask for less, or raise the setting {setting}", error.name)
    return error


class QueryRunner:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database = database
        self._limits = limits
        self._threads = ThreadPoolExecutor(CONCURRENT_QUERIES, "user-sql")
        self._stopping = asyncio.Event()
        self._parser: Parser | None = None
        self._parsing = Lock()

    def _checked(self, session: Client, query: Query) -> Statement:
        databases = _names(session, "SELECT name FROM system.databases")
        views = _names(session, f"SELECT name FROM system.tables WHERE database = '{DATABASE}' AND engine = 'View'")
        with self._parsing:
            if not self._parser:
                # A ClickHouse server may be too old to give a syntax tree, so the embedded engine always does.
                engine = (
                    Database.embedded(self._database.catalog, Path(":memory:"))
                    if self._database.is_shared
                    else self._database
                )
                self._parser = Parser(engine.connect(settings={"max_query_size": 1 << 26}))
            columns = cache(partial(_names, session, _DECLARED_COLUMNS))
            allow_list = AllowList(self._parser.functions, databases, views, query.may_read_private, columns)
            filters = query.settings.get(TABLE_FILTERS)
            return checked_statement(query.text, query.parameters, filters, self._parser, allow_list)

    def _execute(self, query: Query, tag: str) -> Result:
        try:
            with closing(self._database.connect(database=DATABASE)) as session:
                statement = self._checked(session, query)
                if statement.output_format and query.from_command_line:
                    raise QueryError(Cause.BAD_ARGUMENTS, "leave FORMAT out of the query, and use --format")
                self._database.catch_up(session, f"SELECT * FROM {DATABASE}.events")  # which stands for every view
                _bind(session, query.parameters)
                settings = session_settings(
                    self._limits, {**query.settings, **statement.settings}, query.from_command_line
                )
                for name, value in {**settings, "log_comment": tag, "readonly": "1"}.items():
                    if name in session.server_settings:
                        session.set_client_setting(name, value)
                return in_session(lambda: _result(session, statement, query))
        except OperationalError as error:
            raise failure(self._database.place, error) from error
        except ClickHouseError as error:
            raise _with_advice(as_query_error(error)) from None

    def _kill(self, work: Future[Result], tag: str) -> None:
        for _ in range(10):  # It may be between two statements.
            with suppress(Unavailable):
                self._database.command(f"KILL QUERY WHERE Settings['log_comment'] = '{tag}' ASYNC")
            if wait([work], timeout=0.2).done:
                return

    async def run(self, query: Query, until_abandoned: Callable[[], Awaitable[object]] = asyncio.Future) -> Result:
        """Check and run a query, within a time limit that includes the wait for a thread. Raises QueryError."""
        tag = f"phaseline-user-{uuid4()}"
        work = self._threads.submit(self._execute, query, tag)
        outcome = asyncio.wrap_future(work)
        ends: list[asyncio.Future[Any]] = [
            outcome,
            *map(asyncio.ensure_future, (self._stopping.wait(), until_abandoned())),
        ]
        try:
            timeout = self._limits.seconds + _GRACE_SECONDS
            done, _ = await asyncio.wait(ends, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in ends:
                each.cancel()
            if not work.cancel() and not work.done():
                await asyncio.to_thread(self._kill, work, tag)
        if outcome in done:
            return outcome.result()
        if done:
            raise QueryError(Cause.QUERY_WAS_CANCELLED, "Query was cancelled")
        raise _with_advice(QueryError(Cause.TIMEOUT_EXCEEDED, f"Timeout exceeded: maximum {self._limits.seconds:g} s"))

    def cancel_all(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        if self._parser:
            self._parser.close()
