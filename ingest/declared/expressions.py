"""The JMESPath expressions under a declaration's `read`."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathTypeError

from ingest.declared.tables import KeyPath
from ingest.json_values import Json, at
from schemas.errors import BadRecord

# Only the first operand of these is given the record. The others get what it has found.
_CHAINS = ("subexpression", "index_expression", "pipe", "projection", "value_projection", "filter_projection")


def _leading_keys(node: Any) -> KeyPath:
    steps = node["children"] if node["type"] == "subexpression" else [node]
    return tuple(step["value"] for step in takewhile(lambda step: step["type"] == "field", steps))


def _paths(node: Any) -> Iterator[KeyPath]:
    if not isinstance(node, dict) or node["type"] == "expref":
        return
    if (keys := _leading_keys(node)) or node["type"] in ("current", "identity"):
        yield keys
        return
    for child in node["children"][: 1 if node["type"] in _CHAINS else None]:
        yield from _paths(child)


class Expression:
    def __init__(self, text: str) -> None:
        self._compiled = jmespath.compile(text)
        tree: Any = self._compiled.parsed
        self.paths = list(dict.fromkeys(_paths(tree)))  # where it looks in a record. An empty path is the whole of it
        keys = _leading_keys(tree)
        # Most are only keys, and to follow those takes a tenth of the library's time.
        self._keys = keys if len(keys) == (len(tree["children"]) or 1) else ()
        self.shown = ".".join(self._keys) or text

    def search(self, record: Json) -> Any:
        """Raises BadRecord, which quotes nothing of the record."""
        if self._keys:
            return at(record, *self._keys)
        try:
            return self._compiled.search(record)
        except JMESPathTypeError as error:
            wanted = " or ".join(error.expected_types)
            raise BadRecord(f"{error.function_name}() takes {wanted}, and was given {error.actual_type}") from None
        except (ValueError, TypeError, ArithmeticError):
            raise BadRecord("the expression cannot be worked out from values of these types") from None
