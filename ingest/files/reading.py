"""From a file's bytes to its events: decompress, tell the syntax, cut out the records, translate each."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import IO, Any

from ingest.files import archives, avdctl_text, avro_container, csv_text, json_text, yaml_text
from ingest.files.detection import Names, Wrapped, translate
from ingest.files.lines import Found, Lines, Source
from ingest.files.opening import EMPTY, opened
from ingest.files.wrappers import Lacking
from ingest.files.wrappers.audit import Step
from ingest.files.wrappers.audit_replay import Replay
from ingest.json_values import MAX_NESTING, Json, with_whole_numbers
from schemas.errors import BadRecord
from schemas.events import Event, from_json_object
from schemas.masking import mask
from schemas.times import SECOND

_Result = tuple[str, Event | BadRecord | Step | None]  # by its position

_PYTHON = "printed by Python, and not JSON; write it with `json.dumps(x.to_dict(), default=str)`"
_AUDIT_IN_TEXT = (
    "audit entries within other text; export the log as JSON, or if each line has words before its entry,"
    " cut them off with `sed 's/^[^{]*//'`"
)


def _refusal(cause: str) -> Callable[[Lines], Iterator[Found]]:
    return lambda lines: iter([("line 1", BadRecord(cause))])


# The first that matches the start of the text stands.
_SYNTAXES: list[tuple[Callable[[str], bool], Callable[[Lines], Iterator[Found]]]] = [
    (json_text.is_python, _refusal(_PYTHON)),
    (json_text.starts_as_json, json_text.read_json),
    (csv_text.is_csv, csv_text.read_csv),
    (yaml_text.is_yaml, yaml_text.read_yaml),
    (json_text.holds_json, json_text.read_json),
    (lambda head: '"auditID"' in head, _refusal(_AUDIT_IN_TEXT)),
]
_UNKNOWN = (
    "not JSON, YAML of Kubernetes objects, an Avro container, or CSV with the columns"
    " `timestamp`, `name` and `value` (or `timestamp`, `event` and `plugin_name`)"
)


@dataclass(frozen=True)
class Rejected:
    file: str
    position: str
    cause: str


class Pending:
    """Stands for a record whose result comes later, so that progress shows meanwhile."""


Read = tuple[str, Event | Rejected | Pending | None]  # a position, and its result: None if it is of no concern


def _of_text(lines: Lines, names: Names) -> Iterator[_Result]:
    head = lines.head()
    if avdctl_text.is_bare_listing(head, bool(names.emulator_host)):
        yield from _of_values(avdctl_text.read_bare_listing(lines), names)
    elif read := next((read for matches, read in _SYNTAXES if matches(head)), None):
        yield from _of_values(read(lines), names)
    elif head.strip():
        yield "line 1", BadRecord(_UNKNOWN)
    elif lines.has_logs:
        yield "the file", None
    elif not lines.fault:
        yield "the file", BadRecord(EMPTY)
    if lines.fault:
        yield f"line {lines.number + 1}", BadRecord(f"cannot read further: {lines.fault}")


def _admitted(fields: Json, topic: str, now: int) -> Event:
    try:
        return from_json_object(fields, topic, now)
    except BadRecord:  # Sound records skip this work.
        return from_json_object(with_whole_numbers(fields), topic, now)


def _results(position: str, value: Any, names: Names, now: int, levels: int = MAX_NESTING) -> Iterator[_Result]:
    if isinstance(value, Step):
        yield position, value
        return
    try:
        if not levels:
            raise BadRecord(f"wrapped deeper than the limit of {MAX_NESTING}")
        translated = translate(value, names)
    except BadRecord as bad:
        yield position, bad
        return
    if isinstance(translated, Wrapped):
        count = sum(not isinstance(each, Step) for each in translated.records)
        is_list = isinstance(value, list) or "items" in value or count > 1
        for number, record in enumerate(translated.records, start=1):
            yield from _results(f"{position}, item {number}" if is_list else position, record, names, now, levels - 1)
        if not translated.records and not is_list:
            yield position, None
        return
    if not translated:
        yield position, None
    for topic, fields in translated:
        try:
            yield position, _admitted(fields, topic, now)
        except BadRecord as bad:
            yield position, bad


def _of_values(values: Iterator[Found], names: Names) -> Iterator[_Result]:
    for position, value in values:
        # The clock is read each time, since standard input may be a stream that has run for hours.
        yield from _results(position, value, names, time.time_ns())


def _of_archive(source: Source, names: Names) -> Iterator[_Result]:
    try:
        for name, modified, file in archives.members(source):
            shown = archives.shown(name)
            if file is None:
                yield shown, None
                continue
            for position, result in _of_file(file, replace(names, saved=modified * SECOND), in_archive=True):
                yield f"{shown}: {position}", result
    except BadRecord as bad:
        yield "the archive", bad


def _of_bytes(file: IO[bytes], names: Names, in_archive: bool) -> Iterator[_Result]:
    try:
        source, start = opened(file, in_archive)
    except BadRecord as bad:
        yield "the file", bad
        return
    if start.startswith(avro_container.MAGIC):
        yield from _of_values(avro_container.read_avro(source), names)
    elif archives.is_tar(start):
        yield from _of_archive(source, names)
    else:
        yield from _of_text(Lines(source), names)


def _with_replay(results: Iterator[_Result], names: Names) -> Iterator[_Result]:
    with closing(Replay()) as replay:
        for position, result in results:
            if isinstance(result, Step):
                replay.add(position, result)
            else:
                yield position, result
        yield from _of_values(replay.pods(), names)


def _of_file(file: IO[bytes], names: Names, in_archive: bool = False) -> Iterator[_Result]:
    """Count what lacks Phaseline's part as ignored, and say what is lacking if the file then gives no event."""
    lack, has_events = "", False
    for position, result in _with_replay(_of_bytes(file, names, in_archive), names):
        has_events = has_events or isinstance(result, Event)
        if isinstance(result, Lacking):
            lack, result = result.cause, None
        yield position, result
    if lack and not has_events:
        yield "the file", BadRecord(lack)


def read_records(name: str, file: IO[bytes], names: Names) -> Iterator[tuple[str, Event | Rejected | None]]:
    """Yield each record's position with its event, its rejection, or None if it is of no concern."""
    for position, result in _of_file(file, names):
        if isinstance(result, BadRecord):
            yield position, Rejected(name, position, mask(result.cause[:1000]))  # It may quote a key.
        elif not isinstance(result, Step):
            yield position, result
