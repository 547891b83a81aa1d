"""Check out an earlier revision, to be run beside the present code with the same interpreter and packages."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.figures import Failed, progress
from benchmarks.messages import ROOT
from benchmarks.processes import environment


def importing_from(root: Path) -> dict[str, str]:
    """Variables under which `python -m` finds this code before that of the current folder, or any that is installed."""
    return {"PYTHONPATH": str(root), "PYTHONSAFEPATH": "1"}


def _output(*line: str | Path, **variables: str) -> str:
    try:
        done = subprocess.run(line, cwd=ROOT, env=environment(**variables), capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = str(getattr(error, "stderr", error)).strip()
        raise Failed(f"cannot set up the release ({cause}); correct --against, or give `--against none`") from None
    return done.stdout.strip()


def checked_out(revision: str, work_folder: Path) -> Path:
    """The folder is named after the commit."""
    commit = _output("git", "rev-parse", "--verify", f"{revision}^{{commit}}")
    root = work_folder / f"release-{commit[:7]}"
    if not root.exists():
        progress(f"checking out {revision}")
        archive, partial = root.with_suffix(".tar"), root.with_suffix(".partial")
        _output("git", "archive", "--output", archive, commit)
        shutil.rmtree(partial, ignore_errors=True)
        shutil.unpack_archive(archive, partial)
        archive.unlink()
        partial.rename(root)
    found = _output(sys.executable, "-c", "import phaseline; print(phaseline.__file__)", **importing_from(root))
    if not Path(found).is_relative_to(root):
        raise Failed(f"the release would run {found}, and not the code in {root}")
    return root
