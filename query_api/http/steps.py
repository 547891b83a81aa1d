"""Read a range of time that `step` may divide, for the routes that sum over time."""

import re
from typing import Annotated, NamedTuple

from fastapi import Depends, HTTPException, Query, Request

from query_api.http.parameters import read_range
from schemas.times import UNITS

MAX_STEPS = 10_000
STEP_HELP = "a length of time such as 30s, 15m, 1h or 1d"

_PART = re.compile(r"(\d{1,9})([smhd])", re.ASCII)


async def _one_step(
    request: Request,
    step: Annotated[str | None, Query(description=f"A row for each step from `from` on: {STEP_HELP}")] = None,
) -> str | None:
    # On other routes `step` can be a naming field, which may be given twice.
    if len(set(request.query_params.getlist("step"))) > 1:
        raise HTTPException(400, "`step` is given more than once, and takes only one value")
    return step


Step = Annotated[str | None, Depends(_one_step)]


class Steps(NamedTuple):
    """The range [start, end), in steps that count from its start. The last may be cut short."""

    start: int
    end: int
    length: int  # of a step. Above 0, even if the range is empty

    @property
    def total(self) -> int:
        return -((self.start - self.end) // self.length)

    def bounds(self, number: int) -> tuple[int, int]:
        """The start and end of a step. The first has the number 0."""
        return self.start + number * self.length, min(self.end, self.start + (number + 1) * self.length)


def _length(step: str) -> int:
    length = sum(int(number) * UNITS[unit] for number, unit in _PART.findall(step))
    if not length or _PART.sub("", step):
        raise HTTPException(400, f"`step`: {step[:40]!r} is not {STEP_HELP}")
    return length


def read_steps(start: str | None, end: str | None, step: str | None, now: int, default_range: int) -> Steps:
    """Read `from`, `to` and `step`. `to` defaults to now, `from` to so long before `to`, and `step` to the range."""
    first, last = read_range(start, end, now)
    last = now if last is None else last
    first = max(0, last - default_range) if first is None else first
    if first > last:
        raise HTTPException(400, "`from` is in the future")
    whole = max(1, last - first)
    steps = Steps(first, last, whole if step is None else min(whole, _length(step)))
    if steps.total > MAX_STEPS:
        raise HTTPException(
            400,
            f"`step`: {step} divides the range into {steps.total:,} steps, and the most is {MAX_STEPS:,};"
            " take a longer step or a shorter range",
        )
    return steps
