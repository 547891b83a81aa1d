"""Cut a JSON or YAML document into records, from its parser's tokens, holding one record at a time."""

import json
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from ingest.files import frames
from ingest.files.lines import BAD_BYTE, MAX_RECORD, TOO_LARGE, Found, Lines
from ingest.files.wrappers import audit, otlp
from ingest.files.wrappers.lists import lacks_kind, of_list
from ingest.json_values import MAX_NESTING, NOT_UTF8, Json
from schemas.errors import BadRecord

Token = tuple[str, Any]  # as ijson names them
OPENS = ("start_map", "start_array")
CLOSES = ("end_map", "end_array")
MERGE = "merge"  # YAML's `<<` key
_MAX_HISTORY = 256 << 20  # Temporal allows 50 MB, which grows when it is printed
TOO_DEEP = f"nested deeper than the limit of {MAX_NESTING}"


class Broken(Exception):
    """The parser cannot go on from here. The text never quotes the input."""


def _with_kind(found: Iterator[Found], members: Json) -> Iterator[Found]:
    """Give a list's items its kind. With sorted keys, as in YAML, that comes after them, so they wait on disk."""
    with tempfile.SpooledTemporaryFile(1 << 20, "w+") as waiting:
        fault = None
        try:
            for position, item in found:
                if "kind" not in members and lacks_kind(item):
                    waiting.write(json.dumps([position, item]) + "\n")
                else:
                    yield position, of_list(item, members.get("kind"))
        except Broken as broken:
            fault = broken
        waiting.seek(0)
        for position, item in map(json.loads, waiting):
            yield position, of_list(item, members.get("kind"))
    if fault:
        raise fault


class Documents:
    """Builds records from the tokens of a parser that reads `lines`.

    If the parser reads ahead, set `line` to give the line of its latest token.
    """

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._tokens: Iterator[Token] = iter(())
        self._fault = ""
        self._began = lines.taken
        self.line: Callable[[], int] = lambda: lines.number
        self.record_line = 0
        self.record_text = ""  # of that line
        self.list_opening = ""  # while in a list of records: JSON that opens such a list
        self.item = 0

    def check_size(self) -> None:
        if self._lines.taken - self._began > MAX_RECORD:
            raise Broken(TOO_LARGE)

    def _begin(self) -> None:
        self._fault, self._began = "", self._lines.taken
        self.record_line, self.record_text = self.line(), self._lines.last

    def _skip(self) -> None:
        depth = 1
        while depth:
            kind = next(self._tokens)[0]
            depth += (kind in OPENS) - (kind in CLOSES)

    def _until_closed(self) -> Iterator[Token]:
        while (token := next(self._tokens))[0] not in CLOSES:
            yield token

    def _keys(self) -> Iterator[Token]:
        for key in self._until_closed():
            if key[0] in OPENS:  # which only YAML allows
                raise Broken("a key is a list or an object, and must be text")
            yield key

    def _value(self, token: Token, levels: int = MAX_NESTING) -> Any:
        kind, value = token
        if kind not in OPENS:
            if isinstance(value, str) and BAD_BYTE in value:
                self._fault = NOT_UTF8
            return value
        if not levels:
            self._fault = TOO_DEEP
            self._skip()
            return None
        if kind == "start_array":
            return [self._value(each, levels - 1) for each in self._until_closed()]
        members: dict[str, Any] = {}
        for key in self._keys():
            self._member(members, key, next(self._tokens), levels - 1)
        return members

    def _member(self, members: dict[str, Any], key: Token, token: Token, levels: int) -> None:
        name, value = str(self._value(key, levels)), self._value(token, levels)
        if key[0] != MERGE:
            members[name] = value
            return
        for merged in value if isinstance(value, list) else [value]:
            if isinstance(merged, dict):
                members.update({name: inner for name, inner in merged.items() if name not in members})

    def _checked(self, value: Any) -> Any:
        return BadRecord(self._fault) if self._fault else value

    def _items(self, opening: str) -> Iterator[Found]:
        self.list_opening = opening
        for token in self._until_closed():
            self._begin()
            self.item += 1
            value = self._value(token)
            yield f"line {self.record_line}, item {self.item}", self._checked(value)
        self.list_opening, self.item = "", 0
        self._begin()

    def _log_records(self, name: str, *deeper: str) -> Iterator[Json | BadRecord]:
        """Cut one of OTLP's arrays into many of one log record each. A single batch may hold a whole cluster."""
        for token in self._until_closed():
            if not deeper:
                self._begin()
                yield self._checked({name: [self._value(token, otlp.RECORD_NESTING)]})
                continue
            if token[0] != "start_map":
                raise Broken(f"an item of OTLP's `{name}` is not an object")
            members: Json = {}
            for key in self._keys():
                token = next(self._tokens)
                if key[1] != deeper[0] or token[0] != "start_array":
                    self._member(members, key, token, MAX_NESTING)
                    continue
                for part in self._log_records(*deeper):
                    yield part if isinstance(part, BadRecord) else {name: [members | part]}

    def _history(self) -> list[Any]:
        """Read a workflow's history. It may be far larger than other records, so their limit is on each event."""
        began, events = self._began, []
        for token in self._until_closed():
            self._began = self._lines.taken
            if self._began - began > _MAX_HISTORY:
                raise Broken("`events` is over the limit of 256 MiB")
            events.append(self._value(token, MAX_NESTING - 2))
        return events

    def _array(self) -> Iterator[Found]:
        """An array holds a record for each item, unless it is a history as Temporal's web UI shows it."""
        for position, item in self._items("["):
            if self.item == 1 and isinstance(item, dict) and item.keys() >= {"eventId", "eventTime"}:
                self.list_opening, self.item = "", 0
                yield f"line {self.record_line}", self._checked({"events": [item, *self._history()]})
                return
            yield position, item

    def _cells(self) -> Iterator[tuple[str, str, Any]]:
        for _, column in self._keys():
            if next(self._tokens)[0] != "start_map":
                raise Broken("a column of the data frame is not an object")
            for _, row in self._keys():
                self._begin()
                yield str(column), str(row), self._checked(self._value(next(self._tokens)))

    def _records_within(self, members: Json, name: Any, token: Token) -> Iterator[Found] | None:
        """The records of this member, if it is one that may hold any number of them."""
        if (name, token[0]) == ("items", "start_array"):
            kind = f'"kind":{json.dumps(members["kind"])},' if "kind" in members else ""
            return self._items(f'{{{kind}"items":[')
        if (name, token[0]) == (otlp.TO_RECORDS[0], "start_array"):
            parts = enumerate(self._log_records(*otlp.TO_RECORDS), start=1)
            return ((f"line {self.record_line}, item {number}", part) for number, part in parts)
        if (name, token[0]) == ("responseObject", "start_map") and audit.lists_objects(members):
            return self._object()
        return None

    def _object(self) -> Iterator[Found]:
        """Lists that were joined in YAML with no `---` parse as one object. Each begins with a key that comes again."""
        again: list[Token] = []
        while True:
            members: Json = {}
            yield from _with_kind(self._read_object(members, again), members)
            if not again:
                return

    def _read_object(self, members: Json, again: list[Token]) -> Iterator[Found]:
        position, listed = f"line {self.record_line}", None
        is_first = True
        for key in chain([again.pop()] if again else [], self._keys()):
            if listed and (key[1] in members or key[1] == listed):
                again.append(key)
                return
            token = next(self._tokens)
            if token[0] == "start_map" and is_first:
                ahead = list(islice(self._tokens, 1))
                if frames.is_column(key[1], ahead[0][1]):
                    self._tokens = chain([key, token], ahead, self._tokens)
                    try:
                        yield from frames.rows(self._cells())
                    except Broken as broken:
                        raise Broken(f"{broken}; no row of this data frame was read") from None
                    return
                self._tokens = chain(ahead, self._tokens)
            is_first = False
            if within := self._records_within(members, key[1], token):
                if self._fault:
                    yield position, self._checked(members)
                listed = key[1]
                yield from within
                continue
            if key[1] in members:
                self._fault = "a key comes twice; if files were joined, put a line of --- between them"
            if key[1] == "events" and token[0] == "start_array":
                members["events"] = self._history()
            else:
                self._member(members, key, token, MAX_NESTING - 1)
        if not listed:
            yield position, self._checked(members)

    def records(self, tokens: Iterator[Token]) -> Iterator[Found]:
        """Yield each record with its position. The tokens must end between two documents, or raise Broken."""
        self._began = self._lines.taken
        for token in tokens:
            self._tokens = tokens
            self._begin()
            if token[0] == "start_array":
                yield from self._array()
            elif token[0] == "start_map":
                yield from self._object()
            elif token[1] is not None:
                yield f"line {self.record_line}", token[1]


class WholeDocuments(Documents):
    """For records of any shape: an object is one record, whatever its keys, and so is each item of an array."""

    def _array(self) -> Iterator[Found]:
        return self._items("[")

    def _object(self) -> Iterator[Found]:
        yield f"line {self.record_line}", self._checked(self._value(("start_map", None)))
