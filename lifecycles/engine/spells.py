"""Spells: stretches of time in which something that follows from a stream's state stays the same.

They are no entities. The fold keeps the present ones beside the state, and history keeps those that have ended.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

FROM_THE_BEGINNING = 0  # for a time that an older event would move. Readers take the entity's `opened` instead


class Spell(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """History has the fields up to `due`. The rest let memory tell how long an answer has stood."""

    aspect: str  # what it is a spell of
    start: int
    state: str
    reason: str = ""
    flagged: bool = False
    detail: str = ""
    heard: int = 0
    due: int = 0
    since: int = 0
    earlier: tuple["Spell", ...] = ()


Spells = tuple[Spell, ...]  # one for each aspect, always in the same order
# From a stream's key, its spells so far, and its state at a time, the spells at that time. A new one starts then.
NextSpells = Callable[[str, Spells, Any, int], Spells]


def ended(before: Spells, after: Spells) -> Spells:
    """One that is replaced at the instant at which it began has never held."""
    return tuple([old for old, new in zip(before, after, strict=False) if old.start != new.start])
