"""Put news in words, in a service's own markup and within its size limit. Pure."""

import html
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlencode

from lifecycles.builtin.retirement import lineage
from phaseline.notify.ledger import Entry, News
from phaseline.notify.troubles import PROBES
from schemas.times import format_time

_MAX_NAME, _MAX_CAUSE, _MAX_CAUSES = 200, 500, 5
_ALWAYS_IN_FULL = 3  # things, before the names of others get any room
_BEGAN, _PASSED, _ENDED = "failing", "failed and ended", "ended"
# Chat services find these in any text: @all, <!here>, <#room>, <users/all> and [words](address).
_CHAT_SYNTAX = re.compile(r"(@|<(?=[!#]|users/)|\](?=\())")
_MARKDOWN_SYNTAX = re.compile(r"([\\`*_~\[\]<>|#&])")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w ./-]{0,79}", re.ASCII)


@dataclass(frozen=True)
class Markup:
    escape: Callable[[str], str]
    link: Callable[[str], str]
    newline: str


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", text)


TEXT = Markup(str, str, "\n")
MARKDOWN = Markup(_escape_markdown, "[Open in Phaseline]({})".format, "  \n")
CHAT = Markup(_escape_markdown, str, "\n")  # for a service that is sent text, and reads it as Markdown
HTML = Markup(html.escape, lambda url: f'<a href="{html.escape(url)}">Open in Phaseline</a>', "<br/>")


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    tone: Literal["failure", "success", "info"]


def inert(text: str, limit: int) -> str:
    """One line that mentions nobody. A zero-width space breaks what a chat service would act on."""
    line = "".join(char if char.isprintable() else "?" for char in " ".join(text.split()))
    return _CHAT_SYNTAX.sub("\\1\u200b", line if len(line) <= limit else f"{line[:limit]}...")


def _time(time: int) -> str:
    return f"{format_time(time)[:19]}Z"


def _cause(entry: Entry) -> str:
    trouble = entry.trouble
    cause, when = inert(trouble.cause, _MAX_CAUSE), f"since {_time(trouble.since)}"
    if entry.over and entry.gone:
        cause = f"Was: {cause}"
        when = f"from {_time(trouble.since)} to {_time(entry.gone)}{', retired' * entry.retired}"
    return f"{cause} ({trouble.rule}, {when})"


def _page(entity_id: str) -> str:
    """Mail and chat programs leave punctuation at the end out of a link, so that is encoded too."""
    query = re.sub(r"[._~-]$", lambda last: f"%{ord(last[0]):X}", urlencode({"id": entity_id}))
    return f"#/entity?{query}" if entity_id else ""


@dataclass(frozen=True)
class _Thing:
    """One entity's entries that have the same news. A failed verdict comes first, and takes in those of its parts."""

    news: str
    entries: Sequence[Entry]

    @property
    def name(self) -> str:
        return self.entries[0].trouble.thing

    @property
    def can_see_again(self) -> bool:
        return self.news == _ENDED and not self.entries[0].trouble.id

    def heading(self, markup: Markup) -> str:
        return markup.escape(f"{self.news.capitalize()}: {inert(self.name, _MAX_NAME)}")

    def in_full(self, markup: Markup, public_url: str) -> list[str]:
        first, causes = self.entries[0], list(map(_cause, self.entries[:_MAX_CAUSES]))
        if self.can_see_again:
            causes = [f"Phaseline can see again. Its view was lost at {_time(first.trouble.since)}"]
        if more := len(self.entries[_MAX_CAUSES:]):
            causes.append(f"and {more} more")
        page = _page(first.trouble.page or first.trouble.id)
        return [self.heading(markup), *map(markup.escape, causes), markup.link(f"{public_url}/{page}"), ""]


def _things(news: News) -> list[_Thing]:
    grouped = defaultdict[tuple[str, str], list[Entry]](list)
    judged = set[tuple[str, str]]()
    for entry in sorted(news.entries, key=lambda entry: entry.trouble.rule not in PROBES):
        word, own = _BEGAN if not entry.over else _ENDED if entry.told else _PASSED, entry.trouble.id
        if entry.trouble.rule in PROBES:
            judged.add((word, own))
        grouped[word, next((each for each in lineage(own) if (word, each) in judged), own)].append(entry)
    order = sorted(grouped, key=lambda key: ((_BEGAN, _PASSED, _ENDED).index(key[0]), key[1]))
    return [_Thing(key[0], grouped[key]) for key in order]


def _title(things: Sequence[_Thing], forgotten: int) -> str:
    """No service escapes a title as it does a body, so it has only names that need no escaping."""
    [first, *others] = things
    if not others and not first.entries[0].trouble.id:
        return {_BEGAN: "Phaseline cannot see", _PASSED: "Phaseline could not see for a time"}.get(
            first.news, "Phaseline can see again"
        )
    if not others and _PLAIN_NAME.fullmatch(first.name):
        return f"Phaseline, {first.news}: {first.name}"
    counts = {news: sum(thing.news == news for thing in things) for news in (_BEGAN, _PASSED, _ENDED)}
    counts[_PASSED] += forgotten
    return "Phaseline: " + ", ".join(f"{count} {news}" for news, count in counts.items() if count)


def _most(limit: int, fits: Callable[[int], bool]) -> int:
    """The highest number up to `limit` that fits, or 0."""
    return bisect_left(range(1, limit + 1), True, key=lambda number: not fits(number))


def compose(news: News, markup: Markup, public_url: str, fits: Callable[[str, str], bool]) -> Message:
    """As much as `fits(title, body)` allows: a few things in full, then others by name, then more in full."""
    things = _things(news)
    title = _title(things, news.forgotten)

    def body(full: int, named: int) -> str:
        lines = [line for thing in things[:full] for line in thing.in_full(markup, public_url)]
        lines += [thing.heading(markup) for thing in things[full:named]]
        if more := len(things) - max(full, named) + news.forgotten:
            lines += [f"And {more} more.", markup.link(f"{public_url}/")]
        return markup.newline.join(lines).removesuffix(markup.newline)

    every = len(things)
    full = _most(min(every, _ALWAYS_IN_FULL), lambda number: fits(title, body(number, 0)))
    if fits(title, body(full, every)):
        full, named = _most(every, lambda number: fits(title, body(number, every))), every
    else:
        named = _most(every, lambda number: fits(title, body(full, number)))
    return Message(title, body(full, named), "success" if things[0].news == _ENDED else "failure")


def trial(markup: Markup, public_url: str) -> Message:
    lines = ["This is a test. Messages from Phaseline reach you here.", markup.link(f"{public_url}/")]
    return Message("Phaseline: a test", markup.newline.join(lines), "info")
