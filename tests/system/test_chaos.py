"""A short `make chaos`: six of its faults."""

import pytest

from tests.chaos.full_disk import NoSmallDisk, fill_the_disk
from tests.chaos.run import break_and_compare

pytestmark = pytest.mark.system
FAULTS = [
    "kill -9 after history",
    "ClickHouse fails after storing",
    "pause after fold",
    "kill -9 after checkpoint",
    "kill -9 of a leader",
    "restart on a compacted changelog",
]


def test_no_fault_loses_or_doubles_an_event(broker_jars, tmp_path):
    found = break_and_compare(tmp_path, 5_000, 100, FAULTS, seed=1)
    assert found.agrees, found
    assert found.events > 5_000


def test_a_full_disk_refuses_events_and_loses_none(tmp_path):
    try:
        found = fill_the_disk(tmp_path, 2, seed=1)
    except NoSmallDisk:
        pytest.skip("this user cannot mount a tmpfs")
    assert found.agrees, found
    assert found.events > 4_000
