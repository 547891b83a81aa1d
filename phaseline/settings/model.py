"""Every setting, with its default and its checks."""

import os
import re
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

from platformdirs import user_cache_path, user_data_path
from pydantic import BeforeValidator, Field, PlainValidator, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from lifecycles.catalog import Catalog
from lifecycles.declared.declaration import Declaration
from lifecycles.declared.reading import read_declarations
from lifecycles.declared.reserved import names_in_use
from lifecycles.findings.config import read_findings
from lifecycles.pipeline.policy import DEFAULT_POLICY
from lifecycles.shipped import SHIPPED, shipped_domains
from lifecycles.verdicts.policy import Policy
from phaseline.notify.routes import Route, read_route
from phaseline.process.logs import LogFormat
from phaseline.settings.sources import PREFIX, Variables
from query_api.access.settings import AccessSettings
from query_api.access.signatures import secrets_by_lifecycle
from schemas.times import SECOND, UNITS

LOCAL = "local"
ADDRESSES = ("clickhouse", "url", "schema_registry", "maven_repository")  # each may hold a password
_TOKEN = re.compile(r"[!-+\--~]+")  # what a header can carry, less the comma


def _policy(values: Any) -> Policy:
    if not isinstance(values, dict):
        raise ValueError("a policy must be a table of settings")
    kind = values.get("kind", DEFAULT_POLICY.terms.kind)
    if not isinstance(kind, str) or kind not in SHIPPED.judges:
        raise ValueError(f"`kind` must be {' or '.join(SHIPPED.judges)}; a declared lifecycle has `probes` of its own")
    return SHIPPED.judges[kind].default.overridden({name: value for name, value in values.items() if name != "kind"})


def _lifecycles(value: Any) -> list[Declaration]:
    plain = (
        [each.to_plain() if isinstance(each, Declaration) else each for each in value]
        if isinstance(value, list)
        else value
    )
    return list(read_declarations(plain, names_in_use(SHIPPED)))


def _catalog(known: ValidationInfo) -> Catalog:
    return Catalog(shipped_domains(declarations=known.data.get("lifecycles", ())))


def _findings(value: Any, known: ValidationInfo) -> Any:
    if value not in (None, {}):  # This only refuses it here, where the error can say which file or variable it is from.
        read_findings(_catalog(known), value)
    return value or {}


def _route(value: Any, known: ValidationInfo) -> Route:
    return read_route(_catalog(known), value)


def _retention(value: Any) -> int | None:
    # A bare number that was meant as days would delete nearly everything.
    match = re.fullmatch(r"([1-9][0-9]{0,4})([smhd])", str(value))
    if value is not None and not match:
        raise ValueError("write a number from 1 to 99999 and a unit, such as 90d, 12h, 30m or 45s")
    return int(match[1]) * UNITS[match[2]] // SECOND if match else None


def _is_http_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        # A bare / ? or # in a password would make its start pass for the host, which errors quote.
        is_whole = text.count("@") == parts.netloc.count("@")
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and is_whole
    except ValueError:  # Its text quotes the address.
        return False


def _split(value: Any) -> Any:
    return [each.strip() for each in value.split(",")] if isinstance(value, str) else value


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, extra="forbid", hide_input_in_errors=True
    )

    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None
    clickhouse_username: str | None = None
    clickhouse_password: SecretStr | None = None
    clickhouse_ca_file: Path | None = None
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_ca_file: Path | None = None
    host: str = "127.0.0.1"
    port: int = Field(8700, ge=0, le=65535)
    data_dir: Path | None = None
    url: str | None = Field(None, repr=False)
    kafka: str | None = None
    kafka_port: int = Field(9092, ge=1, le=65535)
    clickhouse: str | None = Field(None, repr=False)
    schema_registry: str | None = Field(None, repr=False)
    topic_prefix: str = Field("phaseline", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    partitions: int = Field(8, ge=1, le=10_000)
    stale_after: float = Field(15, gt=0)
    stall_after: float = Field(120, ge=10)
    evict_after: float = Field(3600, ge=0)
    retention: Annotated[int | None, PlainValidator(_retention)] = None  # seconds
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("phaseline"))
    maven_repository: str | None = Field(None, repr=False)
    sql_port: int | None = Field(None, ge=0, le=65535)
    sql_max_seconds: int = Field(60, ge=1)
    sql_max_memory: int = Field(2 << 30, ge=1 << 20)
    sql_max_rows: int = Field(1_000_000, ge=1)
    read_token: SecretStr | None = None
    write_token: SecretStr | None = None
    sql_token: SecretStr | None = None
    operator_token: SecretStr | None = None
    token: SecretStr | None = None
    open_routes: Annotated[list[Literal["probes", "metrics"]], NoDecode, BeforeValidator(_split)] = Field([])
    allow_unauthenticated: bool = False
    allowed_hosts: Annotated[list[str], NoDecode, BeforeValidator(_split)] = Field([])
    cors_origins: Annotated[list[str], NoDecode, BeforeValidator(_split)] = Field([])
    log_format: LogFormat = "text"
    publish_transitions: bool = False
    demo: bool = False
    seed: int = 1
    policies: list[Annotated[Policy, PlainValidator(_policy)]] = Field([])
    lifecycles: Annotated[list[Declaration], PlainValidator(_lifecycles)] = Field([])
    webhook_secrets: SecretStr | None = None
    findings: Annotated[dict[str, Any], PlainValidator(_findings)] = Field({})
    notify: list[Annotated[Route, PlainValidator(_route)]] = Field([])
    public_url: str | None = None

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, Variables(settings_cls)

    @field_validator("kafka")
    @classmethod
    def _brokers(cls, value: str | None) -> str | None:
        if value in (None, LOCAL):
            return value
        brokers = [broker.strip().removeprefix("kafka://") for broker in str(value).split(",")]
        for broker in brokers:
            match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):(\d{1,5})", broker)
            if not match or int(match[1]) > 65535:
                raise ValueError("write `local`, or HOST:PORT with commas between several")
        return ",".join(brokers)

    @field_validator(*ADDRESSES)
    @classmethod
    def _http_address(cls, value: str | None) -> str | None:
        if value is not None and not _is_http_address(value):
            raise ValueError("write an address such as http://HOST:PORT, and percent-encode any password in it")
        return value

    @field_validator("public_url")
    @classmethod
    def _public_url(cls, value: str | None) -> str | None:
        if value is not None and (not _is_http_address(value) or re.search(r"[@?#\s]", value)):
            raise ValueError("write the web page's address, such as https://phaseline.example, with no login or query")
        return value

    @field_validator("read_token", "write_token", "sql_token", "operator_token")
    @classmethod
    def _tokens(cls, value: SecretStr | None) -> SecretStr | None:
        if value is None:
            return None
        tokens = re.split(r"\s*[,\n]\s*", value.get_secret_value().strip())
        if not all(map(_TOKEN.fullmatch, tokens)):
            raise ValueError("write tokens of ASCII without spaces, with a comma between two")
        return SecretStr(",".join(tokens))

    @field_validator("token")
    @classmethod
    def _token(cls, value: SecretStr | None) -> SecretStr | None:
        if value is not None and not _TOKEN.fullmatch(value.get_secret_value()):
            raise ValueError("write one token, of ASCII without spaces or commas")
        return value

    @field_validator("webhook_secrets")
    @classmethod
    def _webhook_secrets(cls, value: SecretStr | None, known: ValidationInfo) -> SecretStr | None:
        declared = [each.name for each in known.data.get("lifecycles", ())]
        for number, name in enumerate(secrets_by_lifecycle(value), start=1):  # A name may be a piece of a secret.
            if name in SHIPPED.schemas or (declared and name not in declared):
                raise ValueError(f"name {number} is not that of a declared lifecycle; write LIFECYCLE=SECRET")
        return value

    @field_validator("allowed_hosts")
    @classmethod
    def _host_names(cls, names: list[str]) -> list[str]:
        if not all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in names):
            raise ValueError("write names such as phaseline.example, with no port or wildcard, and commas between")
        return names

    @field_validator("cors_origins")
    @classmethod
    def _origins(cls, origins: list[str]) -> list[str]:
        if not all(re.fullmatch(r"https?://[^/\s*]+", origin) for origin in origins):
            raise ValueError("write origins such as https://grafana.example:3000, with commas between")
        return origins

    def links_to(self, url: str) -> str:
        """What links in messages start with: `public_url`, or else this address of the server without its login."""
        return quote(self.public_url or re.sub(r"//[^/]*@", "//", url), safe=":/%[]").rstrip("/")

    @property
    def lists_lifecycles(self) -> bool:
        """Whether a config file or a variable says which there are. A forgotten --config must not remove them."""
        return "lifecycles" in self.model_fields_set

    @property
    def access(self) -> AccessSettings:
        return AccessSettings(**{each.name: getattr(self, each.name) for each in fields(AccessSettings)})

    @property
    def kafka_addresses(self) -> str:
        return f"127.0.0.1:{self.kafka_port}" if self.kafka == LOCAL else self.kafka or ""

    @property
    def data_folder(self) -> Path:
        # The demo keeps its simulated data apart from real data.
        folder = self.data_dir or user_data_path("phaseline-demo" if self.demo else "phaseline")
        return Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 (pathlib's raises for an unknown user)
