"""Read the kubelet's sentences about image pulls."""

import re
from fractions import Fraction
from functools import lru_cache

from msgspec import Struct

MAX_DURATION = 2**63 - 1
_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_PART = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]{{1,9}})?)({'|'.join(_UNITS)})")
_DURATION = r"(?:[0-9]{1,9}(?:\.[0-9]{1,9})?(?:[nuµμm]?s|m|h)){1,6}"
_PULLED = re.compile(
    rf'Successfully pulled image "(?P<image>[^"]*)"(?: in (?P<first>{_DURATION})'
    rf"(?: ?\((?P<total>{_DURATION}) including waiting\))?)?(?:\. Image size: (?P<size>[0-9]{{1,18}}) bytes)?"
)
_CACHED = re.compile(r'Container image "(?P<image>[^"]*)" already present on machine')


class Pull(Struct, frozen=True, gc=False):
    container: str
    image: str | None = None
    cached: bool = False  # no pull at all, which is not a pull of no length
    pull_ns: int | None = None  # the pull alone
    total_ns: int | None = None  # with the wait for other pulls
    estimated: bool = False
    size_bytes: int | None = None


def go_duration(text: str | None) -> int | None:
    """None if there is none, or if it is longer than Go can count."""
    total = int(sum(Fraction(number) * _UNITS[unit] for number, unit in _PART.findall(text or "")))
    return total if text and total <= MAX_DURATION else None


@lru_cache(maxsize=1 << 12)  # A pod is shown anew on each of its events.
def read_pull(container: str, message: str) -> Pull:
    """Unknown wording gives a pull with no image and no duration."""
    if cached := _CACHED.search(message):
        return Pull(container, cached["image"], cached=True)
    pulled = _PULLED.search(message)
    if not pulled:
        return Pull(container)
    first, total = go_duration(pulled["first"]), go_duration(pulled["total"])
    size = int(pulled["size"]) if pulled["size"] else None
    # A lone duration includes the wait.
    alone, total = (None, first) if total is None else (first, total)
    return Pull(container, pulled["image"], pull_ns=alone, total_ns=total, size_bytes=size)
