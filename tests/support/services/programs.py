"""Programs that pip cannot bring."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def needed(*names):
    """The path of the first of these that `make test-programs` or the PATH has. Skips the test if there is none."""
    places = os.pathsep.join([f"{sys.prefix}/programs/bin", os.environ["PATH"]])
    if not (path := next(filter(None, (shutil.which(name, path=places) for name in names)), None)):
        assert not os.environ.get("PHASELINE_REQUIRE_SERVERS"), f"{names[0]} is missing"
        pytest.skip(f"needs {names[0]}: see docs/contributors/development.md")
    return path


def needs(*names):
    for name in names:
        needed(name)


def lts_engine():
    """The folder in which `make test-programs` has put chDB with the engine of ClickHouse's LTS release."""
    if not (folder := Path(sys.prefix) / "lts").exists():
        assert not os.environ.get("PHASELINE_REQUIRE_SERVERS"), f"{folder} is missing"
        pytest.skip("needs the LTS release of ClickHouse: run `make test-programs`")
    return folder
