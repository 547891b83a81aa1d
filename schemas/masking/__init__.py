"""Hide secrets in free text, in time that is linear in its length. Masking twice gives the same text."""

from functools import lru_cache
from typing import Any

from schemas.masking import addresses, commands, named_values, shapes
from schemas.masking.names import LONGEST_NAME, Secrecy, secrecy_of
from schemas.masking.spans import MASK, hide
from schemas.masking.values import GLANCE, is_secret

__all__ = ["MASK", "mask", "mask_all"]

LONGEST_CACHED = 1024
_MOST_PASSES = 4
_WIDE = str.maketrans("\uff1a\uff1d", ":=")  # as Chinese and Japanese are typed


def _masked_once(text: str) -> str:
    # One character for each of the text's, so that both have the same positions.
    lowered = text.lower() if text.isascii() else text.translate(_WIDE).encode("ascii", "replace").lower().decode()
    spans = [
        *named_values.find(text, lowered),
        *addresses.find(text),
        *commands.find(text, lowered),
        *shapes.find(text, lowered),
    ]
    return hide(spans, text) if spans else text


def _masked(text: str) -> str:
    """A mask can change how the text around it reads, so this goes on until nothing changes."""
    for _ in range(_MOST_PASSES):
        if not text or (masked := _masked_once(text)) == text:
            return text
        text = masked
    return MASK


_masked_cached = lru_cache(maxsize=1 << 12)(_masked)


def mask(text: str) -> str:
    """Replace each secret with MASK."""
    return _masked_cached(text) if len(text) <= LONGEST_CACHED else _masked(text)


def _mask_named(name: object, value: Any) -> Any:
    secrecy = secrecy_of(name[-LONGEST_NAME:]) if isinstance(name, str) else Secrecy.NONE
    if not secrecy or isinstance(value, bool) or not value:
        return mask_all(value)
    if isinstance(value, dict | list):
        return MASK if secrecy >= Secrecy.SECRET else mask_all(value)
    masked = mask_all(value)
    return MASK if any(is_secret(str(each)[:GLANCE], secrecy) for each in (value, masked)) else masked


def mask_all(value: Any) -> Any:
    """Mask every text in decoded JSON or Avro, and every value that a key, a `name` or a flag marks as a secret."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, dict):
        masked: dict[str, Any] = {}
        for name, inner in value.items():
            key, inner = mask(name), _mask_named(name, inner)
            if key in ("value", "Value"):
                for label in ("name", "Name", "key", "Key"):
                    inner = _mask_named(value[label], inner) if label in value else inner
            inner = inner if key == name else _mask_named(key, inner)
            masked[key] = inner if masked.get(key, inner) == inner else MASK  # whichever of the two came first
        return masked
    if isinstance(value, list):
        flags = (each if isinstance(each, str) and each[:1] == "-" and "=" not in each else None for each in value)
        return [_mask_named(flag, inner) for flag, inner in zip([None, *flags], value, strict=False)]
    return MASK if isinstance(value, bytes) else value  # JSON would show bytes in base64, where no rule finds a secret
