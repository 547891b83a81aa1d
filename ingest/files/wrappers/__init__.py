"""What other tools wrap around records. Each module takes the records out, and gives them in their usual form."""

from schemas.errors import BadRecord


class Lacking(BadRecord):
    """A sound record that was written without what Phaseline needs. It is a fault only if its file gives no event."""
