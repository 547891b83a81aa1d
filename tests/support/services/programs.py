"""Programs that pip cannot bring."""

import os
import shutil
import sys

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
