"""Check the arguments that several collectors take."""

import re

import httpx

from schemas.errors import WrongCall

_DAY = 86_400


def service_url(text: str, routes: str, example: str) -> httpx.URL:
    """The root of a service, less a pasted route that matches `routes`. No error quotes it: it may hold a password."""
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 65_536:
            return url.copy_with(path=re.sub(f"({routes})?/*$", "", url.path), query=None, fragment=None)
    except (httpx.InvalidURL, ValueError):
        pass
    raise WrongCall(f"expected an http or https URL, such as {example}")


def check_interval(seconds: float) -> None:
    if not 0.01 <= seconds <= _DAY:
        raise WrongCall(f"--interval must be from 0.01 to {_DAY} seconds")
