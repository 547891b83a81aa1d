"""The ways in which work can fail without a fault in Phaseline."""


class BadRecord(Exception):
    """This record can never be folded. The text names the cause and holds no secret."""

    def __init__(self, cause: str, masked_content: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.masked_content = masked_content


class UserError(Exception):
    """Something that the user can mend. The text is one line that says how."""


class Unavailable(UserError):
    """Kafka or ClickHouse did not do the work. Trying again later is safe."""
