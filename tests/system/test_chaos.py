"""A short `make chaos`: every kind of fault once."""

from random import Random

import pytest

from tests.chaos.cluster import FAULTS
from tests.chaos.full_disk import NoSmallDisk, fill_the_disk
from tests.chaos.run import break_and_compare, schedule

pytestmark = pytest.mark.system


def test_no_fault_loses_or_doubles_an_event(broker_jars, tmp_path):
    found = break_and_compare(tmp_path, 10_000, 100, schedule(len(FAULTS), Random(1)), seed=1)
    assert found.agrees, found
    assert found.events > 10_000


def test_a_full_disk_refuses_events_and_loses_none(tmp_path):
    try:
        found = fill_the_disk(tmp_path, 2, seed=1)
    except NoSmallDisk:
        pytest.skip("this user cannot mount a tmpfs")
    assert found.agrees, found
    assert found.events > 4_000
