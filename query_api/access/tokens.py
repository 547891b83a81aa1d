"""Tokens: how a request presents one, and what it opens."""

from base64 import b64decode
from enum import Flag, auto
from hashlib import sha256
from hmac import compare_digest

from query_api.access.settings import AccessSettings


class Right(Flag):
    READ = auto()
    WRITE = auto()
    SQL = auto()
    OPERATOR = auto()

    @property
    def settings(self) -> list[str]:
        return [f"{each.name}_token".lower() for each in self]


def _digest(token: bytes) -> bytes:
    # Digests have one length, so the time of a comparison does not tell a token's.
    return sha256(token).digest()


class Tokens:
    """False if the server has none."""

    def __init__(self, settings: AccessSettings) -> None:
        lists = {
            Right.READ: settings.read_token,
            Right.WRITE: settings.write_token,
            Right.SQL: settings.sql_token,
            ~Right(0): settings.operator_token,
        }
        self._digests = [
            (_digest(token.encode()), right)
            for right, listed in lists.items()
            if listed
            for token in listed.get_secret_value().split(",")
        ]

    def __bool__(self) -> bool:
        return bool(self._digests)

    def rights_of(self, token: bytes) -> Right:
        presented, rights = _digest(token), Right(0)
        for digest, right in self._digests:
            if compare_digest(presented, digest):
                rights |= right
        return rights


def presented_token(authorization: bytes, takes_basic: bool) -> bytes:
    """Empty if there is none. With Basic it is the password, whoever the user is."""
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    if scheme.lower() == b"basic" and takes_basic:
        try:
            return b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return b""
