"""Compile an Avro writer schema to a decoder that is safe on any bytes.

fastavro trusts lengths and counts, so a few bytes can make it loop or allocate without end. Here each record type
becomes one straight-line function with the usual cases inline, and the rest is left to `avro_values`. Nothing from a
schema enters that source but field names, through `repr`. Logical types are read as the types beneath them.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from schemas.errors import BadRecord
from schemas.wire import avro_values as values
from schemas.wire.avro_values import MAX_DEPTH, MAX_VALUES, PRIMITIVES, ValueReader

Reader = Callable[[bytes, int], tuple[dict[str, Any], int]]

_MAX_TYPES = 4096
_LEAST_RECORD_COST = 8  # in values, since even an empty record takes time and memory
_ZERO_BYTE_MEANS = {"string": "", "int": 0, "long": 0, "boolean": False, "array": [], "map": {}}

# In the source, `b` is the buffer, `p` the place in it, and `v` the value just read.
_RECORD = """
def read(b, p, depth, allowance):
    spend({cost}, p, depth, allowance)
    depth += 1
    fields = {{}}
    try:
{body}
    except UnicodeDecodeError:
        read_string(b, p)  # which names the fault
    return fields, p
"""
# For each kind of type: when the first byte `n` makes the value simple, and how to read it then.
_INLINE = {
    "string": ("not n & 129", "end = p + 1 + (n >> 1); v = b[p + 1 : end].decode(); p = end"),
    "int": ("not n & 129", "v = n >> 1; p += 1"),
    "long": ("not n & 129", "v = n >> 1; p += 1"),
    "boolean": ("n < 2", "v = n == 1; p += 1"),
}


class _Type(NamedTuple):
    kind: str
    read: ValueReader
    branches: tuple[str, ...] = ()  # a union's kinds


def _invalid(why: str) -> BadRecord:
    return BadRecord(f"not a usable Avro schema: {why}")


def _member(schema: Any, name: str, expected: type) -> Any:
    if not isinstance(schema, dict) or type(schema.get(name)) is not expected:
        raise _invalid(f"`{name}` is missing or of the wrong type")
    return schema[name]


def _byte_for(field: _Type, value: Any) -> int | None:
    """The single byte that encodes this value, if there is one."""
    if value is None:
        return 2 * field.branches.index("null") if "null" in field.branches[:64] else None
    if value is True and field.kind == "boolean":
        return 1
    zero = _ZERO_BYTE_MEANS.get(field.kind)
    return 0 if type(zero) is type(value) and zero == value else None


def _field_source(number: int, name: str, field: _Type, omitted_byte: int | None) -> list[str]:
    keep = f"fields[{name!r}] = v"
    general = f"v, p = read_{number}(b, p, depth, allowance); {keep}"
    cases = [] if omitted_byte is None else [(f"n == {omitted_byte}", "p += 1")]
    if field.kind in _INLINE:
        condition, action = _INLINE[field.kind]
        cases.append((condition, f"{action}; {keep}"))
    elif field.branches[:1] == ("null",):
        cases.append(("n == 0", f"v = None; p += 1; {keep}"))
        if field.branches[1:2] in (("int",), ("long",)):
            cases.append(("n == 2 and not b[p + 1] & 129", f"v = b[p + 1] >> 1; p += 2; {keep}"))
    if not cases:
        return [general]
    tests = [f"{'elif' if index else 'if'} {condition}: {action}" for index, (condition, action) in enumerate(cases)]
    return ["n = b[p]", *tests, f"else: {general}"]


def _record_reader(fields: dict[str, _Type], defaults: Mapping[str, Any]) -> ValueReader:
    scope: dict[str, Any] = {"spend": values.spend, "read_string": values.read_string}
    lines = []
    for number, (name, field) in enumerate(fields.items()):
        scope[f"read_{number}"] = field.read
        lines += _field_source(number, name, field, _byte_for(field, defaults[name]) if name in defaults else None)
    body = "\n".join(" " * 8 + line for line in lines or ["pass"])
    exec(_RECORD.format(cost=max(len(fields), _LEAST_RECORD_COST), body=body), scope)
    read: ValueReader = scope["read"]
    return read


class _Compiler:
    def __init__(self, defaults: Mapping[str, Any]) -> None:
        self._defaults = defaults
        self._named: dict[str, _Type] = {}
        self._types = 0

    def compile(self, schema: Any, namespace: str = "", depth: int = 0) -> _Type:
        self._types += 1
        if self._types > _MAX_TYPES or depth > 2 * MAX_DEPTH:
            raise _invalid(f"it has over {_MAX_TYPES} types, or they are nested too deep")
        if isinstance(schema, list):
            branches = [self.compile(branch, namespace, depth + 1) for branch in schema]
            kinds = tuple(branch.kind for branch in branches)
            if "union" in kinds:
                raise _invalid("a union holds a union")
            return _Type("union", values.union_reader([branch.read for branch in branches]), kinds)
        kind = schema if isinstance(schema, str) else _member(schema, "type", str)
        if kind in PRIMITIVES:
            return _Type(kind, PRIMITIVES[kind])
        if isinstance(schema, dict):
            if kind == "array":
                return _Type(kind, values.array_reader(self.compile(schema.get("items"), namespace, depth + 1).read))
            if kind == "map":
                return _Type(kind, values.map_reader(self.compile(schema.get("values"), namespace, depth + 1).read))
            if kind in ("record", "error", "enum", "fixed"):
                return self._define(kind, schema, namespace, depth)
        if known := self._named.get(f"{namespace}.{kind}") or self._named.get(kind):
            return known
        raise _invalid("it uses a type that it does not define")

    def _define(self, kind: str, schema: dict[str, Any], namespace: str, depth: int) -> _Type:
        name = _member(schema, "name", str)
        if schema.get("namespace") is not None:
            namespace = _member(schema, "namespace", str)
        if namespace and "." not in name:
            name = f"{namespace}.{name}"
        if name in self._named:
            raise _invalid("it defines a name twice")
        if kind == "enum":
            symbols = _member(schema, "symbols", list)
            if not all(isinstance(symbol, str) for symbol in symbols):
                raise _invalid("an enum's symbols must be strings")
            self._named[name] = _Type(kind, values.enum_reader(symbols))
        elif kind == "fixed":
            if _member(schema, "size", int) < 0:
                raise _invalid("a size is negative")
            self._named[name] = _Type(kind, values.fixed_reader(schema["size"]))
        else:
            # The record's own fields may refer to it.
            self._named[name] = _Type("record", lambda *arguments: self._named[name].read(*arguments))
            fields = self._fields(_member(schema, "fields", list), name.rpartition(".")[0], depth)
            self._named[name] = _Type("record", _record_reader(fields, {} if depth else self._defaults))
        return self._named[name]

    def _fields(self, declared: list[Any], namespace: str, depth: int) -> dict[str, _Type]:
        fields = {_member(each, "name", str): self.compile(each.get("type"), namespace, depth + 1) for each in declared}
        if len(fields) < len(declared):
            raise _invalid("a record has two fields of one name")
        return fields


def compile_reader(schema_json: str | bytes, defaults: Mapping[str, Any] | None = None) -> Reader:
    """Gives `read(buffer, offset) -> (fields, end)` for a self-contained record schema. Both raise only BadRecord.

    `defaults` are those that the caller will fill in, whatever the writer's are. A field of the outermost record that
    equals its default may then be left out, which is quicker here and for whoever converts the fields.
    """
    try:
        schema = json.loads(schema_json)
    except (ValueError, RecursionError):
        raise _invalid("it is not JSON") from None
    root = _Compiler(defaults or {}).compile(schema)
    if root.kind != "record":
        raise _invalid("it is not a record")
    read_record = root.read

    def read(buffer: bytes, offset: int) -> tuple[dict[str, Any], int]:
        try:
            found = read_record(buffer, offset, 0, [MAX_VALUES])
        except IndexError:
            raise values.truncated(buffer) from None
        if found[1] > len(buffer):  # A slice past the end raises nothing.
            raise values.truncated(buffer)
        return found

    return read
