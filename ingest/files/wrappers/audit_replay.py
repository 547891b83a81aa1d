"""Apply the writes that an audit log holds without their answers to the last whole form of each object.

The usual audit policy logs the kubelets' reports so, and no answer to a binding or an eviction holds the pod.
"""

import json
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ingest.files.lines import Found
from ingest.files.wrappers import Lacking
from ingest.files.wrappers.audit import NO_OBJECTS, SET_THE_LEVEL, Step, deleted, grace_of
from ingest.json_values import Json, at
from schemas.errors import BadRecord
from schemas.times import SECOND, format_time, parse_time

_NO_BODY = f"the log does not say what was written to the status of {{}}, whose state may be behind; {SET_THE_LEVEL}"
_NO_POD = (
    "the log has changes to the status of {}, and no earlier answer with the whole pod, so they were not read;"
    " if older logs have it, import all as one, as with `cat audit*.log | phaseline import -`"
)


def _merged(old: Any, patch: Any, name: str = "") -> Any:
    """Apply a strategic merge patch. Of the lists that Phaseline reads, only `conditions` is merged, by `type`."""
    if name == "conditions" and isinstance(patch, list):
        by_type = {each["type"]: each for each in old or ()}
        by_type |= {each["type"]: _merged(by_type.get(each["type"]), each) for each in patch}
        return list(filter(None, by_type.values()))
    if not isinstance(patch, dict):
        return patch
    if patch.get("$patch") == "delete":
        return None
    kept = old if isinstance(old, dict) and patch.get("$patch") != "replace" else {}
    changed = {key: _merged(kept.get(key), inner, key) for key, inner in patch.items() if not key.startswith("$")}
    return {key: inner for key, inner in (kept | changed).items() if inner is not None}


def _version(form: Json) -> int:
    return int(form["metadata"].get("resourceVersion") or 0)


def _changed(form: Json, step: Step) -> Json:
    if step.action == "binding":
        bound = {"type": "PodScheduled", "status": "True", "reason": None, "lastTransitionTime": step.asked}
        binding = {"spec": {"nodeName": step.body}, "status": {"conditions": [bound]}}
        after = form if at(form, "spec", "nodeName") else _merged(form, binding)
    elif step.action == "removal":
        grace = int(grace_of(form, step.body))
        deadline = format_time(parse_time(step.asked) + grace * SECOND)
        marks = {"deletionTimestamp": deadline, "deletionGracePeriodSeconds": grace}
        is_marked = form["metadata"].get("deletionTimestamp")
        after = form if is_marked else _merged(form, {"metadata": marks})
    else:
        status = _merged({"status": form.get("status")}, step.body).get("status")
        after = {**form, "status": status}
    if after == form:
        return form
    # Each change raises the real version by at least one, so this one never overtakes a later answer's.
    return {**after, "metadata": {**after["metadata"], "resourceVersion": str(_version(form) + 1)}}


def _goes_at_once(form: Json, removal: Step) -> bool:
    return not (at(form, "metadata", "finalizers") or int(grace_of(form, removal.body)))


def _only_names(removal: Step) -> Json:
    """The deletion of a workload or a node of which the log has no form."""
    metadata = {"namespace": removal.namespace, "name": removal.name, "uid": removal.body}
    return deleted({"kind": removal.kind, "metadata": metadata}, removal.asked)


class _Name:
    """The objects that had one name, in turn."""

    def __init__(self) -> None:
        self._form: Json | None = None
        self._answered = 0  # the version in the newest answer
        self._is_gone = False
        self.lack = ""  # why the object's last form is not known

    def _answer(self, shown: Json) -> None:
        form = shown.get("object", shown)
        # A read may be logged after a write that it did not see.
        if form["metadata"].get("uid") != at(self._form, "metadata", "uid") or _version(form) > self._answered:
            self._form, self._answered, self._is_gone, self.lack = form, _version(form), False, ""
        self._is_gone = self._is_gone or form is not shown

    def take(self, step: Step) -> Json | None:
        """Give the object as a watch would have shown it after this step, if the step changed it."""
        if step.action == "answer":
            self._answer(step.body)
            return None
        names_a_uid = step.action == "removal" and step.kind != "Pod"
        uid = step.body if names_a_uid else at(step.body, "metadata", "uid")
        if not self._form or uid not in (None, self._form["metadata"].get("uid")):
            if names_a_uid and uid:
                return _only_names(step)
            self.lack = _NO_POD if step.action == "status" and step.body else self.lack
        elif self._is_gone:
            pass
        elif step.action == "removal" and _goes_at_once(self._form, step):
            self._is_gone = True
            return deleted(_changed(self._form, step), step.asked)
        elif step.action == "status" and not isinstance(step.body, dict):
            self.lack = _NO_BODY
        elif (after := _changed(self._form, step)) is not self._form:
            self._form = after
            return after
        return None


class Replay:
    """One file's steps. They wait on disk, since a logging service may export them in any order."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None

    def add(self, position: str, step: Step) -> None:
        if not self._database:
            self._database = sqlite3.connect("")  # a temporary file that SQLite removes, even after a kill
            self._database.execute("CREATE TABLE steps (pod TEXT, time REAL, is_answer INT, step TEXT)")
        row = json.dumps(step[:4]), step.time / 1000, step.action == "answer", json.dumps([position, step])
        self._database.execute("INSERT INTO steps VALUES (?, ?, ?, ?)", row)

    def pods(self) -> Iterator[Found]:
        """Yield each changed object, and one BadRecord for each reason that pods' last forms are not known."""
        if not self._database:
            return
        rows = self._database.execute(
            "SELECT pod, step FROM steps WHERE pod IN (SELECT pod FROM steps WHERE NOT is_answer)"
            " ORDER BY pod, time, rowid"
        )
        lacks: dict[str, tuple[int, str]] = {}
        for _, group in groupby(rows, key=lambda row: row[0]):
            name = _Name()
            for position, fields in (json.loads(row[1]) for row in group):
                step = Step(*fields)
                try:
                    if shown := name.take(step):
                        yield position, {"clusterName": step.cluster, **shown}
                    elif step.action != "answer" and step.kind == "Pod":
                        yield position, Lacking(NO_OBJECTS)
                except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
                    yield (
                        position,
                        BadRecord(f"the audit entry's objects are not shaped like a {step.kind} or a patch of one"),
                    )
            if name.lack and step.kind == "Pod":  # Many policies leave out the other kinds on purpose.
                lacks[name.lack] = lacks.get(name.lack, (0,))[0] + 1, f"{step.namespace}/{step.name}"
        for lack, (count, pod) in lacks.items():
            yield "the file", BadRecord(lack.format(f"the pod {pod}" if count == 1 else f"{count} pods, such as {pod}"))

    def close(self) -> None:
        if self._database:
            self._database.close()
