"""The findings of recorded emulator runs."""

import pytest

from tests.support.inputs.scenarios import scenario_events

LEAKED = {"emulator_outlived_run", "emulator_without_lease"}
SCENARIOS = {
    **{
        name: set()
        for name in ("pool/01-success", "pool/02-boot-failure", "pool/04-upload-reconciled", "pool/06-cancel")
    },
    **{name: set() for name in ("runner/11-success", "runner/12-cancel")},
    "pool/05-stop-abandoned": {*LEAKED, "cleanup_abandoned"},
    "pool/08-mobile-worker-killed": {*LEAKED, "recording_not_uploaded", "cleanup_stale"},
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_recorded_scenario_gives_exactly_its_findings(watcher, conformance, scenario):
    watcher.send(*scenario_events(conformance, scenario))
    assert set(watcher.rules()) == SCENARIOS[scenario]


def test_the_recorded_scenarios_together_give_the_same_findings(watcher, conformance):
    for scenario in reversed(SCENARIOS):
        watcher.send(*scenario_events(conformance, scenario))
    found = watcher.findings()
    expected = {(f"org-{name.partition('/')[2][:2]}", rule) for name, rules in SCENARIOS.items() for rule in rules}
    assert {(each["id"].split(".")[1], each["rule"]) for each in found} == expected
    watcher.evict()
    assert watcher.findings() == watcher.findings(at="2100-01-01T00:00:00Z") == found


def test_an_upload_is_missing_until_the_reconciler_is_read(watcher, conformance):
    watcher.send(*scenario_events(conformance, "pool/04-upload-reconciled", without=["reconciler"]))
    stale, missing = watcher.findings()
    assert (stale["rule"], missing["rule"]) == ("cleanup_stale", "recording_not_uploaded")
    assert stale["id"] in [each["id"] for each in missing["evidence"]["entities"]]
    watcher.send(*scenario_events(conformance, "pool/04-upload-reconciled"))
    assert watcher.rules() == []
