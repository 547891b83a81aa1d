"""Say what is at fault in a dead letter, and what to do about it.

Nothing of this is stored. The record is checked against today's schema and declarations, so the advice follows them.
"""

import json
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypedDict

import msgspec
from msgspec import Meta

from lifecycles.catalog import Catalog
from schemas.dead_letters import DeadLetter
from schemas.field_examples import describe_field
from schemas.records.base import SILENCE_SET
from schemas.times import HOUR, SECOND, YEAR_2000
from schemas.topics import DECLARED

Action = Literal["redrive", "correct", "replace", "drop"]


class Advice(TypedDict):
    action: Annotated[Action, Meta(description="Redrive it as it is, with `field` set or with a new body, or drop it")]
    text: str
    field: Annotated[str | None, Meta(description="The one at fault, with dots between the steps to it")]
    found: Annotated[str | None, Meta(description="Its value as JSON text. Null if it has none")]
    example: Annotated[str | None, Meta(description="A right value as JSON text, which is `null` if it must go")]


_BY_START: dict[str, tuple[Action, str]] = {
    "expired": ("drop", "It is older than the history that is kept, so it can never be taken in. Drop it."),
    "lost": ("drop", "There is no record to send again. Have the producer send those events anew, and drop this."),
    "refused": ("redrive", "Remove the constraint, view or size limit in ClickHouse that refuses it, and redrive it."),
    "damaged": ("redrive", "Restore a backup that has this stream, and then redrive it."),
    "unknown schema id": (
        "redrive",
        "If the id is right, give Phaseline the registry that has it, and redrive it. If not, mend the producer.",
    ),
}
_UNREAD = (
    "It could not be decoded, so no field can be named. Mend the producer as the cause says. "
    "Then write this event as JSON into a file and redrive it with that, or drop it."
)
_PLACE = re.compile(r"(.*) - at (`key` in )?`\$(.*)`", re.DOTALL)
_NAMED = re.compile(r"[^`]*?`(\w+)`")
_UNKNOWN = re.compile(r"Object contains unknown field `(.*?)`(?: - at `\$([\w.\[\]]*)`)?", re.DOTALL)
_LONGEST_VALUE = 200


def _without_field(action: Action, text: str) -> Advice:
    return Advice(action=action, text=text, field=None, found=None, example=None)


def _value_at(content: Any, path: Sequence[str]) -> Any:
    for step in path:
        content = content[int(step)] if isinstance(content, list) else (content or {}).get(step)
    return content


def _correction(content: Any, path: Sequence[str], example: Any, text: str, action: Action = "correct") -> Advice:
    found = _value_at(content, path)
    shown = None if found is None else json.dumps(found, ensure_ascii=False)
    if shown and len(shown) > _LONGEST_VALUE:
        shown = f"{shown[:_LONGEST_VALUE]}…"
    return Advice(action=action, text=text, field=".".join(path), found=shown, example=json.dumps(example))


def _of_declaration(catalog: Catalog, content: Mapping[str, Any], fault: str) -> Advice | None:
    name, given = content.get("lifecycle"), content.get("names", {})
    if fault.startswith("the lifecycle `") and isinstance(name, str):
        text = "Declare it under `lifecycles` in the config file, restart the server, and redrive it."
        if nearest := get_close_matches(name, catalog.declarations, 1):
            return _correction(content, ["lifecycle"], nearest[0], f"The name may be misspelt. If it is right: {text}")
        advice = _correction(content, ["lifecycle"], next(iter(catalog.declarations), None), text, "redrive")
        return advice if catalog.declarations else {**advice, "example": None}
    if not (fault.startswith("`") and (declaration := catalog.declarations.get(str(name)))):
        return None
    wanted = [*declaration.names, *filter(None, [declaration.member])]
    # Where one name is missing and one is left over, the value is most likely only under the wrong name.
    spare = (value for key, value in given.items() if key not in wanted and value)
    example = {key: given.get(key) or next(spare, f"{key}-1") for key in wanted}
    return _correction(content, ["names"], example, f"Each {name} is named by exactly these: {', '.join(wanted)}.")


def _of_silence(content: Mapping[str, Any]) -> Advice:
    """What it should match is not guessed, since a redrive would then silence something else."""
    if content["type"] == SILENCE_SET and content.get("attributes") and not content.get("ttl"):
        return _correction(content, ["ttl"], HOUR // SECOND, "A silence must say for how many seconds it lasts.")
    text = "Its `attributes` must say what it matches. Drop it, and set or lift the silence with `phaseline silence`."
    return {**_correction(content, ["attributes"], None, text, "drop"), "example": None}


def _path_of(fault: str) -> list[str]:
    """From msgspec's words, or those of a record's own check. A fault within a map is the whole map's."""
    if unknown := _UNKNOWN.fullmatch(fault):  # Its name may be any text.
        return [*re.findall(r"\w+", unknown[2] or ""), unknown[1]]
    said, _, place = found.groups() if (found := _PLACE.fullmatch(fault)) else (fault, None, "")
    path = re.findall(r"\w+", place.partition("[...]")[0])
    if said.startswith(("Expected ", "Invalid ")) or not (named := _NAMED.match(said)):
        return path
    return [*path, named[1]]


def _of_schema(letter: DeadLetter, content: Any, fault: str) -> Advice:
    if fault.startswith("a silence needs"):
        return _of_silence(content)
    if not (path := _path_of(fault)):
        return _without_field("replace", "Write the event as a JSON object into a file, and redrive it with that.")
    if not (described := describe_field(letter.topic, path)):
        text = f"The {letter.topic} schema has no such field. Leave it out, or send it under `attributes`."
        return _correction(content, path, None, text)
    meaning, example = described
    found = _value_at(content, path)
    if path == ["time"]:
        example = letter.time
    elif isinstance(found, dict) and ("[...]" in fault or "`key` in" in fault):
        example = {key[:256]: str(value)[:256] for key, value in found.items()}
    elif example == "" and "is missing or empty" in fault:
        example = f"{path[-1]}-1"
    return _correction(content, path, example, f"What the schema says of it: {meaning}" if meaning else fault)


def _of_time(letter: DeadLetter, content: Any) -> Advice:
    for unit, scale in (("seconds", 10**9), ("milliseconds", 10**6), ("microseconds", 10**3)):
        if YEAR_2000 <= (time := content["time"] * scale) <= letter.time + HOUR:
            text = f"It must be in nanoseconds since the Unix epoch, and looks like {unit}. The example is that time."
            return _correction(content, ["time"], time, text)
    text = "Set the producer's clock right. The example is when the record arrived, in nanoseconds since the epoch."
    return _correction(content, ["time"], letter.time, text)


def advise(catalog: Catalog, letter: DeadLetter, now: int) -> Advice:
    """It names the first fault. A redrive names the next, if there is one."""
    if known := next((each for start, each in _BY_START.items() if letter.cause.startswith(start)), None):
        return _without_field(*known)
    if letter.topic not in catalog.schemas:
        return _without_field("drop", "This server has no such topic, so it cannot take the record. Drop it.")
    if not letter.content:
        return _without_field("replace", _UNREAD)
    content = json.loads(letter.content)
    try:
        record = msgspec.convert(content, catalog.schemas[letter.topic].record_type)
    except msgspec.ValidationError as error:
        is_declared = letter.topic == DECLARED and isinstance(content, dict)
        own = _of_declaration(catalog, content, str(error)) if is_declared else None
        return own or _of_schema(letter, content, str(error))
    if not YEAR_2000 <= record.time <= now + HOUR:
        return _of_time(letter, content)
    if letter.cause.startswith("conflict"):
        text = "If this is an event of its own, give it an id that no other has. If it is a faulty repeat, drop it."
        return _correction(content, ["event_id"], f"{record.event_id[:240]}-{letter.id[:6]}", text)
    if "once its secrets are masked" in letter.cause:
        return _without_field("replace", "Masking makes a name too long. Redrive it with a body that has no secret.")
    return _without_field("redrive", "The record is valid as things stand now, so redrive it as it is.")
