"""`phaseline collect temporal`"""

import os
import re
import ssl
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from phaseline.commands.collect.arguments import check_interval
from phaseline.commands.collect.running import PositionDir, ToKafka, ToUrl, collector_settings, run_collector
from phaseline.commands.shared.options import Prefix
from schemas.errors import WrongCall
from schemas.records.emulator import DEFAULT_HOST

_KEY_VARIABLE = "TEMPORAL_API_KEY"  # as for Temporal's own command line
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?", re.ASCII)


def _address(text: str) -> str:
    match = _ADDRESS.fullmatch(text)
    if not match or not 0 < int(match[2] or 1) < 65_536:
        raise WrongCall("expected Temporal's gRPC address as HOST:PORT, such as 127.0.0.1:7233; for TLS add --tls")
    return f"{match[1]}:{match[2] or 7233}"


def _content(flag: str, file: Path | None) -> bytes | None:
    try:
        return file.read_bytes() if file else None
    except OSError as error:
        raise WrongCall(f"cannot read {flag}: {error.strerror}") from None


def _api_key(file: Path | None) -> str | None:
    content = _content("--api-key-file", file)
    key = (os.environ.get(_KEY_VARIABLE, "") if content is None else content.decode(errors="replace")).strip()
    if (key or file) and not re.fullmatch(r"[!-~]+", key):
        raise WrongCall(f"{'--api-key-file' if file else _KEY_VARIABLE} must hold the key alone, as one word of ASCII")
    return key or None


def _check_certificates(authority: Path | None, certificate: Path | None, key: Path | None) -> None:
    """The SDK reports a wrong file as a failed connection, which would be tried for ever."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if bool(certificate) != bool(key):
        raise WrongCall("give --tls-cert and --tls-key together")
    try:
        if authority:
            context.load_verify_locations(authority)
    except OSError:
        raise WrongCall("--tls-ca must be a readable file of PEM certificates") from None
    try:
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError:
        raise WrongCall("--tls-cert and --tls-key must be a PEM certificate and its key, with no passphrase") from None


def temporal(
    address: Annotated[str, typer.Argument(metavar="ADDRESS", help="Temporal's frontend, such as 127.0.0.1:7233.")],
    namespace: Annotated[
        list[str] | None, typer.Option("--namespace", "-n", help="Give it once for each.", show_default="all")
    ] = None,
    emulator_host: Annotated[
        str, typer.Option(help="Your name for the host of the emulators.", show_default="their runners, or `default`")
    ] = DEFAULT_HOST,
    interval: Annotated[float, typer.Option(help="Seconds between passes.")] = 10,
    tls: Annotated[
        bool | None, typer.Option("--tls/--no-tls", show_default="on with an API key or any --tls-* option")
    ] = None,
    tls_ca: Annotated[Path | None, typer.Option(help="Trust these certificates.", show_default="the system's")] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="The client's certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="That certificate's key.")] = None,
    tls_server_name: Annotated[str | None, typer.Option(help="The name in the server's certificate.")] = None,
    api_key_file: Annotated[
        Path | None, typer.Option(help="A file that holds the API key.", show_default=f"${_KEY_VARIABLE}")
    ] = None,
    url: ToUrl = None,
    kafka: ToKafka = None,
    topic_prefix: Prefix = None,
    data_dir: PositionDir = None,
) -> None:
    """Follow Credimi's emulator runs and pools in Temporal, without changing anything there."""
    from ingest.sources.temporal.client import Connection
    from ingest.sources.temporal.collector import Scope, collect  # the SDK is slow to import

    check_interval(interval)
    namespaces = sorted(set(namespace or ()))
    if not all(0 < len(name) <= 256 for name in [emulator_host, *namespaces]):
        raise WrongCall("--namespace and --emulator-host must have 1 to 256 characters")
    has_tls_option, api_key = any([tls_ca, tls_cert, tls_key, tls_server_name]), _api_key(api_key_file)
    if tls is False and has_tls_option:
        raise WrongCall("give --no-tls or the --tls-* options, not both")
    _check_certificates(tls_ca, tls_cert, tls_key)
    connection = Connection(
        _address(address),
        tls=has_tls_option or bool(api_key) if tls is None else tls,
        authority=_content("--tls-ca", tls_ca),
        server_name=tls_server_name,
        certificate=_content("--tls-cert", tls_cert),
        key=_content("--tls-key", tls_key),
        api_key=api_key,
    )
    settings = collector_settings(url, kafka, topic_prefix, data_dir)
    scope = Scope(namespaces, emulator_host, interval)
    run_collector(settings, ["temporal", connection.address, namespaces], partial(collect, connection, scope))
