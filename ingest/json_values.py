"""Parse untrusted JSON, and look into it."""

from typing import Any

import msgspec

from schemas.errors import BadRecord

Json = dict[str, Any]

MAX_NESTING = 64
NOT_UTF8 = "not valid UTF-8; save it as UTF-8"
_TOO_DEEP = f"JSON nested deeper than the limit of {MAX_NESTING}"
_VALUE = msgspec.json.Decoder()


def _too_deep(value: Any, levels: int) -> bool:
    if isinstance(value, dict):
        value = value.values()
    elif not isinstance(value, list):
        return False
    return not levels or any(_too_deep(inner, levels - 1) for inner in value)


def decode_json(text: bytes | str | msgspec.Raw, decoder: "msgspec.json.Decoder[Any]") -> Any:
    """Run a decoder, and raise its failure as a BadRecord that gives a position and never quotes the input."""
    try:
        return decoder.decode(text)
    except RecursionError:
        raise BadRecord(_TOO_DEEP) from None
    except UnicodeError:
        raise BadRecord(NOT_UTF8) from None
    except msgspec.DecodeError as error:
        raise BadRecord(f"not valid JSON: {error}") from None


def parse_json(text: bytes | str | msgspec.Raw) -> Any:
    """Parse one value within the limit on nesting. Raises BadRecord."""
    value = decode_json(text, _VALUE)
    if len(text) > 2 * MAX_NESTING and _too_deep(value, MAX_NESTING):
        raise BadRecord(_TOO_DEEP)
    return value


def with_whole_numbers(value: Any) -> Any:
    """Make 2 of 2.0, as tools with one type of number write it. A number too large to have stayed exact is left."""
    if isinstance(value, dict):
        return {name: with_whole_numbers(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [with_whole_numbers(inner) for inner in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def at(value: Any, *path: str) -> Any:
    """Follow keys into objects. Gives None where one is missing or a value is no object."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
