"""What an open entity's own stream cannot know of it, added when it is read."""

from collections.abc import Callable

from msgspec.structs import replace

from lifecycles.builtin.heartbeats import SOURCE
from lifecycles.builtin.retirement import RETIREMENT
from lifecycles.emulator.host import HOSTS, as_seen_on, host_id
from lifecycles.engine.model import Entity
from query_api.state.live_view import LiveView
from schemas.times import parse_time


def _emulator(avd: Entity, view: LiveView, as_of: int) -> Entity:
    stream = host_id(avd)
    host = view.state(stream)
    return as_seen_on(avd, host.by_id.get(stream) if host else None)


def _lease(lease: Entity, view: LiveView, as_of: int) -> Entity:
    # A heartbeat may be waiting behind a collector that is out of touch.
    source, _ = view.contact("emulator", lease.fields["namespace"], as_of)
    known_until, expires_at = min(as_of, source.last_reached or 0) if source else as_of, lease.detail["expires_at"]
    return replace(lease, detail={**lease.detail, "overdue": bool(expires_at) and parse_time(expires_at) < known_until})


JOINS: dict[str, Callable[[Entity, LiveView, int], Entity]] = {"emulator": _emulator, "lease": _lease}


# The lifecycles that joins, verdicts and freshness look into. Their streams never leave memory.
BACKGROUND = (SOURCE.name, RETIREMENT.name, HOSTS.name)


def joined(entity: Entity, view: LiveView, as_of: int) -> Entity:
    join = JOINS.get(entity.kind)
    return join(entity, view, as_of) if join else entity
