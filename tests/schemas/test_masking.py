import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.masking import mask
from tests.support.inputs.events import admitted, core_event, plugin_event


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("rtsp://user:secret@camera/stream", "rtsp://user:***@camera/stream"),
        ("-stream rtsp://admin:p@ss/w:rd@10.0.0.2:554/a -n 3", "-stream rtsp://admin:***@10.0.0.2:554/a -n 3"),
        ("https://ghp0123@example.org/repo", "https://***@example.org/repo"),
        ("--camera admin:hunter2@10.0.0.2", "--camera admin:***@10.0.0.2"),
        ("--password secret --port 80", "--password *** --port 80"),
        ("--password=secret -v", "--password=*** -v"),
        ("-password 'two words' -v", "-password '***' -v"),
        ('--db_passwd="two \\" words" -v', '--db_passwd="***" -v'),
        ("--PASSWORD -dash -v", "--PASSWORD *** -v"),
        ("retrying...--db.password hunter2", "retrying...--db.password ***"),
        ("-pw x --api-key y --accessToken z", "-pw *** --api-key *** --accessToken ***"),
        ("AWS_SECRET_ACCESS_KEY=abc run", "AWS_SECRET_ACCESS_KEY=*** run"),
        ("http://cam/snap?user=a&pwd=b&size=2", "http://cam/snap?user=a&pwd=***&size=2"),
        ('--config {"user": "a", "password": "b c"}', '--config {"user": "a", "password": "***"}'),
        ("['run', '--password', 'hunter2']", "['run', '--password', '***']"),
        ("curl -u admin:hunter2 http://cam", "curl -u admin:*** http://cam"),
        ("Authorization: Token hunter2", "Authorization: Token ***"),
        ("rtsp://me@example.org:hunter2@cam/s", "rtsp://***@example.org:***@cam/s"),
        ('["--password","hunter2"]', '["--password","***"]'),
        (r"{\"password\": \"a b\"}", r"{\"password\": \"***\"}"),
        ("password  =  hunter2 --dbPass hunter2 -uadmin:hunter2", "password  =  *** --dbPass *** -uadmin:***"),
        ("Authorization: Bearer abc.def", "Authorization: Bearer ***"),
    ],
)
def test_secrets_are_masked(text, masked):
    assert mask(text) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "-stream bottom -all-objects -p 8080",
        "--password-file /etc/camera --max-tokens 5 --bypass on --compass north",
        "--no-auth --port 80",
        "registry.example.org/app:1.0@sha256:abcdef app:1.0@sha256:abcdef",
        "http://10.0.0.2:8080/stream mail me@example.org",
        "the token has expired",
        "-url http://cam:8080/x?mail=me@example.org",
    ],
)
def test_other_text_is_left_alone(text):
    assert mask(text) == text


@settings(max_examples=2000)
@given(st.lists(st.sampled_from([*" =:@/?&'\",}x", "://", "--password", "token", "-u", "Bearer ", "***"]), max_size=12))
def test_masking_twice_is_masking_once(pieces):
    once = mask("".join(pieces))
    assert mask(once) == once


def test_every_free_text_field_is_masked():
    leak = "rtsp://user:hunter2@camera"
    shared = {"message": leak, "attributes": {"url": leak, "db_password": "hunter2"}}
    events = [
        plugin_event(0, "failed", args=leak, reason=leak, error_log=leak, image=leak, **shared),
        core_event(0, "RuntimeError", error={"message": leak, "source": leak}, reason=leak, phase=leak, **shared),
    ]
    assert not [event for event in events if b"hunter2" in admitted(event).to_json()]
