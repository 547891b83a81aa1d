"""Where Kafka is and how to get in, as one value, so that no client is made from an address alone."""

import ssl
from dataclasses import dataclass, field
from typing import Any

from phaseline.kafka.repairs import repair_aiokafka


@dataclass(frozen=True)
class Sasl:
    mechanism: str
    username: str
    password: str = field(repr=False)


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
            options["sasl_plain_username"] = self.sasl.username
            options["sasl_plain_password"] = self.sasl.password
        return options

    def client_options(self) -> dict[str, Any]:
        """What every aiokafka client is made with. So none is made before the library has been repaired."""
        repair_aiokafka()
        return {"bootstrap_servers": list(self.addresses), **self.security_options()}
