"""The notifier as a process, between a real server, a webhook and a mail server."""

import json
import signal
import time
from contextlib import ExitStack

import psutil
import pytest

from schemas.times import SECOND, format_time
from tests.support.inputs.events import core_event, plugin_event
from tests.support.running.servers import PHASELINE, start, until
from tests.support.services.receivers import SECRET, mailbox, webhook

pytestmark = pytest.mark.system

YEAR = 365 * 86_400


def ago(seconds):
    return format_time(time.time_ns() - round(seconds * SECOND))


def core(pipeline, *types, age=0, engine="e"):
    """A core's events, a millisecond apart."""
    times = [ago(age + (len(types) - place) / 1000) for place in range(len(types))]
    return [
        core_event(0, each, engine=engine, pipeline=pipeline, time=at) for each, at in zip(types, times, strict=True)
    ]


def broken(pipeline, **options):
    return core(pipeline, "Admitted", "Ready", "RuntimeError", **options)


def mended(pipeline, **options):
    return core(pipeline, "StartRequested", "Admitted", "Ready", **options)


def entries(folder):
    """What the notifier has recorded, for all receivers."""
    file = folder / "notify.json"
    ledgers = json.loads(file.read_text())["ledgers"].values() if file.exists() else []
    return [entry for ledger in ledgers for entry in ledger.get("entries", {}).values()]


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def test_one_message_for_many_and_none_lost_or_repeated(launch, stack, tmp_path):
    hook, box = stack.enter_context(webhook()), stack.enter_context(mailbox())
    server, folder, log = launch("up", "--data-dir", "data"), tmp_path / "told", tmp_path / "notify.log"
    addresses = hook.address(query=f"?format={SECRET}"), box.address()  # Apprise would log that format.
    routes = json.dumps([{"to": each, "after": "1s"} for each in addresses])

    def notifier():
        line = [*PHASELINE, "notify", "--url", server.url, "--data-dir", folder]
        process = start(line, log, PHASELINE_NOTIFY=routes)
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    def kill_when_recorded(count):
        until(lambda: sum("told" in each for each in entries(folder)) == count, "the deliveries to be recorded")
        process.kill()
        process.wait()

    # Last year's history leaves failed verdicts, findings and a silent source.
    process = notifier()
    until((folder / "notify.json").exists, "the notifier to start")
    server.post(*broken("old", age=YEAR), *core("half", "Admitted", age=YEAR))
    beat = {"time": ago(YEAR), "type": "Heartbeat", "engine": "gone", "ttl": 1}
    server.post(beat, *core("fine", "Admitted", "Ready", age=YEAR, engine="gone"))
    server.post(*(plugin_event(0, "failed", run, time=ago(YEAR - int(run))) for run in "123"))
    assert {each["rule"] for each in server.items("findings")} == {"crash_loop", "silent_source", "stuck"}
    names = [f"p{number:03}" for number in range(200)]
    for batch in range(4):
        server.post(*(event for name in names[batch::4] for event in broken(name)))
    kill_when_recorded(2 * 200)
    assert hook.titles == box.titles == ["Phaseline: 200 failing"]
    for text in (hook.bodies[0]["message"], box.mails[0].get_content()):
        assert all(f"pipeline e/g/{name}" in text for name in names)
        assert f"{server.url}/#/entity?id=pipeline.e.g.p000" in text

    # One breaks while the notifier is dead, and it is killed again before the webhook has answered.
    server.post(*broken("late"))
    box.is_down = True
    hook.may_answer.clear()
    process = notifier()
    until(lambda: len(hook.bodies) == 2, "the message to be on its way")
    kill_when_recorded(2 * 200)
    hook.may_answer.set()
    process = notifier()
    until(lambda: len(hook.bodies) == 3, "the unrecorded message to be sent again")

    # All ends while the mail server is still down.
    server.post(*(event for name in [*names, "late"] for event in mended(name)))
    until(lambda: len(hook.bodies) == 4, "the end to be told")
    box.is_down = False
    until(lambda: not entries(folder), "the mail server to get its message")
    assert hook.titles[1:] == [*["Phaseline, failing: pipeline e/g/late"] * 2, "Phaseline: 201 ended"]
    assert box.titles[1:] == ["Phaseline: 1 failed and ended, 200 ended"]
    process.terminate()
    assert process.wait(30) == 0
    assert "route 2 (E-Mail) is out of reach" in log.read_text()
    assert SECRET not in log.read_text() + (folder / "notify.json").read_text()


def test_it_says_once_that_it_cannot_see_and_tells_what_it_missed(launch, stack, tmp_path):
    hook, server = stack.enter_context(webhook()), launch("up", "--data-dir", "data")
    server.post(*broken("a", age=60))
    line, routes = (
        [*PHASELINE, "notify", "--url", server.url, "--data-dir", "told"],
        [{"to": hook.address(), "after": 0}],
    )
    process = start(line, tmp_path / "notify.log", tmp_path, PHASELINE_NOTIFY=json.dumps(routes))
    stack.callback(process.wait)
    stack.callback(process.kill)
    until(lambda: hook.bodies, "what broke before the start to be told")
    server.stop()
    until(lambda: len(hook.bodies) == 2, "word that it cannot see")
    process.send_signal(signal.SIGSTOP)
    server = launch("up", "--data-dir", "data", port=server.port)
    server.post(*broken("b", age=1), *mended("b"))
    process.send_signal(signal.SIGCONT)
    until(lambda: "can see again" in hook.bodies[-1]["message"], "word that it sees again")
    assert hook.titles == [
        "Phaseline, failing: pipeline e/g/a",
        "Phaseline cannot see",
        "Phaseline: 1 failed and ended, 1 ended",
    ]


def test_up_keeps_a_notifier_for_as_long_as_it_lives(launch, stack, tmp_path):
    hook = stack.enter_context(webhook())
    config = {"notify": [{"to": hook.address(), "after": 0}], "write_token": "w", "public_url": "https://ops.example"}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    server = launch("up", "--data-dir", "data", "--config", "config.yaml")
    assert "Notifier   on, with 1 route\n" in server.output
    server.http.headers["authorization"] = "Bearer w"
    [first] = until(psutil.Process(server.process.pid).children, "the notifier")
    first.kill()
    server.post(*(plugin_event(0, "failed", run, time=ago(9 - int(run))) for run in "123"))
    until(lambda: hook.bodies, "the finding to be told")
    assert "has failed 3 times in a row (crash_loop, since" in hook.bodies[0]["message"]
    assert "https://ops.example/#/entity?id=plugin.N1.g.p" in hook.bodies[0]["message"]
    [second] = psutil.Process(server.process.pid).children()
    assert SECRET not in f"{second.cmdline()} {second.environ()} {server.output}"
    server.process.kill()

    def has_ended():
        try:
            return second.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(has_ended, "the notifier to end with its parent")
