"""Fixtures for the tests of `collect otap`."""

import pytest

from tests.support.running.otap_watch import Watch
from tests.support.services.otap_engine import Engine


@pytest.fixture
def otap():
    with Engine().serve() as engine:
        yield engine


@pytest.fixture
def watch(otap, tmp_path):
    watch = Watch(otap, tmp_path / "position")
    yield watch
    watch.crashes, otap.fails = False, {}
    assert watch.poll(times=2) == [], "an idle poll sent something"
