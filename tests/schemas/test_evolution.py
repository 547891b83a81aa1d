"""A released schema never changes, and a new version reads all that was ever written."""

import json
from hashlib import sha256
from importlib.resources import files
from itertools import combinations

import pytest

from schemas.versions import NEWEST, SCHEMAS, versions_of
from schemas.wire.user_schemas import incompatibilities
from tests.support.inputs.schemas import TEXTS, changed, field

# Add a line for a new version, and never edit one. These hash the text: Avro's own fingerprint ignores defaults.
RELEASED = {
    "pipeline.v1": (101, "e08fd3e53384309a"),
    "plugin.v1": (201, "b1d48097293717fc"),
    "plugin.v2": (202, "7343cf35b195787e"),
    "kubernetes.v1": (301, "53132750966e50ae"),
    "kubernetes.v2": (302, "b9563a813a58780e"),
    "emulator.v1": (401, "11c333f099b1a08f"),
    "declared.v1": (501, "f394cabc12fa2e3d"),
}


def changes_to_released(texts):
    now = {name: sha256(text.encode()).hexdigest()[:16] for name, text in texts.items()}
    return {name: now.get(name) for name, (_, fingerprint) in RELEASED.items() if now.get(name) != fingerprint}


def fields_in(node, path=""):
    """Every field at any depth, with its default and with its type less the records' own fields."""
    if isinstance(node, list):
        return {name: found for branch in node for name, found in fields_in(branch, path).items()}
    if not isinstance(node, dict):
        return {}
    found = fields_in([node.get("items"), node.get("values")], path)
    for each in node.get("fields", []):
        bare = json.loads(json.dumps(each["type"]), object_hook=lambda inner: inner.get("name") or inner)
        found[path + each["name"]] = (bare, each.get("default", ...))
        found |= fields_in(each["type"], f"{path}{each['name']}.")
    return found


def faults_of(versions):
    """A replay meets every version ever written, so each is held against all before it."""
    faults = []
    for (number, old), (_, new) in combinations(enumerate(versions, start=1), 2):
        faults += [f"cannot read v{number}: {fault}" for fault in incompatibilities(new, old)]
        before, after = fields_in(json.loads(old)), fields_in(json.loads(new))
        faults += [f"drops or changes v{number}'s `{name}`" for name in before if after.get(name) != before[name]]
    return faults


def test_released_schemas_and_their_ids_have_not_changed():
    assert changes_to_released(TEXTS) == {}, "put the change in a new version"
    assert {schema.name: schema.id for schema in SCHEMAS.values()} == {name: n for name, (n, _) in RELEASED.items()}


@pytest.mark.parametrize(
    ("old", "new"),
    [('"default": true', '"default": false'), ('"name": "ttl"', '"name": "lifetime"'), ("nanoseconds", "seconds")],
)
def test_an_edit_to_a_released_schema_is_noticed(old, new):
    assert list(changes_to_released({**TEXTS, "plugin.v1": TEXTS["plugin.v1"].replace(old, new)})) == ["plugin.v1"]


def test_the_removal_of_a_released_schema_is_noticed():
    assert list(changes_to_released({name: TEXTS[name] for name in TEXTS if name != "plugin.v1"})) == ["plugin.v1"]


@pytest.mark.parametrize("folder", ["avro", "examples"])
def test_every_file_is_in_the_catalog_and_every_version_has_examples(folder):
    assert {file.name.rpartition(".")[0] for file in (files("schemas") / folder).iterdir()} == TEXTS.keys()


@pytest.mark.parametrize("topic", NEWEST)
def test_each_version_reads_every_earlier_one(topic):
    versions = versions_of(topic)
    assert [schema.version for schema in versions] == list(range(1, NEWEST[topic].version + 1))
    assert faults_of([schema.text for schema in versions]) == []


@pytest.mark.parametrize(
    ("third", "fault"),
    [
        (changed("plugin.v2", field("site", "string")), "cannot read v2: it lacks `site`"),
        (changed("plugin.v2", field("pod_uid", "string")), "cannot read v1: it lacks `pod_uid`"),
        (changed("plugin.v2", field("sequence", "int", default=0)), "cannot read v1: its `sequence`"),
        (changed("plugin.v2", name="Other"), "cannot read v1: its record is named"),
        (changed("plugin.v2", without=["job"]), "drops or changes v1's `job`"),
        (changed("plugin.v2", field("ttl", "long", default=0)), "drops or changes v1's `ttl`"),
        (changed("plugin.v2", field("pod_uid", "string", default="none")), "drops or changes v2's `pod_uid`"),
    ],
    ids=lambda value: value[:40] if value[0] != "{" else "",
)
def test_a_version_that_does_more_than_add_defaults_is_refused(third, fault):
    assert any(found.startswith(fault) for found in faults_of([TEXTS["plugin.v1"], TEXTS["plugin.v2"], third]))


def test_nested_records_are_held_to_the_same_rule():
    first, mark = TEXTS["kubernetes.v1"], '{"name": "exit_code"'
    assert faults_of([first, first.replace(mark, '{"name": "signal", "type": "int", "default": 0}, ' + mark)]) == []
    assert faults_of([first, first.replace(mark, '{"name": "signal", "type": "int"}, ' + mark)]) != []
    assert faults_of([first, first.replace(mark, '{"name": "code"')]) == [
        "drops or changes v1's `containers.current.exit_code`"
    ]
