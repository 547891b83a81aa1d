"""Who may use the SQL port. Every query passes `admit`."""

from fastapi import Request

from history.user_sql.errors import Cause, QueryError
from query_api.access.browsers import is_own_host, own_names
from query_api.access.settings import AccessSettings
from query_api.access.tokens import Right, Tokens, presented_token

_AUTHENTICATION_FAILED = 516


def _password(request: Request) -> bytes:
    headers = dict(request.headers.raw)
    return (
        presented_token(headers.get(b"authorization", b""), takes_basic=True)
        or headers.get(b"x-clickhouse-key")
        or request.query_params.get("password", "").encode()
    )


class Admission:
    def __init__(self, settings: AccessSettings) -> None:
        self._tokens = Tokens(settings)
        self._names = own_names(settings)

    def admit(self, request: Request) -> None:
        headers = request.headers
        # A browser names the origin of every POST. On a GET for an image or a script it may name only itself.
        if "origin" in headers or "sec-fetch-site" in headers or headers.get("user-agent", "").startswith("Mozilla/"):
            raise QueryError(
                Cause.ACCESS_DENIED, "this port does not answer web browsers; use curl or a ClickHouse client"
            )
        if self._tokens:
            if Right.SQL not in self._tokens.rights_of(_password(request)):
                cause = "Authentication failed: the password must be a token that the server has in `sql_token`"
                raise QueryError(_AUTHENTICATION_FAILED, cause, "AUTHENTICATION_FAILED")
        # A page can point its own site's name at this machine, and its GET may then carry no sign of a browser.
        elif request.method != "POST" and not is_own_host(headers.get("host", ""), self._names):
            raise QueryError(Cause.ACCESS_DENIED, "use POST, this server's IP address, or a name in `allowed_hosts`")
