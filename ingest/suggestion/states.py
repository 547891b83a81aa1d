"""From what a log shows of each state to its rules: what follows it, whether it is an end, and when it is stuck."""

import re

from ingest.suggestion.sample import words_of
from ingest.suggestion.tally import Lengths, Seen, Tally
from lifecycles.declared.declaration import State
from lifecycles.engine.tones import Tone
from schemas.times import HOUR, MINUTE, UNITS

MIN_STAYS = 3  # for a limit
_ROUND_LIMITS = [
    *(minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * HOUR for hours in (1, 2, 3, 4, 6, 8, 12, 18)),
]
_PASSING = (
    r"online|offline|paused|pending|\w*waiting|wait|queued|hold|progress|running|processing|started|new|open|blocked"
)
_SUCCESS = r"done|completed?|finished|delivered|success(ful)?|succeeded|resolved|fulfilled"
_FAILURE = r"fail(ed|ure)?|error|crashed|rejected|declined|denied|timeout|timed out|lost|offline"
_OTHER_END = r"closed?|cancell?ed|aborted|expired|refunded|returned|archived|deleted|removed|withdrawn|skipped|end(ed)?"


def _says(seen: Seen, pattern: str) -> bool:
    words = " ".join(words_of(seen.name))
    return bool(re.search(rf"\b({pattern})\b", words)) and not re.search(r"\b(not|no)\b", words)


def _is_end(seen: Seen, usual_stay: int, cases: int) -> bool:
    """Where a log is cut, cases lie in every state. In an end, most lie for longer than it takes to leave."""
    left, resting = seen.stays.total(), seen.rests.total()
    if _says(seen, _PASSING):
        return False
    if _says(seen, f"{_SUCCESS}|{_FAILURE}|{_OTHER_END}"):
        return resting > left
    if not left:
        return bool(seen.rests.over(usual_stay)) or 2 * resting > cases
    return seen.rests.over(seen.stays.percentile(95)) >= 3 * left


def _limit(stays: Lengths) -> int | None:
    """Twice the 95th percentile, rounded up. Moves within one instant say nothing of how long a stay may be."""
    timed = Lengths({length: count for length, count in stays.items() if length})
    if timed.total() < MIN_STAYS:
        return None
    least = 2 * timed.percentile(95)
    return next((each for each in _ROUND_LIMITS if each >= least), -(-least // UNITS["d"]) * UNITS["d"])


def _tone(seen: Seen, is_end: bool) -> Tone:
    return "bad" if _says(seen, _FAILURE) else "good" if is_end and _says(seen, _SUCCESS) else "none"


def draft_states(tally: Tally) -> dict[str, State]:
    every_stay = Lengths()
    for seen in tally.states.values():
        every_stay.update(seen.stays)
    usual_stay, states = every_stay.percentile(50) if every_stay else 0, {}
    for seen in tally.states.values():
        is_end = bool(every_stay) and _is_end(seen, usual_stay, tally.cases)
        states[seen.name] = State(
            seen.name,
            next=tuple(each.name for number, each in tally.states.items() if number in seen.moves) or None,
            on=tuple(sorted(seen.spellings.keys() - {seen.name})),
            end=is_end,
            tone=_tone(seen, is_end),
            stuck=None if is_end else _limit(seen.stays),
        )
    return states
