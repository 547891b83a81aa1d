"""Masking of Kafka values that could not be decoded."""

import asyncio
import json
from random import Random
from types import SimpleNamespace

import pytest

from processors.health import Health
from processors.kafka.decoding import Decoder
from schemas.masking import mask
from schemas.masking.undecoded import mask_bytes
from schemas.topics import Topics
from schemas.wire import framing
from tests.support.inputs import secrets
from tests.support.inputs.events import START, avro, core_event, plugin_event

LEAK = "DB_PASSWORD2=hunter2"


def test_avro_holds_no_secret_afterwards_and_still_decodes():
    random = Random(1)
    for text, _ in secrets.cases():
        names = random.sample(["message", "reason", "args", "error_log", "image"], 2)
        fields = {names[0]: text, names[1]: "x" * random.choice([0, 5, 16, 40, 63, 64, 300])}
        value = avro(plugin_event(0, "failed", "r" * random.randint(0, 70), **fields))
        masked = mask_bytes(value)
        was, now = (framing.decode(each, "plugin", START).record for each in (value, masked))
        assert len(masked) == len(value) and text.encode() not in masked
        assert (now.run, getattr(now, names[1])) == (was.run, getattr(was, names[1]))
        assert len(getattr(now, names[0]).replace("*", "")) <= len(mask(text).replace("*", ""))


def test_bytes_without_a_secret_stay_as_they_are():
    random = Random(1)
    values = [b"", avro(core_event(0, "RuntimeError", message="failed to fetch token: connection refused"))]
    values += [avro({**core_event(0, "Ready"), "engine": "password", "group": "token", "pipeline": "hunter2"})]
    values += [random.randbytes(random.randint(1, 300)) for _ in range(1_000)]
    assert [value for value in values if mask_bytes(value) != value] == []


@pytest.mark.parametrize(
    "value",
    [
        json.dumps(core_event(0, "Ready", message=LEAK)).encode(),
        framing.prefix(900) + json.dumps({"password": "hunter2"}).encode(),
        framing.prefix(900) + avro(core_event(0, "Ready", attributes={"api_key": "hunter2"}))[5:],
        avro(core_event(0, "Ready", message=LEAK))[5:],
        avro(core_event(0, "Ready", message=f"{LEAK} and more")).partition(b" more")[0],
        b"\x0a\x14" + LEAK.encode() + b"\x10\x01",
    ],
    ids=["JSON", "framed JSON", "a map under an unknown id", "bare Avro", "truncated", "Protobuf"],
)
def test_a_dead_letter_keeps_no_secret_in_its_bytes(value):
    topics = Topics("t", 1)
    record = SimpleNamespace(value=value, timestamp=START // 10**6, timestamp_type=1, headers=(), offset=0)
    [letter] = asyncio.run(Decoder(topics, Health(60)).decode("t.pipeline", 0, [record], None)).letters
    assert b"hunter2" in value and b"hunter2" not in letter.raw and b"***" in letter.raw
