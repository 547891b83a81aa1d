"""Input past the limits is refused with a cause, in a process that has too little memory to take it at its word."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.inputs.bombs import BOMBS


@pytest.mark.system
def test_each_bomb_is_refused_under_a_memory_cap():
    tried = subprocess.run(
        [sys.executable, "-u", "-m", "tests.support.inputs.bombs"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "MALLOC_ARENA_MAX": "1"},  # or each thread reserves a tenth of the cap
        capture_output=True,
        text=True,
        check=False,
    )
    refusals = {each["name"]: each["refusal"] for each in map(json.loads, tried.stdout.splitlines())}
    assert tried.returncode == 0, f"after {list(refusals)[-1:]}: {tried.stderr}"
    assert {name: refusals[name] for name, (*_, cause) in BOMBS.items() if cause not in refusals[name]} == {}
