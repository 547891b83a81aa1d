"""The notifier that `phaseline up` runs beside itself."""

import secrets
import socket
from ipaddress import ip_address

from pydantic import SecretStr

from phaseline.notify.process import Orders, keep_child
from phaseline.notify.receiver import receivers_of
from phaseline.process.supervisor import Supervisor
from phaseline.settings.model import Settings
from query_api.access.tokens import Tokens


def prepare(settings: Settings) -> Settings:
    """Refuse a bad address. If the server has tokens, add a read token that only this run's notifier will know."""
    receivers_of(settings.notify)
    if not Tokens(settings.access):
        return settings.model_copy(update={"token": None})
    own = secrets.token_urlsafe()
    listed = f"{settings.read_token.get_secret_value()},{own}" if settings.read_token else own
    return settings.model_copy(update={"read_token": SecretStr(listed), "token": SecretStr(own)})


def start(supervisor: Supervisor, settings: Settings, listener: socket.socket) -> None:
    """Takes the settings that `prepare` gave."""
    host, port, *_ = listener.getsockname()
    if ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    folder = str(settings.data_folder)
    orders = Orders(settings.notify, url, settings.token, settings.links_to(url), folder, settings.log_format)
    supervisor.spawn(keep_child(orders))
