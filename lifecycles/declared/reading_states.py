"""Read a declaration's `states`."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from lifecycles.declared import reserved
from lifecycles.declared.declaration import MAX_STATES, MAX_TYPES, State
from lifecycles.declared.faults import Place, quoted, way_out
from lifecycles.engine.tones import TONES, Tone
from schemas.times import parse_duration

_KEYS = ("next", "on", "end", "tone", "stuck")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MAX_LENGTH = 256  # of an event's type


def state_in(place: Place, states: Collection[str]) -> str | None:
    if (name := place.text()) and name not in states:
        place.fault(f"{quoted(name)} is not a state; {way_out(name, states, 'states')}")
        return None
    return name


def _claim(place: Place, event_type: str, state: str, leads_to: dict[str, str]) -> None:
    """Types are matched in any letter case, as the API's filters are."""
    folded = event_type.lower()
    if len(event_type) > _MAX_LENGTH or not event_type.isprintable() or event_type != event_type.strip() or not folded:
        place.fault(f"write 1 to {_MAX_LENGTH} printable characters, with no space at either end")
    elif folded in reserved.TYPES:
        place.fault(f"Phaseline has its own use for the type {quoted(event_type)}; choose another word")
    elif leads_to.setdefault(folded, state) != state:
        other = quoted(leads_to[folded])
        place.fault(f"{quoted(event_type)} already leads to {other}, in any letter case; keep one of the two")


def _end(place: Place) -> bool:
    end = _TRUTHS.get(str(place.value).lower())
    if end is None and place.value is not None:
        place.fault(f"write true or false, not {quoted(place.value)}")
    return bool(end)


def _tone(place: Place) -> Tone:
    if place.value is not None and (tone := place.text()):
        if tone in TONES:
            return tone
        place.fault(f"{quoted(tone)} is not a tone; {way_out(tone, TONES, 'tones')}")
    return "none"


def _stuck(place: Place, end: bool) -> int | None:
    if place.value is not None and (text := place.text()):
        if end:
            place.fault("what has ended cannot be stuck; remove `stuck` or `end`")
        with place.catching():
            if limit := parse_duration(text):
                return limit
            place.fault("everything in this state would be stuck at once; write 1s or more")
    return None


def _state(place: Place, name: str, states: Collection[str], leads_to: dict[str, str]) -> State:
    if place.value is None or not place.is_table("{next: [done], stuck: 15m}", _KEYS):
        return State(name)
    following, on = place.at("next"), dict[str, None]()
    for each in place.at("on").items():
        if event_type := each.text():
            _claim(each, event_type, name, leads_to)
            on[event_type] = None
    allowed = tuple(dict.fromkeys(filter(None, (state_in(each, states) for each in following.items()))))
    end = _end(place.at("end"))
    tone, stuck = _tone(place.at("tone")), _stuck(place.at("stuck"), end)
    return State(name, None if following.value is None else allowed, tuple(on), end, tone, stuck)


def _size(value: object) -> int:
    return len(on) if isinstance(value, Mapping) and isinstance(on := value.get("on"), list) else 0


def read_states(place: Place) -> dict[str, State]:
    """A list of names stands for states that have no rules."""
    if isinstance(place.value, list):
        place = replace(place, value=dict.fromkeys(filter(None, (each.text() for each in place.items()))))
    if place.value is None or not place.is_table("{queued: {next: [done]}, done: {end: true}}"):
        return {}
    place = replace(place, value={str(name): value for name, value in place.value.items()})
    types = len(place.value) + sum(map(_size, place.value.values()))
    advice = "leave `states` out to take any type as a state"
    if not (
        place.is_within(MAX_STATES, len(place.value), "states", f"join some with `on`, or {advice}")
        and place.is_within(MAX_TYPES, types, "types", f"map them to fewer with `read`, or {advice}")
    ):
        return {}
    leads_to = dict[str, str]()
    for name in place.value:
        _claim(place.at(name), name, name, leads_to)
    return {name: _state(place.at(name), name, place.value, leads_to) for name in place.value}
