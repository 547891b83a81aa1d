"""The subjects that fail their readiness probe."""

from contextlib import suppress
from functools import cache, partial
from typing import Any

from lifecycles.findings.facts import Facts
from lifecycles.troubles.signs import Unready
from lifecycles.verdicts.judge import Judge
from lifecycles.verdicts.verdict import LOST_CONTACT, RETIRED, Verdict
from query_api.event_loop import without_blocking
from query_api.state.reader import Reader
from query_api.state.verdict_times import times_of
from schemas.errors import Unavailable
from schemas.keys import owner_of


async def _of_kind(reader: Reader, judge: Judge[Any], facts: Facts) -> dict[str, Unready]:
    view, subjects = reader.view, {each.id: each for each in facts.open(judge.terms.kind)}
    standing = cache(partial(view.standing, freshness=view.freshness()))
    found, in_reach = {}, {}
    async for stream, state in without_blocking(await reader.states_of(list(subjects))):
        if not judge.has_subject(state):
            continue
        contact, memo = standing(owner_of(stream)).contact, view.memo(stream, state)
        if (Verdict, contact) not in memo:
            policy, _ = judge.policy(stream, state)
            memo[Verdict, contact] = judge.verdict(stream, state, policy, "readyz", contact, view.retirements)
        if not (verdict := memo[Verdict, contact]).passed and verdict.reason != RETIRED:
            found[stream] = Unready(verdict, subjects[stream].since, contact in LOST_CONTACT)
            if contact not in LOST_CONTACT:
                in_reach[stream] = state
    with suppress(Unavailable):  # The time of each one's last change of state then stands.
        for stream, times in (await times_of(reader, in_reach, "readyz") if in_reach else {}).items():
            found[stream] = found[stream]._replace(since=times.since)
    return found


async def unready_subjects(reader: Reader, facts: Facts) -> dict[str, Unready]:
    """By id, of those that are open among the facts, which must be of the reader's time."""
    found: dict[str, Unready] = {}
    for judge in reader.view.catalog.judges.values():
        found |= await _of_kind(reader, judge, facts)
    return found
