"""Run Phaseline so that no refold moves while the file `hold` is in its folder."""

from pathlib import Path

from phaseline.cli import main
from processors.fold.batch import BatchFold

if __name__ == "__main__":
    next_page = BatchFold.next_page
    BatchFold.next_page = lambda fold, now: None if Path("hold").exists() else next_page(fold, now)
    main()
