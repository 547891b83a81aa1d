"""The ways in which work can fail without a fault in Phaseline."""

import ssl

from schemas.masking import mask

# So begins the error of an outage that a sender may wait out.
KAFKA_IS_AWAY = "Kafka did not take the events"


class BadRecord(Exception):
    """This record can never be folded. The text names the cause and holds no secret."""

    def __init__(self, cause: str, masked_content: str = "") -> None:
        self.cause = mask(cause)
        super().__init__(self.cause)
        self.masked_content = masked_content


class UserError(Exception):
    """Something that the user can mend. The text is one line that says how."""

    def __str__(self) -> str:
        return mask(super().__str__())  # It may quote a request, or what a server answered.


class Unavailable(UserError):
    """Kafka or ClickHouse did not do the work. Trying again later is safe."""


class WrongCall(UserError):
    """The command was called wrongly, and did nothing."""


def tls_fault(error: BaseException | None, service: str) -> str | None:
    """What to tell the user, if TLS is behind this error. `service` starts the names of its settings."""
    while error and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message.rstrip('.')}; check `{service}_ca_file`"
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake failed ({error.reason}); check that this port has TLS"
    return None
