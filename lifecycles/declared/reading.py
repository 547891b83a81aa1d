"""Make declarations from the config's plain data, and find all that is wrong with them."""

import json
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from lifecycles.declared import reserved
from lifecycles.declared.declaration import MAX_FIELDS, MAX_LIFECYCLES, MAX_NAMES, Declaration
from lifecycles.declared.faults import BadDeclaration, Place, quoted, way_out
from lifecycles.declared.reading_probes import read_probes
from lifecycles.declared.reading_states import read_states
from schemas.records.base import Record

READ_VALUES = (*Record.__struct_fields__, "reason")  # what `read` can map, beside the declaration's own fields
_KEYS = [each.name for each in fields(Declaration)]
_KIND = re.compile(r"[a-z][a-z0-9_]{0,47}")
_FIELD = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,47}")
_HEADING = re.compile(r"[\w :/#%-]+")  # of a column, such as `Case ID` or `time:timestamp`
_MAX_EXPRESSION = 2_000


def _tidied(word: str) -> str:
    return re.sub(r"^[^a-z]+|_+$", "", re.sub(r"[^a-z0-9]+", "_", word.lower()))[:48]


def _name(place: Place) -> str:
    name = place.text() if place.value is not None else None
    if place.value is None:
        place.fault("it is missing; say what one of these is called, such as `name: ci_job`")
    elif name and not _KIND.fullmatch(name):
        example = _tidied(name) or "ci_job"
        place.fault(f"write up to 48 small letters, digits and `_`, with a letter first, such as `{example}`")
    elif name and name.startswith("private_"):
        place.fault("Phaseline's own tables start with `private_`; choose another name")
    return name or ""


def _field(place: Place, uses: Mapping[str, str], lifecycle: str, taken: set[str]) -> str:
    name = place.text() or ""
    if name and not _FIELD.fullmatch(name):
        better = _tidied(name) or "job_id"
        rule = "write up to 48 letters, digits and `_`, with a letter first"
        place.fault(f"{rule}, such as `{better}`, and add `{better}: '{json.dumps(name[:80])}'` under `read`")
    elif use := uses.get(name.lower()):
        better = f"{name}_id" if name.lower() == lifecycle else f"{lifecycle or 'own'}_{name}"
        place.fault(f"`{name}` is {use}; call it `{better}`, and add `{better}: {name}` under `read`")
    elif name and name.lower() in taken:
        place.fault(f"`{name}` is among `names`, `member` and `fields` twice, in any letter case; keep one")
    taken.add(name.lower())
    return name


def _naming(place: Place, lifecycle: str) -> Declaration:
    names, member, others, taken = place.at("names"), place.at("member"), place.at("fields"), set[str]()
    if not names.items():
        names.fault("it is missing; list what tells one from another, such as `names: [repo, job_id]`")
    names.is_within(MAX_NAMES, len(names.items()), "names", "move those that identify nothing to `fields`")
    others.is_within(MAX_FIELDS, len(others.items()), "fields", "send the rest as `attributes`")
    return Declaration(
        name=lifecycle,
        names=tuple(_field(each, reserved.NAMES, lifecycle, taken) for each in names.items()[:MAX_NAMES]),
        member=None if member.value is None else _field(member, reserved.FIELDS, lifecycle, taken),
        fields=tuple(_field(each, reserved.FIELDS, lifecycle, taken) for each in others.items()[:MAX_FIELDS]),
    )


def _check_calls(node: Any) -> None:
    """JMESPath finds a wrong call only when it makes it."""
    if not isinstance(node, dict):
        return
    if node["type"] == "function_expression":
        name, table = node["value"], Functions.FUNCTION_TABLE
        if name not in table:
            raise JMESPathError(f"there is no function `{name}`")
        wanted, given = table[name]["signature"], len(node["children"])
        if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
            raise JMESPathError(f"`{name}` takes {len(wanted)} argument{'s' * (len(wanted) > 1)}")
    for child in node["children"]:
        _check_calls(child)


def _expression(place: Place) -> str:
    text = place.text() or "@"
    if place.is_within(_MAX_EXPRESSION, len(text), "characters", "shorten it"):
        try:
            _check_calls(jmespath.compile(text).parsed)
        except (JMESPathError, RecursionError) as error:
            if _HEADING.fullmatch(text):
                return json.dumps(text, ensure_ascii=False)
            position = getattr(error, "lex_position", getattr(error, "lexer_position", None))
            cause = str(error) if position is None else f"it goes wrong at character {position + 1}"
            advice = "write keys with dots between, and an unusual key in double quotes: '\"Time (UTC)\"'"
            place.fault(f"{quoted(text)} is not JMESPath: {cause}; {advice}")
    return text


def _read(place: Place, declaration: Declaration) -> dict[str, str] | None:
    known = [*declaration.naming_fields, *declaration.fields, *READ_VALUES]
    if place.value is None or not place.is_table("{time: created_at, type: status}", known):
        return None
    return {name: _expression(place.at(name)) for name in place.value if name in known}


def _time_zone(place: Place) -> str | None:
    if place.value is None or not (zone := place.text()):
        return None
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = way_out(zone, available_timezones(), "zones")
        advice = hint if hint.endswith("?") else "write one such as Europe/Rome or UTC"
        place.fault(f"{quoted(zone)} is not a time zone; {advice}")
    return zone


def _declaration(place: Place) -> Declaration | None:
    if not place.is_table("{name: ci_job, names: [job_id]}", _KEYS):
        return None
    named, faults = _naming(place, _name(place.at("name"))), len(place.faults)
    declaration = replace(named, states=read_states(place.at("states")))
    # Probes would only repeat that a table of states could not be read.
    has_probes = "probes" in place.value and (bool(declaration.states) or len(place.faults) == faults)
    return replace(
        declaration,
        read=_read(place.at("read"), declaration),
        time_zone=_time_zone(place.at("time_zone")),
        probes=read_probes(place.at("probes"), declaration) if has_probes else None,
    )


def _claim_kinds(place: Place, declaration: Declaration, in_use: dict[str, str]) -> None:
    for key, kind in zip(("name", "member"), declaration.kinds, strict=False):
        if use := in_use.get(kind.lower()):
            what = f"`{kind}`" if key == "name" else f"its members would have the kind `{kind}`, which"
            place.at(key).fault(f"{what} is already {use}; choose another, such as `my_{getattr(declaration, key)}`")
            return
        in_use[kind.lower()] = "declared above" if key == "name" else f"the kind of the members of {declaration.name}"


def read_declarations(plain: object, in_use: Mapping[str, str] | None = None) -> tuple[Declaration, ...]:
    """From the setting `lifecycles`. No kind may have a name of `in_use`. Raises BadDeclaration."""
    top, found, claimed = Place(plain, label="lifecycles"), [], dict(in_use or {})
    if plain is not None and not isinstance(plain, list):
        top.fault("write a list, in which each lifecycle starts with a line such as `- name: ci_job`")
    elif top.is_within(MAX_LIFECYCLES, len(top.items()), "lifecycles", "tell similar ones apart by a name instead"):
        for number, place in enumerate(top.items(), 1):
            name = place.value.get("name") if isinstance(place.value, Mapping) else None
            place = replace(place, label=name[:48] if isinstance(name, str) and name else f"lifecycle {number}")
            if (declaration := _declaration(place)) and declaration.name:
                _claim_kinds(place, declaration, claimed)
                found.append(declaration)
    if top.faults:
        raise BadDeclaration(top.faults)
    return tuple(found)


def read_declaration(plain: object) -> Declaration:
    """The reverse of `Declaration.to_plain`. Raises BadDeclaration."""
    return read_declarations([plain])[0]
