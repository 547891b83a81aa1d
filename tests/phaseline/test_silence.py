"""`phaseline silence` on a real server, and the findings in its change feed."""

import json
from functools import partial

import pytest

from tests.support.inputs.events import core_event
from tests.support.running.feeds import Dashboard
from tests.support.running.in_process import cli, client_command
from tests.support.running.servers import Server, command, until, until_folded

WHY = ("--for", "4h", "--reason", "a new disk")


def silence(server, *arguments):
    done = client_command("silence", *arguments, "--url", server.url)
    assert done.returncode == 0, done.stderr
    return done.stdout


def silenced(server):
    return [each["engine"] for each in server.items("findings", silenced=True)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("silence"), "up", "--data-dir", "data")
    try:
        server.ready().post(*(core_event(0, "Admitted", engine=engine) for engine in "abc"))
        yield server
    finally:
        server.stop()


def test_a_silence_is_set_shown_replaced_and_lifted(server):
    first, _ = json.loads(silence(server, "--engine", "a", "--engine", "b", *WHY, "--json"))["silenced"]
    assert (first["findings"], silenced(server)) == (1, ["a", "b"])
    assert client_command("status", "--url", server.url).stdout.count("Z: a new disk") == 2
    assert "engine=a, until" in silence(server, "--engine", "a", "--for", "1d", "--reason", "later")
    assert sorted(each["reason"] for each in server.items("silences")) == ["a new disk", "later"]
    assert silence(server, "--lift", first["id"]) == f"lifted {first['id']}: engine=a\n"
    silence(server, "--lift", "--engine", "b")
    silence(server, "pipeline.c", "--rule", "stuck", "--match", "core=0", *WHY)
    assert silenced(server) == ["c"]
    silence(server, "--lift", "--match", "core=0", "--rule", "stuck", "pipeline.c")
    assert server.items("silences") == server.differences() == []


@pytest.mark.parametrize(
    ("arguments", "words", "status"),
    [
        (WHY, "give an ID", 2),
        (("--engine", "a", "--reason", "r"), "--for 4h", 2),
        (("--engine", "a", "--for", "4h"), "--reason", 2),
        (("--engine", "a", "--reason", "r", "--for", "4"), "not a duration", 2),
        (("--engine", "a", "--reason", "r", "--for", "0"), "1s to 365d", 2),
        (("--engine", "a", "--reason", "r", "--for", "99999d"), "1s to 365d", 2),
        (("--engine", "a", *WHY, "--lift"), "not both", 2),
        (("--engine", "", *WHY), "empty", 2),
        (("--engine", "a" * 20_000, *WHY), "16,384", 2),
        (("--rule", "stuk", *WHY), "is no rule", 2),
        (("--match", "colour=red", *WHY), "'colour' is not one of", 2),
        (("--engine", "password=hunter2", *WHY), "masked", 1),
        (("pipeline.a.g.p", "pipeline.z.g.p", *WHY), "nothing has the id 'pipeline.z.g.p'", 1),
        (("--lift", "--engine", "z"), "none was lifted", 1),
    ],
)
def test_a_refusal_says_why_and_silences_nothing(server, arguments, words, status):
    assert cli("silence", *arguments, "--url", server.url).is_refusal(words, status=status)
    assert server.items("silences") == []


@pytest.mark.system
def test_the_feed_follows_findings(server):
    def is_current():
        listed = {each["key"]: each["silenced"] for each in server.items("findings", engine=["a", "x"])}
        return {key: each["silenced"] for key, each in board.entities.items() if "rule" in each} == listed

    with (board := Dashboard()).following(server.url, kind="finding,pipeline", engine=["a", "x"], rule="stuck"):
        assert is_current() and set(board.entities) == {"stuck:pipeline.a.g.p.core.0", "pipeline.a.g.p"}
        for step in (
            partial(server.post, core_event(0, "Admitted", engine="x")),
            partial(silence, server, "--engine", "x", *WHY),
            partial(silence, server, "--engine", "x", "--lift"),
            partial(server.post, core_event(1, "Ready", engine="x")),
        ):
            step()
            until(is_current, "the feed")
        told = len(board.events)
        until(lambda: board.events[told:], "a quiet second")
    keys = [item["key"] for _, data in board.events for item in data.get("items", ()) if "rule" in item]
    assert keys == ["stuck:pipeline.a.g.p.core.0", *["stuck:pipeline.x.g.p.core.0"] * 3]
    assert server.get("changes", rule="stuck").status_code == 400


@pytest.mark.system
def test_a_silence_on_kafka_outlasts_a_restart_and_a_restore(kafka, launch, tmp_path):
    flags = ["up", *kafka.flags, "--data-dir", "data"]
    server = launch(*flags)
    server.post(*(core_event(0, "Admitted", engine=engine) for engine in "ab"))
    silence(server, "--engine", "a", "--engine", "b", *WHY)
    [start] = {each["start"] for each in server.items("silences")}
    kafka.send({"time": start, "type": "SilenceLifted", "node": "*", "attributes": {"engine": "b"}})
    until_folded(server)
    assert (silenced(server), server.differences()) == (["a"], [])
    assert cli("backup", tmp_path / "file", "--url", server.url).status == 0
    server.stop()
    assert silenced(launch(*flags)) == ["a"]
    assert command("restore", tmp_path / "file", "--data-dir", tmp_path / "restored").returncode == 0
    assert silenced(launch("up", "--data-dir", "restored")) == ["a"]
