"""The setting `findings`."""

import re
from pathlib import Path

import pytest

from lifecycles.findings.config import read_findings
from lifecycles.shipped import SHIPPED
from phaseline.settings.loading import load_settings
from schemas.errors import WrongCall
from tests.lifecycles.test_findings import LEAK, LETTER
from tests.support.running.with_clock import Watcher


def test_the_documented_setting_changes_graces_and_turns_rules_off(database, tmp_path):
    page = (Path(__file__).parents[2] / "docs/dashboards/findings.md").read_text()
    (tmp_path / "config.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    enabled = read_findings(SHIPPED, load_settings(tmp_path / "config.yaml").findings)
    assert "silent_node" not in enabled and "pod.scheduled" not in enabled["stuck"]
    assert (
        enabled["crash_loop"]["failures"] == 5
        and enabled["lease_overdue"] == read_findings(SHIPPED, {})["lease_overdue"]
    )

    watcher = Watcher(
        database, {"emulator_outlived_run": "1h30m", "cleanup_stale": "off", "stuck": {"emulator": {"ready": "9s"}}}
    )
    watcher.send(*LEAK, LETTER)
    assert [watcher.rules(now) for now in (13, 5409, 5410)] == [[], ["stuck"], ["emulator_outlived_run", "stuck"]]


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("[stuck]", "table by rule"),
        ("{leak: 2m}", "`leak` is no rule"),
        ("{lease_overdue: 2}", "`lease_overdue`: '2' is not a duration"),
        ("{lease_overdue: -2m}", "`lease_overdue`"),
        ("{queue_stalled: {wait: 2m}}", "`queue_stalled.wait` is no limit"),
        ("{crash_loop: {failures: 0}}", "`crash_loop.failures`"),
        ("{stuck: 5m}", "`stuck` must be a table by kind"),
        ("{stuck: {car: {}}}", "`stuck.car` is no kind"),
        ("{stuck: {core: {Dozing: 1m}}}", "`stuck.core.Dozing` is no state"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(tmp_path, setting, named):
    (tmp_path / "config.yaml").write_text(f"findings: {setting}")
    with pytest.raises(WrongCall, match=f"^`findings` in .*{re.escape(named)}"):
        load_settings(tmp_path / "config.yaml")
