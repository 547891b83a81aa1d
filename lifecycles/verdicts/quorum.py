"""Quorums: how many members of a group must be in a good state."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

_QUORUM = re.compile(r"(atleast|percent)\s*\(\s*(\d{1,9})\s*\)", re.ASCII)


@dataclass(frozen=True)
class Quorum:
    kind: Literal["All", "AtLeast", "Percent"]
    amount: int = 0

    def __str__(self) -> str:
        return "All" if self.kind == "All" else f"{self.kind}({self.amount})"

    def required(self, active: int) -> int:
        """With no active member, only AtLeast(0) can be met."""
        if self.kind == "AtLeast":
            return self.amount
        if not active:
            return 1
        return active if self.kind == "All" else (active * self.amount + 99) // 100


def parse_quorum(value: object) -> Quorum:
    """Read `All`, `AtLeast(2)`, `Percent(80)`, or the engine's `{"Percent": 80}`."""
    if isinstance(value, Mapping) and len(value) == 1:
        value = "{}({})".format(*next(iter(value.items())))
    text = str(value).strip().lower()
    if text == "all":
        return Quorum("All")
    match = _QUORUM.fullmatch(text)
    if not match:
        raise ValueError(f"{value!r} is not a quorum; write All, AtLeast(2) or Percent(80)")
    amount = int(match[2])
    if match[1] == "atleast":
        return Quorum("AtLeast", amount)
    if amount > 100:
        raise ValueError(f"Percent({amount}) can never be met; the most is 100")
    return Quorum("Percent", amount)
