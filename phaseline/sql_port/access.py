"""Who may use the SQL port. Every request passes `admit`, so this is the place for any check of credentials."""

from ipaddress import ip_address

from fastapi import Request

from history.user_sql.errors import Cause, QueryError


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return host == "localhost"
    return True


def admit(request: Request) -> None:
    headers = request.headers
    # A browser names the origin of every POST. On a GET for an image or a script it may name only itself.
    if "origin" in headers or "sec-fetch-site" in headers or headers.get("user-agent", "").startswith("Mozilla/"):
        raise QueryError(Cause.ACCESS_DENIED, "this port does not answer web browsers; use curl or a ClickHouse client")
    # A page can point its own site's name at this machine, and its GET may then carry no sign of a browser.
    if request.method != "POST" and not _is_address(request.url.hostname or ""):
        raise QueryError(Cause.ACCESS_DENIED, "use POST, or name this server by its IP address or as localhost")
