"""Spare a process the work that Python and some libraries do by default, and that Phaseline has no use for."""

import atexit
import gc
import os
import sys

# Each is imported if it can be, by a library that does well without it.
_UNUSED = (
    "pandas",  # by pyarrow, to ask whether a list is a Series; it is installed only because chDB requires it
    "httpx._main",  # httpx's own command line
)


class _WithoutUnused:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(f"Phaseline runs without {name}; see {__name__}", name=name)


def trim_process() -> None:
    """Affects the whole interpreter, so it is only for a process that is Phaseline's own."""
    sys.meta_path.insert(0, _WithoutUnused())
    # pyarrow's own allocator would keep the buffers of the largest insert for good.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Importing and folding make many objects and few cycles, so frequent collections would be waste.
    # But each stops a commit for about a microsecond an object, so the youngest generation stays small.
    gc.set_threshold(20_000, 50, 100)
    atexit.register(gc.freeze)  # So would the last one. Whatever must be closed is closed explicitly.
