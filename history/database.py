"""Connections to ClickHouse, embedded or over the network. Safe to share between threads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, Any, TypeVar, cast
from urllib.parse import urlsplit

import clickhouse_connect
import pyarrow as pa
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError
from urllib3.exceptions import HTTPError

from history.errors import failure
from history.replicas import Topology, catch_up, count_servers, in_session, topology_of
from lifecycles.catalog import Catalog

_SETTINGS = {
    "session_timezone": "UTC",  # or the embedded engine would take the host's
    "max_query_size": 1 << 26,  # room for a batch's worth of stream keys
    "max_ast_elements": 10**7,
    "max_expanded_ast_elements": 10**7,
    "max_bytes_before_external_sort": 1 << 28,
    "max_table_size_to_drop": 0,  # or a server would keep a large table that a migration or a restore has replaced
    # One insert must be one part, and on disk before it returns.
    "async_insert": 0,
    "max_insert_block_size": 1 << 31,
    "min_insert_block_size_rows": 1 << 31,
    "min_insert_block_size_bytes": 0,
    # A fifth of a small insert's time. No row leaves out a value, and the first merge builds the indexes.
    "input_format_defaults_for_omitted_fields": 0,
    "input_format_null_as_default": 0,
    "materialize_skip_indexes_on_insert": 0,
}
_BINARY_COLUMNS: dict[str, Any] = {"snapshot": "bytes", "raw": "bytes"}
_CHUNK_BYTES = 1 << 20
_ERRORS = (ClickHouseError, HTTPError, OSError)

T = TypeVar("T")


class Database:
    """A statement sees all that was stored before it, on whichever replica it runs.

    The methods raise Unavailable, which is a Refused if trying again will not help.
    """

    def __init__(self, connect: Callable[..., Client], place: str, is_shared: bool, catalog: Catalog) -> None:
        self.catalog = catalog  # the lifecycles whose events and states it holds
        self.connect = connect
        self.place = place
        self.is_shared = is_shared  # other processes may be using it
        self._topology = None if is_shared else Topology.SINGLE
        self._idle: list[Client] = []

    @classmethod
    def embedded(cls, catalog: Catalog, folder: Path) -> "Database":
        connect = partial(clickhouse_connect.get_client, interface="chdb", path=str(folder))
        return cls(connect, str(folder), is_shared=False, catalog=catalog)

    @classmethod
    def remote(
        cls, catalog: Catalog, url: str, login: tuple[str, str] | None = None, ca_file: Path | None = None
    ) -> "Database":
        credentials: dict[str, Any] = {"username": login[0], "password": login[1]} if login else {}
        address = urlsplit(url)
        connect = partial(
            clickhouse_connect.get_client,
            dsn=url,
            interface=address.scheme,  # The client ignores the scheme in `dsn`, and would guess from the port.
            ca_cert=str(ca_file) if ca_file else None,
            autogenerate_session_id=False,
            connect_timeout=5,
            **credentials,
        )
        return cls(connect, address.netloc.rpartition("@")[2], is_shared=True, catalog=catalog)

    def with_catalog(self, catalog: Catalog) -> "Database":
        """The same connections, for a user whose catalog must stay as it is."""
        other = copy(self)
        other.catalog = catalog
        return other

    @contextmanager
    def _client(self) -> Iterator[Client]:
        # An embedded client runs one statement at a time, so each busy thread gets its own.
        try:
            try:
                client = self._idle.pop()
            except IndexError:
                client = self.connect(settings=_SETTINGS)
            try:
                yield client
            finally:
                self._idle.append(client)
        except _ERRORS as error:
            raise failure(self.place, error) from error

    @property
    def topology(self) -> Topology:
        """What the database `phaseline` is. One that does not exist yet counts as a single server's."""
        if not self._topology:
            with self._client() as client:
                self._topology = topology_of(client)
        return self._topology or Topology.SINGLE

    def count_servers(self) -> int:
        """How many were seen to answer at its address."""
        with self._client() as client:
            return count_servers(client)

    def catch_up(self, client: Client, sql: str) -> None:
        """For a client from `connect`: let it next run this statement, `in_session`, with nothing stored missing."""
        try:
            catch_up(client, self.topology, sql)
        except _ERRORS as error:
            raise failure(self.place, error) from error

    @contextmanager
    def _running(self, sql: str, request: Callable[[Client], T]) -> Iterator[T]:
        topology = self.topology
        with self._client() as client:
            catch_up(client, topology, sql)
            yield in_session(partial(request, client))

    def _run(self, sql: str, request: Callable[[Client], T]) -> T:
        with self._running(sql, request) as answer:
            return answer

    def command(self, sql: str, parameters: Mapping[str, Any] | None = None) -> None:
        self._run(sql, lambda client: client.command(sql, dict(parameters or {})))

    def rows(self, sql: str, parameters: Mapping[str, Any] | None = None) -> Sequence[Sequence[Any]]:
        values = dict(parameters or {})
        return self._run(sql, lambda client: client.query(sql, values, column_formats=_BINARY_COLUMNS).result_rows)

    def table(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
        """All text comes as bytes, so a damaged row can be read too."""
        settings = {"output_format_arrow_string_as_string": 0}
        answer = self._run(sql, lambda client: client.raw_query(sql, dict(parameters), settings, "ArrowStream"))
        return pa.ipc.open_stream(answer).read_all()

    def insert(self, table: str, batch: pa.RecordBatch) -> None:
        sink = BytesIO()  # whose value, unlike that of pyarrow's buffers, is had with no copy
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        self.insert_encoded(table, batch.schema.names, sink.getvalue(), "ArrowStream")

    def insert_encoded(self, table: str, columns: Sequence[str], rows: bytes, data_format: str) -> None:
        self._run("INSERT", lambda client: client.raw_insert(f"phaseline.{table}", columns, rows, fmt=data_format))

    def stream_encoded(self, sql: str, data_format: str) -> Iterator[bytes]:
        """A result of any size, as it stood at one instant."""
        running = self._running(sql, lambda client: cast(IO[bytes], client.raw_stream(sql, fmt=data_format)))
        with running as result, result:
            while chunk := result.read(_CHUNK_BYTES):
                yield chunk

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
