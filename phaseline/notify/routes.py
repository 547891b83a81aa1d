"""The setting `notify`. No error here quotes a value, since an address may be in any place by mistake."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import SecretStr

from lifecycles.catalog import Catalog, Domain
from lifecycles.declared.domain import declared
from phaseline.notify.troubles import CANNOT_SEE, PROBES, Trouble
from phaseline.settings.sources import read_secret
from schemas.times import MINUTE, UNITS

_KEYS = ("to", "to_file", "match", "after")
_IF_DECLARED = "; to match a declared lifecycle, give this config its `lifecycles` too"
_PART = re.compile(r"(\d{1,5})([smhd])", re.ASCII)


@dataclass(frozen=True)
class Route:
    to: SecretStr
    match: Mapping[str, Sequence[str]] = field(default_factory=dict)
    after: int = MINUTE
    reach: Sequence[str] = ()  # the topics and declared lifecycles in which `match` could fit something

    def under(self, catalog: Catalog) -> "Route":
        """With the reach that it has among these lifecycles."""
        parts = {domain.schema.topic: domain for domain in catalog.domains if not domain.declarations}
        parts |= {name: declared([each]) for name, each in catalog.declarations.items()}
        return replace(self, reach=[name for name, domain in parts.items() if _could_fit(domain, self.match)])

    def takes(self, trouble: Trouble) -> bool:
        """It hears of any blindness that could hide what it matches, or it would take the quiet for good news."""
        if trouble.via and self.takes(trouble.via):
            return True
        shared = self.match.keys() & trouble.names.keys()
        if trouble.hides in self.reach and all(trouble.names[name] in self.match[name] for name in shared):
            return True
        facts = {**trouble.names, "rule": trouble.rule, "kind": trouble.kind}
        return not trouble.id or all(facts.get(name) in values for name, values in self.match.items())


def patience(routes: Sequence[Route], trouble: Trouble) -> int | None:
    """The shortest `after` of the routes that take it, or None if none does."""
    return min((route.after for route in routes if route.takes(trouble)), default=None)


def _after(value: object) -> int:
    text = str(value)
    if text != "0" and (not text or _PART.sub("", text)):
        raise ValueError("`after`: write a duration such as 30s, 5m or 1h30m")
    return sum(int(number) * UNITS[unit] for number, unit in _PART.findall(text))


def _match(catalog: Catalog, value: object) -> dict[str, list[str]]:
    table = {"rule": value} if isinstance(value, str | list) else value
    if not isinstance(table, Mapping):
        raise ValueError("`match`: write a rule, or a table such as {rule: stuck, NAME: VALUE}")
    choices = {"rule": [*PROBES, *catalog.rules, CANNOT_SEE], "kind": catalog.finding_kinds}
    known, match = [*choices, *sorted(catalog.naming.every_name)], {}
    for name, given in table.items():
        if name not in known:
            raise ValueError(f"`match` takes only {', '.join(known)}{_IF_DECLARED}")
        values = given if isinstance(given, list) else [given]
        if not values or not all(type(each) in (str, int) for each in values):
            raise ValueError(f"`match.{name}`: write a name in quotes, or a list of names")
        if name in choices and not set(values) <= set(choices[name]):
            advice = _IF_DECLARED * (name == "kind")
            raise ValueError(f"`match.{name}` takes only {', '.join(choices[name])}{advice}")
        match[name] = list(map(str, values))
    return match


def _could_fit(domain: Domain, match: Mapping[str, Sequence[str]]) -> bool:
    alone = Catalog([domain])
    choices = {"rule": {*alone.rules, *(PROBES if alone.judges else ()), CANNOT_SEE}, "kind": {*alone.finding_kinds}}
    return all(
        choices[name] & set(values) if name in choices else name in alone.naming.every_name
        for name, values in match.items()
    )


def read_route(catalog: Catalog, value: Any) -> Route:
    """Raises ValueError."""
    if not isinstance(value, Mapping) or not set(value) <= set(_KEYS):
        raise ValueError("a route is a table with `to` or `to_file`, and perhaps `match` and `after`")
    if ("to" in value) == ("to_file" in value):
        raise ValueError("give one of `to` and `to_file`")
    address = value["to"] if "to" in value else read_secret(value["to_file"], "`to_file`")
    if not isinstance(address, str) or not re.fullmatch(r"[A-Za-z0-9]+://.*", address.strip()):
        raise ValueError("`to`: write one Apprise address, such as json://HOST/PATH")
    match = {} if value.get("match") is None else _match(catalog, value["match"])
    return Route(SecretStr(address.strip()), match, _after(value["after"]) if "after" in value else MINUTE).under(
        catalog
    )
