"""What reaches a webhook or a mailbox through Apprise, and what is said of the setting `notify`."""

import json
import re
import threading

import pytest
from markdown_it import MarkdownIt
from pydantic import SecretStr

from phaseline.notify.ledger import Entry, Ledger, News
from phaseline.notify.message import compose
from phaseline.notify.receiver import receivers_of
from phaseline.notify.routes import Route
from phaseline.notify.store import open_store
from phaseline.notify.troubles import Trouble
from phaseline.settings.loading import load_settings
from schemas.errors import UserError
from schemas.times import MINUTE
from tests.support.inputs.events import START
from tests.support.running.in_process import client_command
from tests.support.services.receivers import SECRET, mailbox, webhook

PAGE = "https://phaseline.example"
AWKWARD = "<b>x</b> **y** `z` [a](b) @channel <!here> <@U1> &amp;\r\nBcc: other@example.org\x1b[2J"


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


def entry(name, cause="it broke", **how):
    trouble = Trouble("stuck", f"pod.{len(name)}.{name[:6]}", f"pod {name}", cause, START, START)
    return Entry(trouble, START, **how)


def send(address, *entries):
    [receiver] = receivers_of([Route(SecretStr(address))])
    receiver.send(compose(News(entries), receiver.markup, PAGE, receiver.fits))


def tags(html):
    return set(re.findall(r"<(\w+)", html))


def test_a_message_names_the_thing_the_cause_the_time_and_the_page(hook):
    send(hook.address(), entry("web"))
    send(hook.address(), entry("web", told=True, gone=START + MINUTE, over=True, retired=True))
    assert hook.titles == ["Phaseline, failing: pod web", "Phaseline, ended: pod web"]
    assert [each["type"] for each in hook.bodies] == ["failure", "success"]
    assert hook.bodies[0]["message"].splitlines() == [
        "Failing: pod web",
        "it broke (stuck, since 2024-05-01T10:00:00Z)",
        f"{PAGE}/#/entity?id=pod.3.web",
    ]
    assert (
        "Was: it broke (stuck, from 2024-05-01T10:00:00Z to 2024-05-01T10:01:00Z, retired)" in hook.bodies[1]["message"]
    )


def test_a_link_does_not_end_in_punctuation(hook):
    send(hook.address(), entry("web."))
    assert hook.bodies[0]["message"].endswith("?id=pod.4.web%2E")


def test_a_failed_verdict_and_the_findings_on_its_parts_are_one_thing(hook):
    found = [("stuck", "store.a.till.1"), ("readyz", "store.a"), ("stuck", "store.ab.till.1")]
    send(
        hook.address(),
        *(Entry(Trouble(rule, name, name, f"{name} broke", START, START), START) for rule, name in found),
    )
    assert hook.titles == ["Phaseline: 2 failing"]
    starts = [line.split(" (")[0] for line in hook.bodies[0]["message"].splitlines()[:3]]
    assert starts == ["Failing: store.a", "store.a broke", "store.a.till.1 broke"]


def test_a_slow_receiver_is_waited_for_unless_its_address_says_otherwise(hook, monkeypatch):
    monkeypatch.setattr("apprise.URLBase.socket_read_timeout", 0.01)
    hook.may_answer.clear()
    with pytest.raises(UserError, match="out of reach"):
        send(hook.address(query="?rto=0.02"), entry("web"))
    threading.Timer(0.3, hook.may_answer.set).start()
    send(hook.address(), entry("web"))


@pytest.mark.parametrize(
    ("scheme", "query", "field", "own_tags"),
    [("json", "?format=markdown", "message", {"p", "br", "a"}), ("mmost", "", "text", {"p"})],
)
def test_text_stays_text_in_markdown_and_mentions_nobody(hook, scheme, query, field, own_tags):
    send(hook.address(scheme, query), entry(AWKWARD, AWKWARD))
    [body] = hook.bodies
    shown = MarkdownIt().render(body[field])
    assert tags(shown) == own_tags and shown.count("&lt;b&gt;x&lt;/b&gt; **y** `z` [a]") == 2
    assert not re.search(r"@\w|<!|\x1b", body[field])


def test_text_is_no_template(hook):
    cause = '{{app_title}} {0} %s $x \\n :smile: ", "type": "success'
    send(hook.address(), entry("web", cause))
    assert cause in hook.bodies[0]["message"] and hook.bodies[0]["type"] == "failure"


def test_text_stays_text_in_mail():
    with mailbox() as box:
        send(box.address(), entry(AWKWARD, AWKWARD))
        send(box.address("&format=html"), entry(AWKWARD, AWKWARD))
    plain, rich = box.mails
    assert box.titles == ["Phaseline: 1 failing"] * 2 and box.recipients == {f"{SECRET}@example.org"}
    assert plain.get_content_type() == "text/plain" and "<b>x</b> **y**" in plain.get_content()
    assert tags(rich.get_body(["html"]).get_content()) == {"a", "br"}


@pytest.mark.parametrize(("scheme", "field", "limit"), [("json", "message", 32_768), ("mmost", "text", 4000)])
def test_ten_thousand_failures_fit_one_message_and_are_all_counted(hook, scheme, field, limit):
    send(hook.address(scheme), *(entry(f"{number:05}-é_", "é*" * 5000) for number in range(10_000)))
    [text] = [each[field] for each in hook.bodies]
    assert limit * 0.9 < len(text.encode()) <= limit and text.endswith(f"{PAGE}/")
    assert text.count("Failing: ") + int(re.search(r"And (\d+) more", text)[1]) == 10_000


def with_routes(tmp_path, routes):
    (tmp_path / "config.yaml").write_text(json.dumps({"notify": routes}))
    return tmp_path / "config.yaml"


def test_the_test_goes_to_every_route_and_names_the_one_that_fails(hook, tmp_path):
    with webhook() as broken, mailbox() as box:
        broken.status = 404
        (tmp_path / "address").write_text(box.address() + "\n")
        routes = [{"to": broken.address(query="?optional=yes")}, {"to": hook.address(), "match": "stuck"}]
        config = with_routes(tmp_path, [*routes, {"to_file": str(tmp_path / "address")}, routes[1]])
        done = client_command("notify", "--test", "--config", config)
    assert (done.returncode, done.stdout) == (1, "route 2: sent\nroute 3: sent\nroute 4: sent\n")
    assert done.stderr == "phaseline: route 1 (JSON) answered 404\n"
    assert hook.titles == box.titles * 2 == ["Phaseline: a test"] * 2
    assert SECRET not in repr(load_settings(config))


@pytest.mark.parametrize(
    ("routes", "cause"),
    [
        (lambda to: [], "nobody to tell"),
        (lambda to: to, "valid list"),
        (lambda to: [to], "entry 1: a route is a table"),
        (lambda to: [{to: None}], "entry 1: a route is a table"),
        (lambda to: [{"after": "1m"}], "one of `to` and `to_file`"),
        (lambda to: [{"to": SECRET}], "one Apprise address"),
        (lambda to: [{"to": to}, {"to": f"no{to}"}], "entry 2: Apprise cannot use"),
        (lambda to: [{"to": f"{to}?method={SECRET}"}], "Apprise cannot use"),
        (lambda to: [{"to_file": to}], "cannot read that file"),
        (lambda to: [{"to": to, "after": 5}], "such as 30s"),
        (lambda to: [{"to": to, "match": to}], "`match.rule` takes only readyz, livez"),
        (lambda to: [{"to": to, "match": {"namespce": "a"}}], "namespace"),
        (lambda to: [{"to": to, "match": {"node": []}}], "`match.node`"),
    ],
)
def test_a_wrong_route_is_refused_without_its_address(hook, tmp_path, routes, cause):
    done = client_command("notify", "--test", "--config", with_routes(tmp_path, routes(hook.address())))
    assert done.returncode == 2 and cause in done.stderr and SECRET not in done.stderr
    assert hook.bodies == []


def test_an_address_in_place_of_a_setting_is_not_quoted(hook, tmp_path):
    (tmp_path / "config.yaml").write_text(f"notify:\n{hook.address()}:\n")
    done = client_command("notify", "--config", tmp_path / "config.yaml")
    assert done.returncode == 2 and "an address stands" in done.stderr and SECRET not in done.stderr


def test_routes_in_a_variable_and_links_without_a_login(hook):
    variables = {"PHASELINE_NOTIFY": json.dumps([{"to": hook.address()}])}
    assert client_command("notify", "--test", "--url", "http://me:pw@phaseline.example", **variables).returncode == 0
    assert client_command("notify", "--test", PHASELINE_PUBLIC_URL=f"{PAGE}/ops/", **variables).returncode == 0
    assert [each["message"].split()[-1] for each in hook.bodies] == ["http://phaseline.example/", f"{PAGE}/ops/"]
    refusal = client_command("notify", PHASELINE_NOTIFY=hook.address()).stderr
    assert "PHASELINE_NOTIFY must be a JSON array" in refusal and SECRET not in refusal


def test_the_record_follows_an_address_and_does_not_hold_it(tmp_path, monkeypatch):
    monkeypatch.setattr("phaseline.notify.store._LOCK_SECONDS", 0)
    first, second, told = SecretStr(f"{SECRET}-1"), SecretStr(f"{SECRET}-2"), entry("web", stood=True, told=True)
    with open_store(tmp_path, [first]) as store:
        store.record(0, Ledger({told.trouble.key: told}, START))
        with pytest.raises(UserError, match="another notifier"), open_store(tmp_path, [first]):
            pass
    with open_store(tmp_path, [second, first]) as store:
        assert [each.entries[told.trouble.key].told for each in store.ledgers] == [False, True]
    assert SECRET not in (tmp_path / "notify.json").read_text()


def test_a_damaged_or_unwritable_record_stops_no_message(tmp_path, caplog):
    (tmp_path / "notify.json").write_text("{")
    with open_store(tmp_path, [SecretStr("a")]) as store:
        (tmp_path / "notify.new").mkdir()
        store.record(0, Ledger(looked=START))
        assert store.ledgers[0].looked == START
    assert "is damaged" in caplog.text and "cannot write" in caplog.text
