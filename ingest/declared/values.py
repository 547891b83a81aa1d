"""A foreign record's values as an event has them. A cell of CSV and the same value in JSON come out alike."""

import re
import unicodedata
from decimal import Decimal
from typing import Any

import msgspec

from ingest.json_values import parse_json
from schemas.errors import BadRecord

_MAX_NAME = 256
_WHOLE = re.compile(r"(-?\d+)\.0+", re.ASCII)
_EXPONENT = re.compile(r"-?\d(?:[.,]\d{1,30})?[Ee]\+\d\d", re.ASCII)
_SHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_to_json = msgspec.json.Encoder(order="sorted").encode


def as_text(value: Any) -> str:
    """What is not text is written as JSON."""
    return value.strip() if type(value) is str else "" if value is None else _to_json(value).decode()


def _in_digits(text: str) -> str:
    number = Decimal(text.replace(",", "."))
    if int(number.as_tuple().exponent) > 0:
        raise BadRecord(f"{text} may have lost digits to a spreadsheet; format the column as a whole number or as text")
    return f"{number:f}"


def as_name(value: Any) -> str:
    """42, 42.0 and "42" are one name, since a tool that saves a table may turn any of them into another."""
    if isinstance(value, dict | list):
        raise BadRecord(f"must be text or a number, and is {'a list' if isinstance(value, list) else 'an object'}")
    if type(value) is float and abs(value) >= 2**53:
        raise BadRecord("a number this large has lost digits; send it as text, or with no point or exponent")
    name = as_text(value)
    if len(name) > _MAX_NAME:
        raise BadRecord(f"is over the limit of {_MAX_NAME} characters")
    if name.isalnum() and name.isascii():
        return name
    if name in _SHEET_ERRORS:
        raise BadRecord(f"{name} is a spreadsheet's error; mend the cell")
    if _EXPONENT.fullmatch(name):
        name = _in_digits(name)
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else unicodedata.normalize("NFC", name)


def as_number(value: Any) -> int:
    if not re.fullmatch(r"-?\d{1,19}", text := as_name(value), re.ASCII):
        raise BadRecord("must be a whole number")
    return int(text)


def as_truth(value: Any) -> bool:
    if (truth := _TRUTHS.get(as_name(value).lower())) is None:
        raise BadRecord("must be true or false")
    return truth


def as_attributes(value: Any) -> dict[str, str]:
    """From an object, or from a cell that holds one as JSON."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = parse_json(value)
    if not isinstance(value, dict):
        raise BadRecord("must be an object")
    return {name: text for name, inner in value.items() if (text := as_text(inner))}
