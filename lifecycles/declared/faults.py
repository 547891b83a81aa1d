"""A fault in a declaration, with the place that it is at."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple

Path = tuple[str | int, ...]  # keys and list indexes, from the setting `lifecycles` down
_MOST_LISTED = 12


class Fault(NamedTuple):
    path: Path
    text: str  # what is wrong, and the way out


class BadDeclaration(ValueError):
    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__("\n".join(fault.text for fault in faults))
        self.faults = faults


def quoted(value: object) -> str:
    text = "a list" if isinstance(value, list) else "a table" if isinstance(value, Mapping) else None
    return text or ("nothing" if value is None else f"`{repr(str(value)[:80])[1:-1]}`")


def way_out(word: str, known: Collection[str], plural: str) -> str:
    """For a word that is not among the known ones."""
    by_lower_case = {each.lower(): each for each in known}
    if nearest := get_close_matches(word.lower()[:256], by_lower_case, 1):
        return f"did you mean `{by_lower_case[nearest[0]]}`?"
    return f"the {plural} are {', '.join([*known][:_MOST_LISTED])}{' and more' * (len(known) > _MOST_LISTED)}"


@dataclass(frozen=True)
class Place:
    """A value in the config. Reading goes on after a fault, so that one run finds them all."""

    value: Any
    path: Path = ()
    label: str = ""  # how a message names it
    faults: list[Fault] = field(default_factory=list)

    def fault(self, text: str) -> None:
        self.faults.append(Fault(self.path, f"{self.label}: {text}" if self.label else text))

    def at(self, key: str) -> "Place":
        return Place(self.value.get(key), (*self.path, key), f"{self.label}.{key[:80]}", self.faults)

    def items(self) -> list["Place"]:
        """One value counts as a list of one."""
        if not isinstance(self.value, list):
            return [] if self.value is None else [self]
        return [Place(each, (*self.path, index), self.label, self.faults) for index, each in enumerate(self.value)]

    def is_table(self, example: str, keys: Collection[str] | None = None) -> bool:
        """Any of its keys that is not among `keys` is a fault."""
        if not isinstance(self.value, Mapping):
            self.fault(f"write a table such as {example}, not {quoted(self.value)}")
            return False
        for key in self.value:
            if keys is not None and key not in keys:
                text = f"{self.label}: there is no key {quoted(key)}; {way_out(str(key), keys, 'keys')}"
                self.faults.append(Fault((*self.path, str(key)), text))
        return True

    def text(self) -> str | None:
        if type(self.value) in (str, int) and self.value != "":
            return str(self.value)
        self.fault(f"write a word or a text in quotes, not {quoted(self.value if self.value != '' else None)}")
        return None

    def is_within(self, most: int, count: int, plural: str, advice: str) -> bool:
        if count > most:
            self.fault(f"it has {count:,} {plural}, and the most is {most:,}; {advice}")
        return count <= most

    @contextmanager
    def catching(self) -> Iterator[None]:
        """A ValueError becomes a fault here."""
        try:
            yield
        except ValueError as error:
            self.fault(str(error))
