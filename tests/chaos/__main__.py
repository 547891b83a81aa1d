"""The long run. A folder with the logs is kept if it fails."""

import argparse
import logging
import shutil
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from tests.chaos.full_disk import NoSmallDisk, fill_the_disk
from tests.chaos.run import break_and_compare, schedule


def _show(title, found):
    counts = f"{found.events:,} events, {found.entities:,} entities, {found.transitions:,} transitions"
    print(f"{title}: {counts}; {found.lost} lost, {found.doubled} doubled, {len(found.differences)} differences")
    for difference in found.differences[:20]:
        print(f"  {difference}")
    return found.agrees


def _report(text, started=time.monotonic()):  # noqa: B008
    print(f"{time.monotonic() - started:5.0f} s  {text}", file=sys.stderr, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    for name, default in {"events": 1_000_000, "streams": 2_000, "faults": 100, "full-disks": 6, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each try while the broker starts
    folder = Path(tempfile.mkdtemp(prefix="phaseline-chaos-"))
    _report(f"logs are in {folder}")
    faults = schedule(options.faults, Random(options.seed))
    found = break_and_compare(folder, options.events, options.streams, faults, options.seed, _report)
    agrees = _show(f"Kafka, {len(faults)} faults", found)
    try:
        found = fill_the_disk(folder, options.full_disks, options.seed)
    except NoSmallDisk:
        sys.exit("the full disk was not tried: it needs Linux with user namespaces, unshare and nsenter")
    if not (_show(f"Embedded, {options.full_disks} full disks", found) and agrees):
        sys.exit(1)
    shutil.rmtree(folder)


main()
