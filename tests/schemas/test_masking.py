import json
import re
import time
from hashlib import sha256
from pathlib import Path
from random import Random

import ijson
import msgspec
import pytest

from schemas.dead_letters import DeadLetter
from schemas.errors import BadRecord, UserError
from schemas.events import REPEAT_TOKEN, to_json_object
from schemas.masking import format_1, mask, mask_all, named_values
from schemas.masking.spans import MOST_PLACES
from schemas.versions import NEWEST
from schemas.wire import framing
from tests.support.inputs import secrets
from tests.support.inputs.events import admitted, at, avro, core_event, emulator_event, plugin_event
from tests.support.manual import text_of

MESSAGES = Path(secrets.__file__).with_name("error_messages.txt").read_text().splitlines()[1:]
LEAK, MASKED = "DB_PASSWORD2=hunter2", "DB_PASSWORD2=***"
PIECES = [*" =:@/?&'\",}[(<>x\n\\-.;\xa0\u017f", "://", "--password", "token", "-u", "Bearer ", "***", "sha1:", "key"]
PIECES += ["Pw", "80", "name", "value", "Cookie", "auth", "mysql", "-p", "hunter2", "@h.org", "a" * 255]


def jumbles(count):
    random = Random(1)
    return ["".join(random.choices(PIECES, k=random.randint(1, 16))) for _ in range(count)]


def test_each_secret_goes_and_nothing_else_does():
    cases = dict(secrets.cases())
    assert len(cases) > 2000 and {text: mask(text) for text in cases if mask(text) != cases[text]} == {}


def test_a_secret_is_found_among_other_text():
    random = Random(1)
    for text, masked in secrets.cases():
        is_end_of_key = "-END" in text and "-BEGIN" not in text  # which may start with the last word of any line
        before = "log:" if is_end_of_key else random.choice(MESSAGES)
        assert mask(f"{before}\n{text}") == f"{before}\n{masked}"


def test_error_messages_come_through_unchanged():
    assert len(MESSAGES) > 150 and {text: mask(text) for text in MESSAGES if mask(text) != text} == {}
    assert mask("\n".join(MESSAGES)) == "\n".join(MESSAGES)


def test_recorded_messages_come_through_unchanged(conformance):
    def texts(value):
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return {value} if isinstance(value, str) else {text for each in inner for text in texts(each)}

    files = [file for folder in ("kubernetes", "waggle") for file in (conformance / folder).rglob("*.json*")]
    recorded = texts([value for file in files for value in ijson.items(file.read_bytes(), "", multiple_values=True)])
    assert len(recorded) > 1000 and [text for text in recorded if mask(text) != text] == []


def test_masking_twice_is_masking_once():
    once = [mask(text) for text in jumbles(10_000)] + [masked for _, masked in secrets.cases()]
    assert [text for text in once if mask(text) != text] == []


def test_a_text_that_is_made_to_be_slow_gets_bounded_work_and_still_leaks_nothing(monkeypatch):
    judged = []
    monkeypatch.setattr(named_values, "_secrets_at", lambda _: judged.append(1))
    masked = mask("pw " * 300_000 + LEAK)
    assert masked == "pw " * MOST_PLACES + "***" and len(judged) < 3 * MOST_PLACES


def test_format_1s_rules_give_what_its_release_did():
    """The digest is of that release's results for the same texts."""
    results = [format_1.mask_all({text: text}) for text in jumbles(20_000)]
    assert sha256(json.dumps(results).encode()).hexdigest()[:16] == "736e7689e52c25e0"


def test_names_and_flags_mark_values_in_structures():
    given = {
        "DB_PASSWORD2": "swordfish",
        "pin": 8462,
        "credentials": {"user": "bob"},
        "env": [{"name": "STRIPE_KEY", "value": "swordfish"}, {"name": "MODE", "value": "fast"}],
        "args": ["--token", "swordfish", "--port", "80"],
        "https://bob:swordfish@example.org": "up",
    }
    kept = {"auth": "oidc", "token_count": "17", "secretName": "db", "key": "zone", "use_password": True}
    assert mask_all(given | kept) == kept | {
        **dict.fromkeys(["DB_PASSWORD2", "pin", "credentials"], "***"),
        "env": [{"name": "STRIPE_KEY", "value": "***"}, {"name": "MODE", "value": "fast"}],
        "args": ["--token", "***", "--port", "80"],
        "https://bob:***@example.org": "up",
    }


def test_every_free_text_field_is_masked():
    pairs = {"note": LEAK, "STRIPE_KEY": "hunter2", LEAK: "", "name": "API_TOKEN", "value": "hunter2"}
    error = dict.fromkeys(["error_kind", "message", "source", "node", "node_kind"], LEAK)
    pod = {"time": at(0), "type": "PodObserved", "cluster": "c", "uid": "u"}
    alone = {"message": LEAK, "reason": LEAK, "attributes": pairs}
    fields_of = [
        (plugin_event(0, "failed"), dict.fromkeys(["args", "error_log", "image", "selector"], LEAK)),
        (core_event(0, "RuntimeError"), {"error": error, "phase": LEAK, "policy": LEAK}),
        (emulator_event(0, "run.started"), {"urls": [LEAK], "video_path": LEAK}),
        (pod, {"labels": pairs, "owner": LEAK, "reporter": LEAK, "containers": [{"name": "a", "image": LEAK}]}),
        (pod, {"conditions": [{"type": "Ready", "holds": False, "reason": LEAK}]}),
    ]
    for base, fields in fields_of:
        for name, value in (alone | fields).items():
            stored = admitted({**base, name: value}).to_json().decode()
            assert "hunter2" not in stored and MASKED in stored, name


def test_every_text_of_unlimited_length_is_free_text_unless_it_is_a_time_or_an_id():
    unmasked = {
        field.name
        for schema in NEWEST.values()
        for field in msgspec.structs.fields(schema.record_type)
        if field.type in (str, list[str], dict[str, str]) and field.name not in schema.record_type.free_text
    }
    assert unmasked == {"created", "started", "deletion_requested", "first_seen", "event_uid"}


def test_the_id_that_is_retired_is_never_taken_for_a_token():
    entity = f"plugin.N1.g.{secrets.TOKENS[0]}"
    assert admitted(plugin_event(0, "Retired", attributes={"id": entity})).record.attributes == {"id": entity}


def test_a_dead_letter_holds_neither_a_secret_nor_what_would_confirm_one():
    sent = to_json_object(admitted(plugin_event(0, "queued", args=LEAK)))
    for change in ({"plugin": ""}, {"time": 1}):
        with pytest.raises(BadRecord) as refused:
            framing.decode(avro({**sent, "message": LEAK, **change}), "plugin", time.time_ns())
        content = refused.value.masked_content
        assert MASKED in content and "hunter2" not in content and sent["attributes"][REPEAT_TOKEN] not in content


def test_no_cause_holds_a_secret():
    causes = [BadRecord(LEAK).cause, str(BadRecord(LEAK)), str(UserError(LEAK)), DeadLetter("", 0, "", "", LEAK).cause]
    assert set(causes) == {MASKED}


def test_the_manuals_examples_are_true():
    examples = re.findall(r"^\| `([^`]+)` \| `([^`]+)` \|$", text_of("docs/producers/masking.md"), re.MULTILINE)
    assert len(examples) == 4 and [(sent, mask(sent)) for sent, _ in examples] == examples
