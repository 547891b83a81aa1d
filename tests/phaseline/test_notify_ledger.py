"""What a receiver is told, and when. Times are in seconds."""

import random

import msgspec
import pytest
from pydantic import SecretStr

from phaseline.notify import ledger as rules
from phaseline.notify.ledger import Ledger, advanced, delivered, first_ledger, owed
from phaseline.notify.routes import Route
from phaseline.notify.troubles import Look, Sighting, Trouble, blind_look
from schemas.times import SECOND
from tests.support.inputs.events import START

DAY = 86_400


def ns(seconds):
    return START + seconds * SECOND


def failing(name, since, rule="readyz", **how):
    trouble = Trouble(rule, name, name, "it broke", ns(since), ns(since), "thing", {"team": name[0]})
    return Sighting(trouble, ns(since), **how)


def route(after=60, **match):
    return Route(SecretStr("unused"), match, after * SECOND)


class Listener:
    """Looks every 10 seconds, with a restart each time. `heard` has each message's time and content."""

    def __init__(self, *routes, ledger=None, now=0):
        self.routes, self.ledger, self.now, self.heard = routes or [route()], ledger or Ledger(), now, []

    def until(self, end, *sightings, down=False, blind=False, hidden=(), silenced=(), retired=()):
        while self.now < end:
            now = ns(self.now)
            present = {each.trouble.key: each for each in sightings if each.trouble.since <= now}
            tests = [lambda trouble, ids=ids: trouble.id in ids for ids in (hidden, silenced, retired)]
            look = blind_look(now, "no answer") if blind else Look(now, present, None, *tests)
            stored = msgspec.json.encode(advanced(self.ledger, look, self.routes))
            self.ledger = msgspec.json.decode(stored, type=Ledger)
            if not down and (news := owed(self.ledger, now, self.routes)):
                signs = ["+" if not each.over else "-" if each.told else "+-" for each in news.entries]
                told = [sign + each.trouble.thing for sign, each in zip(signs, news.entries, strict=True)]
                self.heard.append((self.now, " ".join(told)))
                self.ledger, self.news = delivered(self.ledger, news), news
            self.now += 10
        return self


def test_a_trouble_is_told_once_it_has_stood_and_once_it_has_ended():
    listener = Listener().until(500, failing("a", 10)).until(900)
    assert listener.heard == [(70, "+a"), (560, "-a")]
    assert listener.ledger.entries == {}


def test_what_is_brief_is_never_told():
    listener = Listener()
    for start in range(0, 600, 60):
        listener.until(start + 50, failing("a", start)).until(start + 60)
    assert listener.heard == [] and listener.ledger.entries == {}


def test_a_recovery_between_two_looks_restarts_the_wait():
    assert Listener().until(50, failing("a", 0)).until(200, failing("a", 45)).heard == [(110, "+a")]


def test_what_flaps_after_it_was_told_stays_one_trouble():
    listener = Listener().until(100, failing("a", 0))
    for start in range(130, 700, 60):
        listener.until(start).until(start + 30, failing("a", start))
    assert listener.until(900).heard == [(60, "+a"), (760, "-a")]
    assert listener.news.entries[0].trouble.since == ns(0)


def test_what_starts_together_goes_in_one_message():
    troubles = failing("a", 0), failing("b", 9), failing("c", 28), failing("d", 45)
    assert Listener().until(200, *troubles).heard == [(90, "+a +b +c"), (110, "+d")]


def test_a_steady_trickle_cannot_hold_a_message_back():
    listener = Listener(route(0)).until(200, *(failing(f"t{at}", at) for at in range(0, 200, 5)))
    assert listener.heard[0][0] == 40


def test_a_receiver_that_was_down_hears_of_what_ended_meanwhile():
    listener = Listener().until(100, failing("a", 0)).until(300, failing("b", 100), failing("c", 100), down=True)
    assert listener.until(3 * DAY // 100, failing("c", 100), down=True).until(3000, failing("c", 100)).heard == [
        (60, "+a"),
        (2600, "-a +-b +c"),
    ]


def test_what_waits_for_a_receiver_is_bounded(monkeypatch):
    monkeypatch.setattr(rules, "MAX_ENDED", 3)
    listener = Listener().until(100, *(failing(name, 0) for name in "abcde"), down=True).until(200, down=True)
    assert len(listener.ledger.entries) == 3
    assert listener.until(210).news.forgotten == 2 and listener.ledger.forgotten == 0


def test_blindness_is_said_once_and_raises_and_ends_nothing():
    listener = Listener().until(100, failing("a", 0), failing("b", 80)).until(1000, blind=True)
    assert listener.heard == [(60, "+a"), (160, "+Phaseline")]
    assert listener.until(1200, failing("b", 80)).heard[2:] == [(1000, "+b"), (1060, "-Phaseline -a")]


def test_one_stale_source_holds_back_only_its_own():
    listener = Listener().until(100, failing("a", 0), failing("b", 0))
    listener.until(400, failing("c", 100, is_fresh=False), failing("d", 100), hidden="ac")
    assert listener.heard == [(60, "+a +b"), (160, "-b +d")]
    assert listener.until(600, hidden="ac", retired="a").heard[2:] == [(460, "-a -d")]


def test_a_silence_puts_off_both_the_beginning_and_the_end():
    a, b, c = failing("a", 0), failing("b", 100), failing("c", 100)
    listener = Listener().until(100, a).until(300, a, b, c, silenced="abc").until(500, b, silenced="abc")
    assert listener.until(700, b).heard == [(60, "+a"), (500, "-a +b")]


def test_the_end_of_a_silence_repeats_nothing():
    a = failing("a", 0)
    assert Listener().until(100, a).until(300, a, silenced="a").until(500, a).heard == [(60, "+a")]


def test_history_is_not_news_and_a_recent_failure_is():
    troubles = failing("old", -365 * DAY), failing("recent", -600), failing("live", -9 * DAY, is_watched=True)
    troubles += (failing("imported", -300 * DAY, is_watched=True),)
    assert Listener().until(100, *troubles).until(300).heard == [(10, "+live +recent"), (160, "-live -recent")]


def test_what_broke_during_a_long_downtime_is_told():
    ledger = Listener().until(10).ledger
    troubles = failing("a", 100), failing("b", 200, ended=ns(900)), failing("brief", 200, ended=ns(230))
    troubles += (failing("before", -500, ended=ns(-100)),)
    heard = Listener(ledger=ledger, now=50 * DAY).until(50 * DAY + 100, *troubles).heard
    assert heard == [(50 * DAY + 10, "+a +-b")]


def test_an_end_that_was_missed_is_told_with_its_own_time():
    ledger = Listener().until(100, failing("a", 0)).ledger
    listener = Listener(ledger=ledger, now=900).until(910, failing("a", 0, ended=ns(200)))
    assert listener.heard == [(900, "-a")] and listener.news.entries[0].gone == ns(200)


def test_routes_choose_by_rule_and_names_and_the_shortest_wait_counts():
    troubles = failing("a1", 0), failing("a2", 0, "stuck"), failing("b1", 0), failing("c1", 0, "stuck")
    listener = Listener(route(200, team=["a", "b"]), route(20, team=["a"], rule=["stuck"])).until(300, *troubles)
    assert listener.heard == [(20, "+a2"), (200, "+a1 +b1")]


def test_an_edited_match_repeats_nothing_and_ends_nothing():
    troubles = failing("a", 0), failing("b", 0), failing("c", 0)
    ledger = Listener(route(team=["a", "b"])).until(100, *troubles).ledger
    assert Listener(route(team=["b", "c"]), ledger=ledger, now=100).until(300, *troubles).heard == [(110, "+c")]


def test_a_new_receiver_hears_of_what_has_long_been_known():
    other = Listener().until(100, failing("a", 0), failing("b", 0)).ledger
    listener = Listener(ledger=first_ledger([other]), now=9 * DAY).until(9 * DAY + 200, failing("a", 0))
    assert listener.heard == [(9 * DAY, "+a")]


@pytest.mark.parametrize("seed", range(20))
def test_beginnings_and_ends_alternate_and_the_last_word_is_true(seed):
    draw, listener, since = random.Random(seed), Listener(), {}
    for _ in range(60):
        for name in draw.sample("abcd", 1):
            if since.pop(name, None) is None:
                since[name] = listener.now
        mishaps = {"down": draw.random() < 0.3, "blind": draw.random() < 0.1, "silenced": draw.sample("abcdefgh", 1)}
        listener.until(listener.now + draw.choice([10, 40, 90]), *map(failing, since, since.values()), **mishaps)
    listener.until(listener.now + 200, *map(failing, since, since.values()))
    believed = set()
    for word in " ".join(message for _, message in listener.heard).split():
        name = word.lstrip("+-")
        assert (name in believed) == word.startswith("-")
        believed = believed - {name} if "-" in word else believed | {name}
    assert believed == set(since) == {each.trouble.id for each in listener.ledger.entries.values()}
