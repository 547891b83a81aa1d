"""Install the peers' packages into the work folder, apart from Phaseline's environment."""

import shutil
from pathlib import Path

from benchmarks.figures import progress
from benchmarks.messages import ROOT, digest
from benchmarks.processes import output_of

_PINS = "benchmarks/peers/constraints.txt"


async def peer_packages(work_folder: Path) -> Path:
    """A folder for the front of PYTHONPATH."""
    target = work_folder / f"peers-{digest(_PINS)}"
    if not target.exists():
        progress("installing the peers")
        partial = target.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        await output_of("pip", "install", "--quiet", "--no-deps", "--target", partial, "-r", ROOT / _PINS)
        partial.rename(target)
    return target
