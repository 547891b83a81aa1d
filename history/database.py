"""Connections to ClickHouse, embedded or over the network. Safe to share between threads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import urlsplit

import clickhouse_connect
import pyarrow as pa
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError
from urllib3.exceptions import HTTPError

from history.errors import failure
from lifecycles.catalog import Catalog

_SETTINGS = {
    "session_timezone": "UTC",  # or the embedded engine would take the host's
    "max_query_size": 1 << 26,  # room for a batch's worth of stream keys
    "max_ast_elements": 10**7,
    "max_expanded_ast_elements": 10**7,
    "max_bytes_before_external_sort": 1 << 28,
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


class Database:
    """Its methods raise Unavailable, which is a Refused if trying again will not help."""

    def __init__(self, connect: Callable[..., Client], place: str, is_shared: bool, catalog: Catalog) -> None:
        self.catalog = catalog  # the lifecycles whose events and states it holds
        self.connect = connect
        self.place = place
        self.is_shared = is_shared  # other processes may be using it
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
        except (ClickHouseError, HTTPError, OSError) as error:
            raise failure(self.place, error) from error

    def command(self, sql: str, parameters: Mapping[str, Any] | None = None) -> None:
        with self._client() as client:
            client.command(sql, dict(parameters or {}))

    def rows(self, sql: str, parameters: Mapping[str, Any] | None = None) -> Sequence[Sequence[Any]]:
        with self._client() as client:
            return client.query(sql, dict(parameters or {}), column_formats=_BINARY_COLUMNS).result_rows

    def table(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
        """All text comes as bytes, so a damaged row can be read too."""
        with self._client() as client:
            answer = client.raw_query(sql, dict(parameters), {"output_format_arrow_string_as_string": 0}, "ArrowStream")
        return pa.ipc.open_stream(answer).read_all()

    def insert(self, table: str, batch: pa.RecordBatch) -> None:
        sink = BytesIO()  # whose value, unlike that of pyarrow's buffers, is had with no copy
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        self.insert_encoded(table, batch.schema.names, sink.getvalue(), "ArrowStream")

    def insert_encoded(self, table: str, columns: Sequence[str], rows: bytes, data_format: str) -> None:
        with self._client() as client:
            client.raw_insert(f"phaseline.{table}", columns, rows, fmt=data_format)

    def stream_encoded(self, sql: str, data_format: str) -> Iterator[bytes]:
        """A result of any size, as it stood at one instant."""
        with self._client() as client, cast(IO[bytes], client.raw_stream(sql, fmt=data_format)) as result:
            while chunk := result.read(_CHUNK_BYTES):
                yield chunk

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
