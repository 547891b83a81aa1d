"""Nothing happened later than it arrived, so an event that is dated ahead counts from its arrival."""

from msgspec.structs import replace

from schemas.events import Event


def arrived(event: Event, received: int) -> Event:
    """The event as one that first arrived at that time. 0 stands for a time that is not known."""
    reported = event.record.time
    time = received if 0 < received < reported else reported
    return replace(event, time=time, received=received)
