"""Installed outside the checkout, in an environment of its own."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.test_running import assert_demo_works

pytestmark = pytest.mark.packaging
CHECKOUT = Path(__file__).parents[1]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs(launch, tmp_path, origin):
    if origin == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, CHECKOUT], check=True)
        [requirement] = tmp_path.glob("*.whl")
    else:
        requirement = f"git+{CHECKOUT.as_uri()}"
    venv.create(tmp_path / "env", with_pip=True)
    # No constraints file: this is what a user's pip resolves.
    subprocess.run([tmp_path / "env/bin/pip", "install", "--quiet", "--no-compile", requirement], check=True)
    assert_demo_works(launch("up", "--demo", "--data-dir", "data", program=[tmp_path / "env/bin/phaseline"]))
