"""Lines for a terminal. Nothing here reads markup, and a producer's control characters are not passed on."""

import shutil
import textwrap
from collections.abc import Mapping

_MAX_TEXT = 400


def terminal_width() -> int:
    return max(40, shutil.get_terminal_size().columns)


def span(seconds: float) -> str:
    if 0 < seconds < 0.1:
        return f"{seconds * 1000:.2g}ms"
    if 0 < seconds < 10:
        return f"{seconds:.1f}s"
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    parts = [(hours // 24, "d"), (hours % 24, "h"), (minute, "m"), (second, "s")]
    first = next((place for place, (number, _) in enumerate(parts) if number), 3)
    return "".join(f"{number}{unit}" for number, unit in parts[first : first + 2])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def tally(by_kind: Mapping[str, int]) -> str:
    return " and ".join(counted(count, kind.replace("_", " ")) for kind, count in by_kind.items())


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text)


def wrapped(text: str, width: int, indent: int, lead: str = "") -> list[str]:
    """`lead` stands in the first line's indent."""
    plain = printable(" ".join(text.split()))
    plain = plain if len(plain) <= _MAX_TEXT else f"{plain[:_MAX_TEXT]}..."
    first, hanging = lead.ljust(indent), " " * (indent + 2 if indent < 4 else indent)
    return textwrap.wrap(plain, width, initial_indent=first, subsequent_indent=hanging, break_on_hyphens=False)
