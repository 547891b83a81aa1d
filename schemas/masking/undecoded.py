"""Hide secrets in bytes that could not be decoded, and leave them as fit for a later decoding as they were."""

import re

from schemas.masking import MASK, mask, mask_all
from schemas.masking.spans import Span

# Printable ASCII, white space, the escape of a colour, and well-formed UTF-8.
_TEXT = re.compile(
    rb"(?:[\t\n\r\x1b -~]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}){3,}+"
)
_MAP_START = re.compile(rb"[\x02-\x1e](?=[\x02-~][A-Za-z_])")  # a count, and the length and start of the first name
_NAME, _CONTROL = re.compile(rb"[\w./-]+"), re.compile(rb"[\x00-\x08\x0e-\x1a]")
_LENGTH = re.compile(rb"[\x80-\xff]{0,3}[\x00-\x7f]")
_NUMBER_BYTES = 2  # of what follows a string, which may look like text


def _string_at(value: bytes, place: int) -> Span | None:
    """Avro writes twice a string's length, seven bits to a byte, and then the string."""
    if place < 0 or not (found := _LENGTH.match(value, place)) or value[place] % 2:
        return None
    return found.end(), found.end() + sum((byte & 0x7F) << 7 * nth for nth, byte in enumerate(found[0])) // 2


def _strings(value: bytes, start: int, end: int) -> list[Span]:
    """Part a stretch of text into Avro strings, whose lengths may look like text too. It stays whole if none fit."""
    for place in range(start - 3, start + _NUMBER_BYTES + 1):
        spans = list[Span]()
        while (span := _string_at(value, place)) and start <= span[0] and span[1] <= end:
            spans.append(span)
            place = span[1]
        if spans and end - place <= _NUMBER_BYTES:
            return spans
    return [(start, end)]


def _map_at(value: bytes, place: int, count: int) -> list[tuple[Span, Span]]:
    """Avro writes a map as a count, so many names and values, and a zero. Gives nothing if there is none here."""
    entries = []
    for _ in range(count):
        if not ((name := _string_at(value, place)) and _NAME.fullmatch(value, *name)):
            return []
        if not (text := _string_at(value, name[1])) or _CONTROL.search(value, *text):
            return []
        entries.append((name, text))
        place = text[1]
    return entries if value[place : place + 1] == b"\0" else []


def _text(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _stretched(masked: bytes, size: int) -> bytes:
    """Give the masks as many stars as keep the text's size."""
    if len(masked) > size:
        masked = masked.replace(MASK.encode(), b"*")
    return masked.replace(b"*", b"*" * (1 + size - len(masked)), 1)[:size]


def mask_bytes(value: bytes) -> bytes:
    """Mask the texts within a value. Unless it is all text, every other byte stays in its place."""
    if _TEXT.fullmatch(value):
        return _bytes(mask(_text(value)))
    result = bytearray(value)
    for run in _TEXT.finditer(value):
        for start, end in _strings(value, *run.span()):
            result[start:end] = _stretched(_bytes(mask(_text(value[start:end]))), end - start)
    for count in _MAP_START.finditer(value):
        for name, (start, end) in _map_at(value, count.end(), count[0][0] // 2):
            if MASK in mask_all({_text(value[slice(*name)]): _text(value[start:end])}).values():
                result[start:end] = b"*" * (end - start)
    return bytes(result)
