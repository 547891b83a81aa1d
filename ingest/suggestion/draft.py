"""Read an event log twice: its start for the columns, and all of it, as an import would, for the states."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from ingest.declared.files import LifecycleFiles
from ingest.declared.mapper import Mapper
from ingest.files.lines import BAD_BYTE
from ingest.files.reading import Rejected
from ingest.json_values import NOT_UTF8
from ingest.suggestion.columns import Given, find_roles, subject_of
from ingest.suggestion.outline import lifecycle_name, outline, with_renamed_types
from ingest.suggestion.sample import read_sample
from ingest.suggestion.states import draft_states
from ingest.suggestion.tally import Tally
from ingest.time_spellings import DateOrder
from lifecycles.declared.declaration import Declaration
from lifecycles.declared.domain import declared
from lifecycles.declared.faults import quoted
from lifecycles.declared.reading import read_declarations
from lifecycles.declared.reserved import names_in_use
from lifecycles.shipped import SHIPPED
from schemas.errors import UserError, WrongCall
from schemas.events import Event
from schemas.records.base import HEARTBEAT, WATCH_GAP


@dataclass(frozen=True)
class Wishes:
    columns: Given
    lifecycle: str | None = None
    time_zone: str | None = None
    date_order: DateOrder | None = None


def _checked(declaration: Declaration) -> Declaration:
    return read_declarations([declaration.to_plain()], names_in_use(SHIPPED))[0]


def draft(path: Path, title: str, wishes: Wishes, report: Callable[[Rejected], None]) -> tuple[Declaration, Tally]:
    """`title` is the log's name for the user. Raises UserError, and BadDeclaration for a wish that no rule allows."""
    subject = subject_of(Path(title).name.partition(".")[0])
    with path.open("rb") as file:
        sample = read_sample(file, wishes.columns.headings)
    roles = find_roles(sample, wishes.columns, subject)
    if any(BAD_BYTE in str(each) for each in (*roles.names, *roles.time, roles.state)):
        raise UserError(NOT_UTF8)
    name = wishes.lifecycle or lifecycle_name(roles, subject, names_in_use(SHIPPED))
    declaration = _checked(outline(name, sample, roles, wishes.time_zone))
    reader = LifecycleFiles(Mapper(declaration, declared([declaration]).schema), wishes.date_order)
    try:
        with closing(Tally()) as tally, path.open("rb") as file:
            for _, result in reader.read(title, file):
                if isinstance(result, Rejected):
                    if NOT_UTF8 in result.cause:  # Whole states would be missing from the draft.
                        raise UserError(NOT_UTF8)
                    report(result)
                elif isinstance(result, Event) and result.record.type not in (HEARTBEAT, WATCH_GAP):
                    tally.add(result)
            tally.follow_cases()
    except sqlite3.OperationalError as error:
        raise UserError(f"cannot sort on disk ({error}); set TMPDIR to a folder with more room") from error
    if not tally.events:
        raise UserError("none of its records gives a state and a time")
    if not any(seen.moves for seen in tally.states.values()) and not (wishes.columns.names and wishes.columns.state):
        names, state = (quoted(str(each)) for each in (roles.names[-1], roles.state))
        raise WrongCall(
            f"no {names} ever changes its {state}, so these may be the wrong columns; give --name and --state"
        )
    return _checked(with_renamed_types(replace(declaration, states=draft_states(tally)), tally.renamed)), tally
