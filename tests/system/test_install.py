"""Installed outside the checkout, in an environment of its own."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.phaseline.test_running import assert_demo_works

pytestmark = pytest.mark.packaging
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    """Shared, so that the dependencies are installed once."""
    venv.create(folder := tmp_path_factory.mktemp("env"), with_pip=True)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs(launch, tmp_path, env, origin):
    if origin == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, CHECKOUT], check=True)
        [requirement] = tmp_path.glob("*.whl")
    else:
        requirement = f"git+{CHECKOUT.as_uri()}"
    subprocess.run([env / "bin/pip", "uninstall", "--quiet", "--yes", "phaseline"], check=True)
    # No constraints file: this is what a user's pip resolves.
    subprocess.run([env / "bin/pip", "install", "--quiet", "--no-compile", requirement], check=True)
    assert_demo_works(launch("up", "--demo", "--data-dir", "data", program=[env / "bin/phaseline"]))
