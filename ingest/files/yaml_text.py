"""YAML of one or many documents, as the tokens that the same JSON would give."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import yaml

from ingest.files.documents import CLOSES, MERGE, OPENS, TOO_DEEP, Broken, Documents, Token
from ingest.files.lines import FENCE, Found, Lines
from ingest.json_values import MAX_NESTING
from schemas.errors import BadRecord
from schemas.events import MAX_EVENT_BYTES

_KNOWN_KEY = re.compile(
    r"""^(?:["']|[ -]*+)(apiVersion|kind|metadata|items|object|involvedObject|time|timestamp|pipelines)["']? *:\s""",
    re.MULTILINE,
)
_SEPARATOR = re.compile(r"---(\s|$)")
_BRACKETS: dict[type, Token] = {
    yaml.MappingStartEvent: ("start_map", None),
    yaml.MappingEndEvent: ("end_map", None),
    yaml.SequenceStartEvent: ("start_array", None),
    yaml.SequenceEndEvent: ("end_array", None),
}
_TAG = "tag:yaml.org,2002:"
_CONSTRUCTED = {_TAG + name for name in ("null", "bool", "int", "float", "timestamp")}
_LONGEST_NUMBER = 64


def is_yaml(head: str) -> bool:
    return bool(_KNOWN_KEY.search(head))


class _OneDocument:
    """A file that ends at the next `---`. Each document gets its own parser, so a bad one spoils no other."""

    def __init__(self, lines: Lines, documents: Documents) -> None:
        self._lines = lines
        self._documents = documents
        self._begun = False

    def take(self) -> str:
        if self._begun and self._lines.last.endswith("\n") and _SEPARATOR.match(self._lines.peek()):
            return ""
        piece = self._lines.take()
        if piece.startswith(FENCE):
            return "\n"
        self._begun = self._begun or not (piece.isspace() or piece.startswith(("%", "#")))
        return piece

    def read(self, size: int = -1) -> str:
        self._documents.check_size()
        return self.take()


def _scalar(loader: Any, event: yaml.ScalarEvent) -> Token:
    tag = event.tag or loader.resolve(yaml.ScalarNode, event.value, event.implicit)
    if tag not in _CONSTRUCTED or len(event.value) > _LONGEST_NUMBER:
        return MERGE if tag == _TAG + "merge" else "scalar", event.value
    try:
        value = loader.yaml_constructors[tag](loader, yaml.ScalarNode(tag, event.value))
    except (ValueError, LookupError, AttributeError):
        return "scalar", event.value
    if tag != _TAG + "timestamp":
        return "scalar", value
    if not isinstance(value, datetime):
        return "scalar", event.value
    # `datetime` drops nanoseconds. In YAML a time without a zone is in UTC.
    fraction = re.search(r"\.\d+", event.value)
    return "scalar", f"{value:%Y-%m-%dT%H:%M:%S}{fraction[0] if fraction else ''}{f'{value:%z}' or 'Z'}"


class _Tokens:
    """One document's tokens, with its aliases spelled out."""

    def __init__(self, lines: Lines, text: _OneDocument) -> None:
        self._first_line = lines.number + 1
        self._loader: Any = yaml.CSafeLoader(text)
        self._anchored: dict[str, list[Token]] = {}
        self._allowance = MAX_EVENT_BYTES
        self.line = self._first_line

    def _spend(self, token: Token) -> None:
        self._allowance -= 4 + (len(token[1]) if isinstance(token[1], str) else 0)
        if self._allowance < 0:
            raise Broken("YAML aliases and anchors expand to over the limit of 1 MiB; write the values out")

    def _of_event(self, event: Any) -> list[Token]:
        if isinstance(event, yaml.ScalarEvent):
            # A long List may use aliases in step with its length.
            self._allowance = min(MAX_EVENT_BYTES, self._allowance + len(event.value))
            return [_scalar(self._loader, event)]
        if not isinstance(event, yaml.AliasEvent):
            return [_BRACKETS[type(event)]] if type(event) in _BRACKETS else []
        if event.anchor not in self._anchored:
            raise Broken("not valid YAML: an alias has no finished anchor before it")
        for token in self._anchored[event.anchor]:
            self._spend(token)
        return self._anchored[event.anchor]

    def _expanded(self) -> Iterator[Token]:
        depth, recording = 0, list[tuple[str, int, list[Token]]]()
        while event := self._loader.get_event():
            self.line = self._first_line + event.start_mark.line
            if getattr(event, "anchor", None) and not isinstance(event, yaml.AliasEvent):
                recording.append((event.anchor, depth, []))
            for token in self._of_event(event):
                depth += (token[0] in OPENS) - (token[0] in CLOSES)
                if depth > MAX_NESTING + 2:  # A List adds two levels to its items.
                    raise Broken(TOO_DEEP)
                for _, _, recorded in recording:
                    self._spend(token)
                    recorded.append(token)
                if recording and recording[-1][1] == depth:
                    anchor, _, recorded = recording.pop()
                    self._anchored[anchor] = recorded
                yield token

    def __iter__(self) -> Iterator[Token]:
        try:
            yield from self._expanded()
        except yaml.MarkedYAMLError as error:
            self.line = self._first_line + (error.problem_mark.line if error.problem_mark else 0)
            raise Broken(f"not valid YAML: {error.problem}") from None
        except (yaml.YAMLError, UnicodeError):
            raise Broken("not valid YAML: it holds a control character") from None


def _document(lines: Lines) -> Iterator[Found]:
    documents = Documents(lines)
    text = _OneDocument(lines, documents)
    tokens = _Tokens(lines, text)
    documents.line = lambda: tokens.line
    try:
        yield from documents.records(iter(tokens))
    except Broken as broken:
        rest = "; the rest of this list was not read" if documents.list_opening else ""
        yield f"line {tokens.line}", BadRecord(f"{broken}{rest}")
        while text.take():
            pass


def read_yaml(lines: Lines) -> Iterator[Found]:
    while lines.peek():
        yield from _document(lines)
