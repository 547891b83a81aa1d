"""JSON in any layout: a value a line, Server-Sent Events, arrays, Lists, and values one after another."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import ijson

from ingest.files import frames
from ingest.files.documents import CLOSES, OPENS, TOO_DEEP, Broken, Documents, Token
from ingest.files.lines import BAD_BYTE, FENCE, Found, Lines
from ingest.json_values import parse_json
from schemas.errors import BadRecord

_DATA = "data:"
_HOPELESS_DEPTH = 10_000  # Less deep than this, a record is read to its end, so that it costs only itself.
_MOST_DIGITS = 2_000  # in one piece. Python converts 4,300 at most, and ijson crashes on a number that it refuses.
_DIGITS = re.compile(rf"(?<![0-9])([0-9]{{{_MOST_DIGITS}}})[0-9]+")
_NO_RECORD = ("event:", "id:", "retry:", ":", "#", "//", FENCE)
_START = re.compile(r"\s*+(?:(?://|```).*+\s*+)*+(\{|\[\s*+[\[\]{]|data: ?\{|event: ?\w+\n(id|data):)")
_PYTHON = re.compile(r"\s*+\[?\{'\w+': ")
_LATER_LINE = re.compile(r'^(data: ?)?(\{"|[\[{]$)', re.MULTILINE)
_HINTS = [  # the parser's words, a sign in the text, and the likely cause
    (("invalid char", "malformed number"), re.compile(r"[:,\[] ?-?(NaN|Infinity)\b"), "write null for NaN or Infinity"),
    (
        ("unallowed token", "invalid object key"),
        re.compile(r"(^\s*|, ?)[\]}]"),
        "is there a comma after the last item?",
    ),
]


def starts_as_json(head: str) -> bool:
    return bool(_START.match(head))


def holds_json(head: str) -> bool:
    """Whether JSON starts on a later line, as it does after a cut line or a tool's warning."""
    return bool(_LATER_LINE.search(head))


def is_python(head: str) -> bool:
    return bool(_PYTHON.match(head)) and not holds_json(head)


def _one_line_record(text: str) -> dict[str, Any] | None:
    """Parse a line that is one whole record, as in nearly every large file. Tokens are several times slower."""
    if text.startswith("{") and text.endswith("}") and BAD_BYTE not in text:
        with suppress(BadRecord):
            value: dict[str, Any] = parse_json(text)
            name, first = next(iter(value.items()), ("", None))
            if not (isinstance(first, dict) and frames.is_column(name, next(iter(first), None))):
                return value
    return None


def _fault(error: Exception, piece: str) -> str:
    # The lines after the first quote the input.
    text = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
    fault = text.partition("\n")[0].rpartition("error: ")[2].rstrip(".")
    hints = (hint for start, sign, hint in _HINTS if fault.startswith(start) and sign.search(piece))
    return "; ".join([fault, *hints])


def _tokens(lines: Lines, documents: Documents, piece: str) -> Iterator[Token]:
    """Yield the tokens from `piece` to the end of a line that leaves nothing open."""
    tokens, depth, first_line = ijson.sendable_list(), 0, lines.number
    # With `use_float`, ijson would refuse a whole number of over 64 bits.
    parser = ijson.basic_parse_coro(tokens, multiple_values=True, allow_comments=True)
    try:
        while piece:
            fault = ""
            try:
                parser.send((_DIGITS.sub(r"\1", piece) if len(piece) > _MOST_DIGITS else piece).encode())
            except (ijson.JSONError, UnicodeError) as error:
                fault = _fault(error, piece)
            except ArithmeticError:
                fault = "a number is out of range"
            for token in tokens:
                depth += (token[0] in OPENS) - (token[0] in CLOSES)
                if depth > _HOPELESS_DEPTH:
                    raise Broken(TOO_DEEP)
                yield (token[0], float(token[1])) if type(token[1]) is Decimal else token
            tokens.clear()
            if fault:
                raise Broken(f"not valid JSON: {fault}")
            if piece.endswith("\n"):
                if not depth:
                    return
                # A line that was cut must not swallow the next.
                if lines.number == first_line and not documents.list_opening and _one_line_record(lines.peek().strip()):
                    break
            piece = lines.take()
            documents.check_size()
        if depth:
            raise Broken("not valid JSON: it is cut short")
    finally:
        with suppress(ijson.JSONError):
            parser.close()


def _find_next_record(lines: Lines, documents: Documents) -> str:
    """Skip to a line that starts as the broken record's did. Returns JSON that reopens the list around it."""
    text = documents.record_text
    indent = text[: len(text) - len(text.lstrip())] if documents.list_opening else ""
    starts = (indent + "{", "{", "[", _DATA)
    if lines.number > documents.record_line and lines.last.startswith(starts) and lines.last.endswith("\n"):
        lines.put_back([lines.last])
    lines.finish_line()
    while lines.peek() and not lines.peek().startswith(starts):
        if not lines.peek()[0].isspace() and lines.number == documents.record_line and not documents.list_opening:
            break  # the next of a file of lines, which gets its own verdict
        lines.take()
        lines.finish_line()
    in_list = text.lstrip().startswith("{") and lines.peek().startswith(indent + "{")
    return documents.list_opening if in_list and (indent or lines.peek().rstrip() != "{") else ""


def read_json(lines: Lines, cutter: type[Documents] = Documents) -> Iterator[Found]:
    reopening, item = "", 0
    while piece := lines.take():
        piece = piece.removeprefix(_DATA)
        text = piece.strip()
        if not text or text.startswith(_NO_RECORD):
            continue
        if not reopening and (record := _one_line_record(text)) is not None:
            yield f"line {lines.number}", record
            continue
        documents = cutter(lines)
        documents.record_line, documents.item = lines.number, item
        try:
            if not text.startswith(("{", "[", "/*")):
                raise Broken("not valid JSON: expected an object or an array")
            yield from documents.records(_tokens(lines, documents, reopening + piece))
            reopening, item = "", 0
        except Broken as broken:
            first, last = documents.record_line, lines.number
            cause = f"{broken} (line {last})" if last != first else str(broken)
            position = f"line {first}, item {documents.item}" if documents.item else f"line {first}"
            reopening = _find_next_record(lines, documents)
            item = documents.item if reopening else 0
            if documents.list_opening and not reopening:
                cause += "; the rest of this list was not read"
            yield position, BadRecord(cause)
