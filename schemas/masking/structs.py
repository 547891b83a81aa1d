"""Mask the fields that a record, or a struct inside one, lists as its `free_text`."""

from functools import lru_cache
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from schemas.masking import LONGEST_CACHED, format_1, mask, mask_all

S = TypeVar("S", bound=Struct)


def _is_plain_text(text: str) -> bool:
    return mask(text) == text == format_1.mask(text)


def _is_plain_pair(name: str, text: str) -> bool:
    pair = {name: text}
    return bool(mask_all(pair) == pair == format_1.mask_all(pair))


# A plugin repeats its arguments on every record, and a pod its labels.
_is_known_plain_text = lru_cache(maxsize=1 << 14)(_is_plain_text)
_is_known_plain_pair = lru_cache(maxsize=1 << 12)(_is_plain_pair)


def _is_plain_value(value: Any) -> bool:
    if type(value) is str:
        return len(value) <= LONGEST_CACHED and _is_known_plain_text(value)
    if type(value) is list:
        return all(map(_is_plain_value, value))
    if type(value) is not dict:
        return is_plain(value)
    for name, text in value.items():
        # `value` may be named by another entry.
        if name in ("value", "Value") or len(name) + len(text) > LONGEST_CACHED or not _is_known_plain_pair(name, text):
            return False
    return True


def is_plain(struct: Any) -> bool:
    """A quick way to know that neither today's masking nor format 1's would change it. False if in doubt."""
    for name in struct.free_text:  # noqa: SIM110 (a generator would take twice as long)
        if (value := getattr(struct, name)) and not _is_plain_value(value):
            return False
    return True


def _masked_value(value: Any) -> Any:
    if isinstance(value, Struct):
        return masked(value)
    return [*map(masked, value)] if type(value) is list and isinstance(value[0], Struct) else mask_all(value)


def masked(struct: S) -> S:
    """A copy with no secrets."""
    names: tuple[str, ...] = struct.free_text  # type: ignore[attr-defined]
    return replace(struct, **{name: _masked_value(value) for name in names if (value := getattr(struct, name))})
