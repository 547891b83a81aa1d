"""Read the `findings` setting."""

from collections.abc import Mapping
from typing import Any

from lifecycles.catalog import Catalog
from lifecycles.findings.generic import STUCK
from lifecycles.findings.model import Enabled, Limits, Rule
from schemas.times import parse_duration


def _is_off(value: object) -> bool:
    return value is False or value == "off"  # YAML reads a bare `off` as false


def read_duration(place: str, value: object) -> int:
    """In nanoseconds. Raises ValueError, which names the place."""
    try:
        return parse_duration(str(value))
    except ValueError as error:
        raise ValueError(f"`{place}`: {error}") from None


def _count(place: str, value: object) -> int:
    if type(value) is not int or not 1 <= value <= 100:
        raise ValueError(f"`{place}`: write a whole number from 1 to 100")
    return value


def _table(place: str, value: object, known: list[str], what: str) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{f'`{place}`' if place else 'it'} must be a table by {what}")
    for name in value:
        if name not in known:
            raise ValueError(f"`{f'{place}.{name}'.lstrip('.')}` is no {what}; there are {', '.join(known)}")
    return value


def _stuck_limits(catalog: Catalog, defaults: Limits, value: object) -> Limits:
    kinds = {name: kind for name, (_, kind) in catalog.kinds.items()}
    limits = dict(defaults)
    for kind, states in _table("stuck", value, list(kinds), "kind").items():
        known = list(dict.fromkeys([*kinds[kind].states, *kinds[kind].stuck_after]))
        if not known and isinstance(states, Mapping):  # The kind takes any state.
            known = list(states)
        given = dict.fromkeys(known, False) if _is_off(states) else _table(f"stuck.{kind}", states, known, "state")
        for state, limit in given.items():
            limits.pop(f"{kind}.{state}", None)
            if not _is_off(limit):
                limits[f"{kind}.{state}"] = read_duration(f"stuck.{kind}.{state}", limit)
    return limits


def _limits(catalog: Catalog, rule: Rule, value: object) -> Limits:
    if value is True or value == "on":
        return rule.defaults
    if rule.name == STUCK:
        return _stuck_limits(catalog, rule.defaults, value)
    if not isinstance(value, Mapping):
        return {**rule.defaults, "grace": read_duration(rule.name, value)}
    limits = dict(rule.defaults)
    for name, given in _table(rule.name, value, list(limits), "limit").items():
        limits[name] = (_count if name == "failures" else read_duration)(f"{rule.name}.{name}", given)
    return limits


def within(catalog: Catalog, setting: Mapping[str, Any]) -> dict[str, Any]:
    """A valid setting, less its limits for kinds and states whose declarations are not the ones in force."""
    if not isinstance(stuck := setting.get(STUCK), Mapping):
        return dict(setting)
    kept = {name: states for name, states in stuck.items() if name in catalog.kinds}
    for name, states in kept.items():
        kind = catalog.kinds[name][1]
        if isinstance(states, Mapping) and kind.states:
            kept[name] = {each: limit for each, limit in states.items() if each in (*kind.states, *kind.stuck_after)}
    return {**setting, STUCK: kept}


def read_findings(catalog: Catalog, setting: object) -> Enabled:
    """The rules that the setting leaves on, with their limits. Raises ValueError, which names the entry at fault."""
    given = _table("", {} if setting is None else setting, list(catalog.rules), "rule")
    return {
        name: _limits(catalog, parts[0], given.get(name, True))
        for name, parts in catalog.rules.items()
        if not _is_off(given.get(name))
    }
