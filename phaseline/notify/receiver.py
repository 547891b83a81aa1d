"""One address, reached through Apprise. Nothing that Apprise logs or raises is passed on: it may quote the address."""

import logging
import re
import threading
from collections.abc import Sequence

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType, URLBase
from pydantic import SecretStr

from phaseline.notify import message
from phaseline.notify.message import Message
from phaseline.notify.routes import Route
from schemas.errors import Unavailable, WrongCall

_MARKUPS = {NotifyFormat.TEXT: message.TEXT, NotifyFormat.MARKDOWN: message.MARKDOWN, NotifyFormat.HTML: message.HTML}
# Apprise takes these for services of plain text, and escapes nothing, but they read what they get as Markdown.
_READ_MARKDOWN = {"Discord", "Fluxer", "Guilded", "Mattermost", "Ryver", "Stoat", "Zulip"}
_ANSWER_SECONDS = 30  # After Apprise's own 4, a slow receiver would get each message again and again.
_SPARE_BYTES = 32  # for the markup with which Apprise joins a title to a body


class _Refusals(logging.Handler):
    """Keeps only the HTTP status from what Apprise logs, for the thread that was sending."""

    last = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        if found := re.search(r"error=([1-5]\d\d)\b", record.getMessage()):
            self.last.status = found[1]


_apprise_log = logging.getLogger("apprise")
_apprise_log.handlers, _apprise_log.propagate = [_Refusals()], False


class Receiver:
    def __init__(self, number: int, routes: Sequence[Route]) -> None:
        """`routes` share an address, and `number` is the place of the first in the setting. Raises WrongCall."""
        self.name, self.routes, self.address = f"route {number}", routes, routes[0].to
        asset = AppriseAsset(app_id="Phaseline", app_desc="Phaseline", image_url_mask="", image_url_logo="")
        try:
            service = Apprise.instantiate(self.address.get_secret_value(), asset)
        except Exception:
            service = None
        if service is None:
            raise WrongCall(f"`notify`, entry {number}: Apprise cannot use that address; check its scheme and parts")
        if service.socket_read_timeout == URLBase.socket_read_timeout:
            service.socket_read_timeout = _ANSWER_SECONDS
        self._service = service
        self._format = service.resolve_format(NotifyFormat.TEXT)
        is_chat = self._format == NotifyFormat.TEXT and str(service.service_name) in _READ_MARKDOWN
        self.markup = message.CHAT if is_chat else _MARKUPS[self._format]

    def fits(self, title: str, body: str) -> bool:
        """Counts bytes, as the strictest services do, and the title too, which many put in the body."""
        service = self._service
        room = service.body_maxlen - len(title) - _SPARE_BYTES
        if len(body) > room or 0 < service.body_max_line_count <= body.count("\n") + 1:
            return False
        return bool(len(service.dialect_convert(body, self._format).encode()) <= room)

    def send(self, message: Message) -> None:
        """Blocks until the service has accepted it. Raises Unavailable."""
        _Refusals.last.status = None
        try:
            sent = self._service.notify(
                body=message.body,
                title=message.title,
                notify_type=NotifyType(message.tone),
                body_format=self._format,
                overflow="truncate",
            )
        except Exception:
            sent = False
        if not sent:
            why = f"answered {status}" if (status := _Refusals.last.status) else "is out of reach, or refused"
            raise Unavailable(f"{self.name} ({self._service.service_name}) {why}")


def receivers_of(routes: Sequence[Route]) -> list[Receiver]:
    """Routes with one address share a receiver, so that nobody hears a thing twice. Raises WrongCall."""
    numbers = dict[SecretStr, int]()
    for number, route in enumerate(routes, 1):
        numbers.setdefault(route.to, number)
    return [Receiver(number, [route for route in routes if route.to == to]) for to, number in numbers.items()]
