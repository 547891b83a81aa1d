"""Settings. A flag beats a PHASELINE_* variable, which beats the config file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import yaml
from platformdirs import user_cache_path, user_data_path
from pydantic import Field, PlainValidator, ValidationError, field_validator
from pydantic_settings import EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from lifecycles.findings.config import read_findings
from lifecycles.pipeline.policy import DEFAULT_POLICY, Policy
from phaseline.connection_settings import ConnectionSettings
from schemas.errors import UserError

LOCAL = "local"
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class WrongCall(UserError):
    """The command was called wrongly, and did nothing."""


def _policy(values: Any) -> Policy:
    if not isinstance(values, dict):
        raise ValueError("a policy must be a table of settings")
    return DEFAULT_POLICY.overridden(values)


def _retention(value: Any) -> int | None:
    # A bare number that was meant as days would delete nearly everything.
    match = re.fullmatch(r"([1-9][0-9]{0,4})([smhd])", str(value))
    if value is not None and not match:
        raise ValueError("write a number from 1 to 99999 and a unit, such as 90d, 12h, 30m or 45s")
    return int(match[1]) * _UNIT_SECONDS[match[2]] if match else None


class Settings(ConnectionSettings):
    model_config = SettingsConfigDict(env_prefix="PHASELINE_", env_ignore_empty=True, extra="forbid")

    host: str = "127.0.0.1"
    port: int = Field(8700, ge=0, le=65535)
    data_dir: Path | None = None
    url: str | None = None
    kafka: str | None = None
    kafka_port: int = Field(9092, ge=1, le=65535)
    clickhouse: str | None = None
    schema_registry: str | None = None
    topic_prefix: str = Field("phaseline", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    partitions: int = Field(8, ge=1, le=10_000)
    stale_after: float = Field(15, gt=0)
    stall_after: float = Field(120, ge=10)
    evict_after: float = Field(3600, ge=0)
    retention: Annotated[int | None, PlainValidator(_retention)] = None  # seconds
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("phaseline"))
    maven_repository: str | None = None
    sql_port: int | None = Field(None, ge=0, le=65535)
    sql_max_seconds: int = Field(60, ge=1)
    sql_max_memory: int = Field(2 << 30, ge=1 << 20)
    sql_max_rows: int = Field(1_000_000, ge=1)
    cors_origins: Annotated[list[str], NoDecode] = []
    publish_transitions: bool = False
    demo: bool = False
    seed: int = 1
    policies: list[Annotated[Policy, PlainValidator(_policy)]] = []
    findings: Annotated[dict[str, Any], PlainValidator(read_findings)] = {}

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

    @field_validator("clickhouse", "url", "schema_registry", "maven_repository")
    @classmethod
    def _http_address(cls, value: str | None) -> str | None:
        parts = urlsplit(value or "")
        if value is not None and (parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0):
            raise ValueError("write an address such as http://HOST:PORT")
        return value

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _origins(cls, value: Any) -> Any:
        origins = [each.strip() for each in value.split(",")] if isinstance(value, str) else value
        for origin in origins if isinstance(origins, list) else ():
            if not re.fullmatch(r"https?://[^/\s*]+", str(origin)):
                raise ValueError("write origins such as https://grafana.example:3000, with commas between")
        return origins

    @property
    def data_folder(self) -> Path:
        # The demo keeps its simulated data apart from real data.
        folder = self.data_dir or user_data_path("phaseline-demo" if self.demo else "phaseline")
        return Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 (pathlib's raises for an unknown user)


class _EngineYaml(yaml.SafeLoader):
    """Reads the dataflow engine's spelling of a quorum, such as `!Percent 80`."""


_EngineYaml.add_multi_constructor("!", lambda _, tag, node: f"{tag}({node.value})" if node.value else tag)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        values = (
            tomllib.loads(content.decode("utf-8-sig")) if path.suffix == ".toml" else yaml.load(content, _EngineYaml)
        )
    except OSError as error:
        raise WrongCall(f"cannot read the config file {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise WrongCall(f"the config file {path} is not valid: {' '.join(str(error).split())}") from None
    if not isinstance(values or {}, dict):
        raise WrongCall(f"the config file {path} must hold settings by name, such as `port: 8700`")
    return {str(name): value for name, value in (values or {}).items()}


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    path = config or os.environ.get("PHASELINE_CONFIG")
    try:
        variables = EnvSettingsSource(Settings)()
    except SettingsError as error:
        if "findings" in str(error):
            raise WrongCall("PHASELINE_FINDINGS must be a JSON object by rule") from None
        raise WrongCall("PHASELINE_POLICIES must be a JSON array of policies") from None
    try:
        return Settings(**((_read_config(Path(path)) if path else {}) | variables | given))
    except ValidationError as error:
        fault = error.errors()[0]
        name, *inner = fault["loc"]
        if name in given:
            place = f"--{name}".replace("_", "-")
        else:
            place = f"PHASELINE_{name}".upper() if name in variables else f"`{name}` in {path}"
        entry = f", entry {inner[0] + 1}" if inner and isinstance(inner[0], int) else ""
        cause = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise WrongCall(f"{place}{entry}: {cause.removeprefix('Value error, ')}") from None
