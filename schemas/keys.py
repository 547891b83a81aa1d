"""Stream keys and entity ids: names joined by dots, safe in a URL as they stand."""

import re
from functools import lru_cache
from urllib.parse import unquote

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def _escaped(char: re.Match[str]) -> str:
    return "".join(f"~{byte:02X}" for byte in char[0].encode())


def escape(name: str) -> str:
    """Write each byte outside letters, digits, `_` and `-` as `~XX`."""
    return _UNSAFE.sub(_escaped, name)


@lru_cache(maxsize=1 << 17)
def stream_key(lifecycle: str, *names: str) -> str:
    return ".".join([lifecycle, *map(escape, names)])


def lifecycle_name(stream: str) -> str:
    return stream.partition(".")[0]


def stream_names(stream: str) -> list[str]:
    parts = stream.split(".")[1:]
    return [unquote(part.replace("~", "%")) for part in parts] if "~" in stream else parts


def entity_id(stream: str, kind: str, local_name: str) -> str:
    """The id of an entity within a stream. The entity that a stream is named for uses the stream's key."""
    return f"{stream}.{kind}.{escape(local_name)}"


def owner_of(stream: str) -> str:
    """The start of a key, which the streams of one owner share."""
    return ".".join(stream.split(".", 2)[:2])
