"""From a foreign record to an event of a declared lifecycle. Requests and files both come through here."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from ingest.declared.expressions import Expression
from ingest.declared.records import is_frame, records_within
from ingest.declared.tables import Wanted, plain_name
from ingest.declared.times import TimeReader
from ingest.declared.values import as_attributes, as_name, as_number, as_text, as_truth
from ingest.json_values import Json
from lifecycles.declared.declaration import Declaration
from schemas.errors import BadRecord
from schemas.events import Event, check_text, from_fields
from schemas.records.base import HEARTBEAT, RETIREMENT_LIFTED, SILENCE_LIFTED, SILENCE_SET, WATCH_GAP
from schemas.versions import EventSchema

_Conversions = dict[str, Callable[[Any], Any]]
_OPTIONAL: _Conversions = {
    "event_id": as_name,
    "sequence": as_number,
    "source": as_name,
    "reason": as_text,
    "message": as_text,
    "attributes": as_attributes,
}
_OF_HEARTBEATS: _Conversions = {**_OPTIONAL, "ttl": as_number, "reachable": as_truth}
# These reach beyond the lifecycle, so the right to send its events does not cover them.
_ORDERS = (SILENCE_SET, SILENCE_LIFTED, RETIREMENT_LIFTED)
_NO_ORDERS = "this is no way to retire or silence; use `phaseline retire` or `phaseline silence`"
_MAX_KEY = 200  # A longer key is not compared with the values' names.


class Mapper:
    """`schema` is that of the declared topic, and must know this lifecycle."""

    def __init__(self, declaration: Declaration, schema: EventSchema) -> None:
        self.declaration = declaration
        self._schema = schema
        self._naming = declaration.naming_fields
        self._expressions = {name: Expression(text) for name, text in (declaration.read or {}).items()}
        every = ("time", "type", *self._naming, *declaration.fields, *_OF_HEARTBEATS)
        self._unmapped = {name for name in every if name not in self._expressions}
        alike = {plain_name(name): name for name in every if name in self._unmapped}
        self._resembled = lru_cache(1024)(lambda key: alike.get(plain_name(key)))
        paths = {name: self._expressions[name].paths if name in self._expressions else [(name,)] for name in every}
        required = {name: paths[name] for name in ("time", "type", self._naming[0])}
        self.wanted = Wanted([path for each in paths.values() for path in each], required)

    def _fault(self, name: str, bad: BadRecord) -> BadRecord:
        """The same fault, with the key or column that it is in."""
        source = self._expressions[name].shown if name in self._expressions else name
        return type(bad)(f"`{source}`{'' if source == name else f' (the `{name}`)'}: {bad.cause}")

    def _values(self, record: Json) -> Json:
        """What the record has for each value. An unmapped one is under its own name, spelled as a column may be."""
        values = {}
        for key, value in record.items():
            if key in self._unmapped:
                values[key] = value
            elif len(key) <= _MAX_KEY and (name := self._resembled(key)):
                values.setdefault(name, value)
        for name, expression in self._expressions.items():
            try:
                values[name] = expression.search(record)
            except BadRecord as bad:
                raise self._fault(name, bad) from None
        return values

    def _converted(self, name: str, value: Any, convert: Callable[[Any], Any]) -> Any:
        try:
            if value is None or value == "" or (converted := convert(value)) == "":
                raise BadRecord("is missing or empty")
        except BadRecord as bad:
            raise self._fault(name, bad) from None
        return converted

    def _optional(self, values: Json, conversions: _Conversions) -> Iterator[tuple[str, Any]]:
        for name, value in values.items():
            if name in conversions and value is not None and (type(value) is not str or value.strip()):
                try:
                    yield name, conversions[name](value)
                except BadRecord as bad:
                    way_out = f"; if it means something else, put `{name}: unused` under `read`"
                    raise self._fault(name, BadRecord(bad.cause + way_out * (name in self._unmapped))) from None

    def event(self, record: Any, times: TimeReader, arrival: int) -> Event:
        """Raises BadRecord."""
        if not isinstance(record, dict):
            raise record if isinstance(record, BadRecord) else BadRecord("a record must be an object")
        values = self._values(record)
        event_type = self._converted("type", values.get("type"), as_name)
        is_heartbeat = event_type in (HEARTBEAT, WATCH_GAP)
        naming = self._naming[:1] if is_heartbeat else self._naming
        fields = {
            "lifecycle": self.declaration.name,
            "type": event_type,
            "time": self._converted("time", values.get("time"), times.read),
            "names": {name: self._converted(name, values.get(name), as_name) for name in naming},
            "fields": {name: text for name in self.declaration.fields if (text := as_text(values.get(name)))},
        }
        fields.update(self._optional(values, _OF_HEARTBEATS if is_heartbeat else _OPTIONAL))
        if event_type in _ORDERS:
            raise BadRecord(_NO_ORDERS)
        if not 0 <= fields["time"] < 2**63:
            raise self._fault("time", BadRecord("is before 2000 or far ahead"))
        check_text(fields)
        event = from_fields(fields, self._schema, arrival)
        if event.record.retires():
            raise BadRecord(_NO_ORDERS)
        return event

    def _has_time(self, record: Any) -> bool:
        try:
            return isinstance(record, dict) and self._values(record).get("time") is not None
        except BadRecord:
            return False

    def _wrapped_in(self, value: Any) -> list[Any] | None:
        """For a value that gave no event: the records that it wraps, if it does. GitHub's ping wraps none."""
        if isinstance(value, dict) and value.keys() >= {"zen", "hook_id"}:
            return []
        within = records_within(value)
        is_wrapper = within and self._has_time(within[0]) and (is_frame(value) or not self._has_time(value))
        return within if is_wrapper else None

    def results(self, value: Any, times: TimeReader, arrival: int) -> Iterator[tuple[int, Any, Event | BadRecord]]:
        """Each record of a value, with its result. They are numbered from 1 if it wraps them, and otherwise 0."""
        try:
            yield 0, value, self.event(value, times, arrival)
            return
        except BadRecord as bad:
            if (records := self._wrapped_in(value)) is None:
                yield 0, value, bad
                return
        for number, record in enumerate(records, start=1):
            try:
                yield number, record, self.event(record, times, arrival)
            except BadRecord as bad:
                yield number, record, bad
