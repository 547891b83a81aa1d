"""Turn settings into ways to connect. A setting that the connection would ignore is refused."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr

from ingest.schema_registry import UserRegistry
from phaseline.kafka.brokers import Brokers, Sasl
from phaseline.settings.model import LOCAL, Settings
from schemas.errors import WrongCall
from schemas.topics import Topics

_KAFKA_TLS = ("kafka_ca_file", "kafka_cert_file", "kafka_key_file")
_KAFKA_SASL = ("kafka_sasl_mechanism", "kafka_username", "kafka_password")


@dataclass(frozen=True)
class HttpService:
    url: str = field(repr=False)  # It may hold a password.
    login: tuple[str, str] | None = field(repr=False)
    ca_file: Path | None


def _refuse_any(settings: Settings, names: tuple[str, ...], because: str) -> None:
    for name in names:
        if getattr(settings, name):
            raise WrongCall(f"`{name}` would be ignored, because {because}")


def _login(username: str | None, password: SecretStr | None) -> tuple[str, str] | None:
    return (username, password.get_secret_value() if password else "") if username else None


def _trusting(ca_file: Path | None, setting: str) -> ssl.SSLContext:
    """It checks host names. With no file, it trusts the system's authorities."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise WrongCall(f"`{setting}`: {ca_file} holds no certificate in PEM") from None
    except OSError as error:
        raise WrongCall(f"`{setting}`: cannot read {ca_file}: {error.strerror}") from None


def _kafka_tls(settings: Settings) -> ssl.SSLContext:
    context = _trusting(settings.kafka_ca_file, "kafka_ca_file")
    if not settings.kafka_cert_file:
        _refuse_any(settings, ("kafka_key_file",), "`kafka_cert_file` is not set")
        return context
    try:
        # Without a password, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password="")
    except OSError as error:
        wrong = "they must be a certificate and its own key, in PEM and not encrypted"
        cause = wrong if isinstance(error, ssl.SSLError) else error.strerror
        raise WrongCall(f"cannot use `kafka_cert_file` and `kafka_key_file`: {cause}") from None
    return context


def _kafka_sasl(settings: Settings) -> Sasl:
    login = _login(settings.kafka_username, settings.kafka_password)
    if not (settings.kafka_sasl_mechanism and login and login[1]):
        missing = ", ".join(f"`{name}`" for name in _KAFKA_SASL if not getattr(settings, name))
        raise WrongCall(f"{settings.kafka_security_protocol} also needs {missing}")
    return Sasl(settings.kafka_sasl_mechanism, *login)


def brokers_of(settings: Settings) -> Brokers:
    protocol = settings.kafka_security_protocol
    if settings.kafka == LOCAL and protocol != "PLAINTEXT":
        raise WrongCall(f"`kafka_security_protocol` is {protocol}, but `--kafka local` has only PLAINTEXT")
    has_tls, has_sasl = protocol.endswith("SSL"), protocol.startswith("SASL")
    if not has_tls:
        _refuse_any(settings, _KAFKA_TLS, f"`kafka_security_protocol` is {protocol}; choose SSL or SASL_SSL")
    if not has_sasl:
        _refuse_any(settings, _KAFKA_SASL, f"`kafka_security_protocol` is {protocol}; choose SASL_SSL")
    return Brokers(
        tuple(settings.kafka_addresses.split(",")),
        _kafka_tls(settings) if has_tls else None,
        _kafka_sasl(settings) if has_sasl else None,
    )


def _http_service(settings: Settings, name: str) -> HttpService:
    url, username, password, ca_file = name, f"{name}_username", f"{name}_password", f"{name}_ca_file"
    service = HttpService(
        getattr(settings, url),
        _login(getattr(settings, username), getattr(settings, password)),
        getattr(settings, ca_file),
    )
    address = urlsplit(service.url)
    if address.query:  # ClickHouse's client would take options from it, such as `verify=false`.
        raise WrongCall(f"`{url}` must have no `?` part; in a password, write `?` as %3F")
    if address.username is not None and (service.login or getattr(settings, password)):
        raise WrongCall(f"give the login in the address `{url}`, or as `{username}` and `{password}`, not both")
    if not service.login:
        _refuse_any(settings, (password,), f"`{username}` is not set")
    if address.scheme != "https":
        _refuse_any(settings, (ca_file,), f"`{url}` does not start with https://")
    elif service.ca_file:
        _trusting(service.ca_file, ca_file)
    return service


def clickhouse_of(settings: Settings) -> HttpService | None:
    return _http_service(settings, "clickhouse") if settings.clickhouse else None


def user_registry(settings: Settings, topics: Topics) -> UserRegistry | None:
    if settings.schema_registry:
        service = _http_service(settings, "schema_registry")
        return UserRegistry(service.url, topics, service.login, service.ca_file)
    # Otherwise that registry's schema ids would be read as Phaseline's own.
    names = ("schema_registry_username", "schema_registry_password", "schema_registry_ca_file")
    _refuse_any(settings, names, "`schema_registry` is not set")
    return None
