"""Run Phaseline so that no refold under new rules begins while the file `hold` is in its folder."""

from pathlib import Path

from phaseline.cli import main
from processors.fold.batch import BatchFold

if __name__ == "__main__":
    restart = BatchFold.restart
    BatchFold.restart = lambda *arguments: {} if Path("hold").exists() else restart(*arguments)
    main()
