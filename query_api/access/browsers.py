"""Tell the requests that another website makes through a visitor's browser."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from ipaddress import ip_address

from query_api.access.settings import AccessSettings

# No other site may frame an answer, or load it as an image or a script.
ANSWER_HEADERS = [("x-frame-options", "DENY"), ("cross-origin-resource-policy", "same-origin")]
UNKNOWN_HOST = (
    "a server without tokens does not answer to this host name; use its IP address, or add the name to `allowed_hosts`"
)


def own_names(settings: AccessSettings) -> frozenset[str]:
    return frozenset(name.lower().removesuffix(".") for name in ["localhost", settings.host, *settings.allowed_hosts])


@lru_cache(64)
def is_own_host(host: str, names: frozenset[str]) -> bool:
    """A site can point its own name at this machine (DNS rebinding), but its pages then send that name as Host."""
    name = re.sub(r"\.?(:\d*)?$", "", host.lower())
    try:
        ip_address(name.removeprefix("[").removesuffix("]"))
    except ValueError:
        return name in names or not host  # A browser always sends one.
    return True


def is_from_another_site(method: str, headers: Mapping[bytes, bytes], allowed_origins: Collection[bytes]) -> bool:
    origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
    if origin in allowed_origins:
        return False
    if site is None:  # Browsers send it only to loopback and over HTTPS, but name the origin of every POST.
        return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
    follows_a_link = method == "GET" and headers.get(b"sec-fetch-dest") == b"document"
    return site not in (b"same-origin", b"none") and not follows_a_link
