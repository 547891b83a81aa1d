"""The settings that decide who may ask what."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import SecretStr


@dataclass(frozen=True)
class AccessSettings:
    """Each field is the setting of the same name."""

    host: str
    read_token: SecretStr | None
    write_token: SecretStr | None
    sql_token: SecretStr | None
    operator_token: SecretStr | None
    webhook_secrets: SecretStr | None
    open_routes: Sequence[str]
    allow_unauthenticated: bool
    allowed_hosts: Sequence[str]
    cors_origins: Sequence[str]
