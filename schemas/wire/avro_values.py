"""Read single Avro values from untrusted bytes. Time and memory are bounded whatever the bytes claim."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from schemas.errors import BadRecord

MAX_DEPTH = 64
# As many as an event has bytes. Bytes alone are no bound, since null and an empty record take none.
MAX_VALUES = 1 << 20

_T = TypeVar("_T")
Allowance = list[int]  # its one item is how many more values this record may hold
# From a buffer, an offset and the depth there, to a value and its end. Raises BadRecord, or IndexError at the end.
ValueReader = Callable[[bytes, int, int, Allowance], tuple[Any, int]]


def corrupt(what: str, place: int) -> BadRecord:
    return BadRecord(f"corrupt Avro at byte {place}: {what}")


def truncated(buffer: bytes) -> BadRecord:
    return BadRecord(f"truncated Avro: it ends at byte {len(buffer)}, inside a value")


def spend(values: int, place: int, depth: int, allowance: Allowance) -> None:
    allowance[0] -= values
    if allowance[0] < 0:
        raise BadRecord(f"Avro at byte {place} claims more than the limit of {MAX_VALUES:,} values")
    if depth >= MAX_DEPTH:
        raise BadRecord(f"Avro at byte {place} is nested deeper than the limit of {MAX_DEPTH}")


def read_long(buffer: bytes, place: int, depth: int = 0, allowance: object = None) -> tuple[int, int]:
    zigzag = shift = 0
    for byte in buffer[place : place + 10]:
        if byte < 128:
            zigzag |= byte << shift
            if zigzag >> 64:
                break
            return (zigzag >> 1) ^ -(zigzag & 1), place + shift // 7 + 1
        zigzag |= (byte - 128) << shift
        shift += 7
    if place + 10 > len(buffer):
        raise truncated(buffer)
    raise corrupt("a number has over 64 bits", place)


def read_bytes(buffer: bytes, place: int, depth: int = 0, allowance: object = None) -> tuple[bytes, int]:
    length, start = read_long(buffer, place)
    if length < 0:
        raise corrupt("a length is negative", place)
    if start + length > len(buffer):
        raise BadRecord(f"truncated Avro: the length at byte {place} runs past the end, at byte {len(buffer)}")
    return buffer[start : start + length], start + length


def read_string(buffer: bytes, place: int, depth: int = 0, allowance: object = None) -> tuple[str, int]:
    data, end = read_bytes(buffer, place)
    try:
        return data.decode(), end
    except UnicodeDecodeError:
        raise corrupt("a string is not UTF-8", place) from None


def _read_boolean(buffer: bytes, place: int, depth: int, allowance: Allowance) -> tuple[bool, int]:
    if buffer[place] > 1:
        raise corrupt("a boolean is neither 0 nor 1", place)
    return buffer[place] == 1, place + 1


def fixed_reader(size: int, convert: Callable[[bytes], Any] = bytes) -> ValueReader:
    def read(buffer: bytes, place: int, depth: int, allowance: Allowance) -> tuple[Any, int]:
        if place + size > len(buffer):
            raise truncated(buffer)
        return convert(buffer[place : place + size]), place + size

    return read


PRIMITIVES: dict[str, ValueReader] = {
    "null": lambda buffer, place, depth, allowance: (None, place),
    "boolean": _read_boolean,
    "int": read_long,
    "long": read_long,
    "float": fixed_reader(4, lambda data: struct.unpack("<f", data)[0]),
    "double": fixed_reader(8, lambda data: struct.unpack("<d", data)[0]),
    "bytes": read_bytes,
    "string": read_string,
}


def _choose(choices: Sequence[_T], buffer: bytes, place: int) -> tuple[_T, int]:
    index, end = read_long(buffer, place)
    if not 0 <= index < len(choices):
        raise corrupt("the index of a union or an enum is out of range", place)
    return choices[index], end


def enum_reader(symbols: Sequence[str]) -> ValueReader:
    return lambda buffer, place, depth, allowance: _choose(symbols, buffer, place)


def union_reader(branches: Sequence[ValueReader]) -> ValueReader:
    def read(buffer: bytes, place: int, depth: int, allowance: Allowance) -> tuple[Any, int]:
        branch, place = _choose(branches, buffer, place)
        return branch(buffer, place, depth, allowance)

    return read


def array_reader(read_item: ValueReader) -> ValueReader:
    def read(buffer: bytes, place: int, depth: int, allowance: Allowance) -> tuple[list[Any], int]:
        items: list[Any] = []
        while True:
            count, end = read_long(buffer, place)
            spend(abs(count), place, depth, allowance)
            if not count:
                return items, end
            # A negative count is followed by the block's size, for readers that skip it.
            place = end if count > 0 else read_long(buffer, end)[1]
            for _ in range(abs(count)):
                item, place = read_item(buffer, place, depth + 1, allowance)
                items.append(item)

    return read


def map_reader(read_value: ValueReader) -> ValueReader:
    def read_entry(buffer: bytes, place: int, depth: int, allowance: Allowance) -> tuple[tuple[str, Any], int]:
        key, place = read_string(buffer, place)
        value, place = read_value(buffer, place, depth, allowance)
        return (key, value), place

    read_entries = array_reader(read_entry)

    def read(buffer: bytes, place: int, depth: int, allowance: Allowance) -> tuple[dict[str, Any], int]:
        entries, place = read_entries(buffer, place, depth, allowance)
        return dict(entries), place

    return read
