"""Run a command until standard input closes: `watchdog.py LOCK COMMAND...`

The pipe closes however the parent ends, `kill -9` included, so the broker never outlives it.
"""

import os
import signal
import subprocess
import sys
import threading

from filelock import FileLock

STOP_SECONDS = 20


def main(lock_file: str, command: list[str]) -> int:
    with FileLock(lock_file), subprocess.Popen(command, stdin=subprocess.DEVNULL) as child:

        def stop_with_parent() -> None:
            os.read(0, 1)
            child.terminate()
            try:
                child.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()

        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        threading.Thread(target=stop_with_parent, daemon=True).start()
        return child.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
