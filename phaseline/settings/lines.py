"""Find the line of a config file on which a value stands."""

import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml

Keys = Sequence[str | int]  # keys and list indexes, from the top down


def _in_yaml(node: Any, keys: Keys) -> int:
    line: int = node.start_mark.line
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            found = [(name, value) for name, value in node.value if name.value == key]
        else:
            items = node.value if isinstance(node, yaml.SequenceNode) else []
            found = [(each, each) for index, each in enumerate(items) if key in (index, each.value)]
        if not found:
            break
        line, node = found[0][0].start_mark.line, found[0][1]
    return line + 1


def _depth(value: Any, keys: Keys) -> int:
    """How many of the keys lead somewhere."""
    for depth, key in enumerate(keys):
        try:
            value = value[key]
        except (LookupError, TypeError):
            return depth
    return len(keys)


def _in_toml(lines: Sequence[str], keys: Keys) -> int:
    """`tomllib` keeps no places, so this looks for the shortest start of the file that has the value."""

    @cache
    def depth_through(last: int) -> int:
        for end in range(last + 1, len(lines) + 1):  # A value may go on for several lines.
            with suppress(tomllib.TOMLDecodeError):
                return _depth(tomllib.loads("\n".join(lines[:end]) + "\n"), keys)
        return 0

    return bisect_left(range(len(lines)), depth_through(len(lines) - 1), key=depth_through) + 1


def lines_of(path: Path, places: Sequence[Keys]) -> list[int]:
    """For a value that is missing, the line of the nearest one above it."""
    content = path.read_bytes()
    if path.suffix == ".toml":
        return [_in_toml(content.decode("utf-8-sig").split("\n"), keys) for keys in places]
    root = yaml.compose(content, yaml.SafeLoader)
    return [_in_yaml(root, keys) for keys in places]
