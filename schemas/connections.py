"""Where a service is and how to get in, as one value, so that no client is made from an address alone."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Login:
    username: str
    password: str = field(repr=False)


@dataclass(frozen=True)
class Sasl:
    mechanism: str
    login: Login


@dataclass(frozen=True)
class Brokers:
    addresses: tuple[str, ...]
    tls: ssl.SSLContext | None
    sasl: Sasl | None

    @classmethod
    def plaintext(cls, address: str) -> "Brokers":
        return cls((address,), None, None)

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.sasl else "") + ("SSL" if self.tls else "PLAINTEXT")

    def security_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"security_protocol": self.protocol, "ssl_context": self.tls}
        if self.sasl:
            options["sasl_mechanism"] = self.sasl.mechanism
            options["sasl_plain_username"] = self.sasl.login.username
            options["sasl_plain_password"] = self.sasl.login.password
        return options

    def client_options(self) -> dict[str, Any]:
        """What every aiokafka client is made with."""
        return {"bootstrap_servers": list(self.addresses), **self.security_options()}


@dataclass(frozen=True)
class HttpService:
    url: str = field(repr=False)  # It may hold a password.
    login: Login | None = None
    ca_file: Path | None = None


def tls_fault(error: BaseException | None, service: str) -> str | None:
    """What to tell the user, if TLS is behind this error. `service` starts the names of its settings."""
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message.rstrip('.')}; check `{service}_ca_file`"
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake failed ({error.reason}); check that this port has TLS"
    return None
