"""Client commands on a data folder whose server is stopped."""

import os

from phaseline.runtime.data_folder import _STAMP
from schemas.times import SECOND
from tests.support.inputs.events import START, at, core_event
from tests.support.running.in_process import cli, folder_of
from tests.support.running.with_clock import Watcher


def test_a_source_is_not_blamed_for_the_time_since_the_server_stopped(database, tmp_path, monkeypatch):
    beat = {"time": at(2), "type": "Heartbeat", "engine": "e", "ttl": 60}
    Watcher(database).send(core_event(0, "Admitted"), core_event(1, "Ready"), beat)
    flags = folder_of(database, tmp_path, monkeypatch)
    (stamp := tmp_path / "data" / _STAMP).touch()

    def rules_if_stopped_at(second):
        os.utime(stamp, ns=(START + second * SECOND,) * 2)
        return [finding["rule"] for finding in cli("status", "--json", *flags).json["findings"]]

    assert rules_if_stopped_at(90) == ["silent_source"]
    assert rules_if_stopped_at(30) == []
