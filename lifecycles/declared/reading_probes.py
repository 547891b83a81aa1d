"""Read a declaration's `probes`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lifecycles.declared.declaration import Declaration
from lifecycles.declared.faults import Place, quoted
from lifecycles.declared.judge import default_policy
from lifecycles.declared.reading_states import state_in


def _counted(place: Place, declaration: Declaration) -> list[str]:
    states = declaration.states
    if isinstance(place.value, str) and place.value not in states:
        place = replace(place, value=[name.strip() for name in place.value.split(",")])
    counted = []
    for each in place.items():
        if name := state_in(each, states):
            counted.append(name)
            if states[name].end:
                each.fault(f"{quoted(name)} is an end, and what has ended is not counted; remove it here, or its `end`")
    return counted


def _number(value: Any) -> Any:
    """A declaration's YAML is read as text throughout."""
    for convert in (int, float) if isinstance(value, str) else ():
        with suppress(ValueError):
            return convert(value)
    return value


def _policy(place: Place, declaration: Declaration) -> dict[str, Any]:
    terms = default_policy(declaration).terms
    parsers = {
        name: parse for name, parse in terms.settings.items() if declaration.member or name != terms.expected_setting
    }
    if isinstance(place.value, Mapping) and isinstance(nested := place.value.get(f"{terms.member}_probe"), Mapping):
        beside = {name: value for name, value in place.value.items() if value is not nested}
        place = replace(place, value={**beside, **nested})
    if not place.is_table("{ready_if: [online], ready_quorum: Percent(50)}", parsers):
        return {}
    settings: dict[str, Any] = {}
    for name in filter(place.value.__contains__, parsers):
        given = place.at(name)
        with given.catching():
            if name.endswith("_if") and name not in terms.names:
                settings[name] = _counted(given, declaration)
            elif name in terms.names:
                settings[name] = given.text()
            else:
                value = parsers[name](_number(given.value))
                settings[name] = value if isinstance(value, int | float) else str(value)
    return settings


def read_probes(place: Place, declaration: Declaration) -> tuple[dict[str, Any], ...]:
    """One policy, or a list of them, of which the first that covers an entity applies."""
    if not declaration.states:
        place.fault("probes count states, so list them under `states`")
        return ()
    return tuple(_policy(each, declaration) for each in place.items()) or ({},)
