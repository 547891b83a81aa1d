"""`phaseline lifecycles check` and `show`, and with them the reading of declarations."""

import json

import pytest

from lifecycles.declared.declaration import MAX_FIELDS, MAX_LIFECYCLES, MAX_NAMES, MAX_STATES
from phaseline.settings.loading import load_settings
from schemas.errors import WrongCall
from tests.support.running.in_process import cli

CONFIG = """\
port: 8700
lifecycles:
  - name: lamp
    names: [room, lamp_id]
    fields: [maker]
    member: bulb
    states:
      on:
        next:
          - off
          - 010
        on: [yes, 1.50]
        stuck: 1h30m
      off: {tone: bad, end: no}
      010: {end: true}
      null:
      'Order "placed"; <b>': {next: [null]}
    read:
      lamp_id: Case ID
      type: not_null(state, action)
    time_zone: Europe/Rome
    probes:
      ready_if: [on]
      ready_quorum: !Percent 50
      objective: 99.9
      expected_bulbs: 2
findings: {stuck: {lamp_bulb: {off: 5m, on: off}}}
"""


@pytest.fixture
def write(tmp_path):
    def written(text, name="phaseline.yaml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return written


def test_yaml_is_read_as_it_is_written(write):
    settings = load_settings(write(CONFIG))
    [plain] = [each.to_plain() for each in settings.lifecycles]
    assert plain["states"] == {
        "on": {"next": ["off", "010"], "on": ["yes", "1.50"], "stuck": "1h30m"},
        "off": {"tone": "bad"},
        "010": {"end": True},
        "null": {},
        'Order "placed"; <b>': {"next": ["null"]},
    }
    assert plain["read"]["lamp_id"] == '"Case ID"'
    assert plain["probes"] == {
        "ready_if": ["on"],
        "ready_quorum": "Percent(50)",
        "objective": 99.9,
        "expected_bulbs": 2,
    }
    assert settings.findings == {"stuck": {"lamp_bulb": {"off": "5m", "on": False}}}
    assert cli("lifecycles", "check", write(CONFIG)).stdout.startswith(b"lamp is valid: named by room, lamp_id")


def many(count):
    return str([f"x{number}" for number in range(count + 1)])


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("- off", "- of", 10, "`of` is not a state; did you mean `off`?"),
        ("stuck: 1h30m", "stuk: 1h30m", 13, "there is no key `stuk`; did you mean `stuck`?"),
        ("fields:", "feilds:", 5, "did you mean `fields`?"),
        ("1h30m", "15", 13, "is not a duration such as 90s"),
        ("{end: true}", "{end: true, stuck: 1m}", 15, "what has ended cannot be stuck"),
        ("{end: true}", "{end: maybe}", 15, "write true or false"),
        ("{end: true}", "[off]", 15, "write a table such as"),
        ("tone: bad", "tone: warn", 14, "did you mean `warning`?"),
        ("yes, 1.50", "OFF", 12, "`OFF` already leads to `off`"),
        ("yes, 1.50", "Heartbeat", 12, "Phaseline has its own use"),
        ("null:", "off:", 16, "`off` is given twice"),
        ("findings:", "lifecycles: []\nfindings:", 27, "`lifecycles` is given twice"),
        ("ready_if: [on]", "ready_if: [onn]", 23, "did you mean `on`?"),
        ("ready_if: [on]", "ready_if: [010]", 23, "is an end"),
        ("ready_if:", "ready_iff:", 23, "did you mean `ready_if`?"),
        ("!Percent 50", "most", 24, "is not a quorum"),
        ("99.9", "nan", 25, "is not a percentage"),
        ("Europe/Rome", "Europe/Roma", 21, "did you mean `Europe/Rome`?"),
        ("Europe/Rome", "/etc", 21, "is not a time zone"),
        ("not_null(state, action)", "a..b", 20, "is not JMESPath"),
        ("not_null(state, action)", "lower(state)", 20, "there is no function `lower`"),
        ("type: not", "typ: not", 20, "did you mean `type`?"),
        ("name: lamp", "name: My Lamp", 3, "such as `my_lamp`"),
        ("name: lamp", "name: pod", 3, "`pod` is already a built-in kind"),
        ("name: lamp", "name: declared", 3, "is already a topic"),
        ("name: lamp", "name: private_x", 3, "own tables"),
        ("- name: lamp\n    names", "- names", 3, "name: it is missing"),
        ("[maker]", "[order]", 5, "`order` is a parameter of lists; call it `lamp_order`, and add `lamp_order: order`"),
        ("[maker]", "[Room]", 5, "twice"),
        ("[maker]", "[made by]", 5, "add `made_by: '\"made by\"'` under `read`"),
        ("[maker]", many(MAX_FIELDS), 5, "the most is 32"),
        ("[room, lamp_id]", many(MAX_NAMES).replace("'x0'", "lamp_id"), 4, "the most is 8"),
        ("[room,", "[status,", 4, "is a key of a verdict"),
        ("findings:", "  - {name: lamp_bulb, names: [a]}\nfindings:", 27, "the kind of the members of lamp"),
        ("findings:", "  - {name: lamp, names: [a]}\nfindings:", 27, "already declared above"),
        ("findings:", "  - {name: x}\nfindings:", 27, "names: it is missing"),
        ("findings:", "  - {name: x, names: [a], probes: {}}\nfindings:", 27, "list them under `states`"),
        ("findings:", f"  - {{name: x, names: [a], states: {many(MAX_STATES)}}}\nfindings:", 27, "the most is 256"),
        ("findings:", "  - {name: x, names: [a]}\n" * MAX_LIFECYCLES + "findings:", 2, "the most is 32"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_names_its_line_and_the_way_out(write, old, new, line, words):
    path = write(CONFIG.replace(old, new, 1))
    outcome = cli("lifecycles", "check", "--config", path)
    assert outcome.is_refusal(str(path), words, status=2), outcome.stderr
    assert f"line {line}:" in outcome.stderr or f"line {line}," in outcome.stderr


def test_all_faults_of_a_toml_file_are_listed_with_their_lines(write):
    text = """\
[[lifecycles]]
name = "lamp"
names = [
  "id",
]

[lifecycles.states]
on = {next = ["of"]}
off = {}

[[lifecycles]]
name = "other"
"""
    path = write(text, "phaseline.toml")
    heading, *faults = cli("lifecycles", "check", path).stderr.splitlines()
    assert heading.endswith("3 faults")
    assert [each.partition(": ")[0] for each in faults] == [f"{path}, line {number}" for number in (3, 8, 11)]


def test_a_variable_may_hold_them_as_json(monkeypatch):
    monkeypatch.setenv("PHASELINE_LIFECYCLES", json.dumps([{"name": "a", "names": ["b"], "states": ["c", 7]}]))
    assert [*load_settings().lifecycles[0].states] == ["c", "7"]
    for value, cause in (("[{}]", "PHASELINE_LIFECYCLES: lifecycle 1.name: it is missing"), ("[", "a JSON array")):
        monkeypatch.setenv("PHASELINE_LIFECYCLES", value)
        with pytest.raises(WrongCall, match=cause):
            load_settings()


def test_a_file_that_declares_nothing_does_not_pass(write):
    assert cli("lifecycles", "check", write("port: 1")).is_refusal("declares no lifecycle", status=2)


def test_the_diagram_keeps_a_states_name_as_text(write):
    lines = [
        each.strip()
        for each in cli("lifecycles", "show", "lamp", "--config", write(CONFIG)).stdout.decode().splitlines()
    ]
    assert lines[:2] == ["stateDiagram-v2", 'state "on (stuck after 1h30m)" as on']
    assert 'state "Order #34;placed#34;#59; #60;b#62;" as s5' in lines
    arrows = ["on --> off", "on --> s3", "off --> s0", "s3 --> [*]", "null --> s0", "s5 --> null"]
    assert [each for each in lines if "-->" in each] == arrows
    assert cli("lifecycles", "show", "lamb", "--config", write(CONFIG)).is_refusal("did you mean `lamp`?")
