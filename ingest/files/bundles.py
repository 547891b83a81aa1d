"""Choose the files to read in a folder or an archive that may hold troubleshoot.sh's support bundles."""

import re
from pathlib import PurePath

_RESOURCES = r"(.*/|)cluster-resources/"
_KINDS = "pods|events|deployments|statefulsets|daemonsets|jobs|cronjobs|nodes"
_OBJECTS = re.compile(rf"{_RESOURCES}({_KINDS})(/[^/]+)?\.(json|yaml)(\.gz)?")
# The folder's name alone proves nothing: people keep their manifests under it too.
_SIGN = re.compile(rf"{_RESOURCES}(groups|resources|(pods|events)/[^/]+)\.json")
_NO_ITEMS = len("null\n")  # Go writes an empty list as `null` or `[]`, either of which would pass for avdctl's.


def is_hidden(name: str) -> bool:
    return name.startswith(".") and name != ".."


class Bundles:
    """The bundles among the files that have been noted so far."""

    def __init__(self) -> None:
        self._roots: set[PurePath] = set()

    def note(self, path: PurePath) -> None:
        if sign := _SIGN.fullmatch(path.as_posix()):
            self._roots.add(PurePath(sign[1]))

    def is_clutter(self, path: PurePath, size: int) -> bool:
        """Whether this file is in a bundle, and is none of its lists of pods, workloads, nodes or Events."""
        if self._roots.isdisjoint(path.parents):
            return False
        return not _OBJECTS.fullmatch(path.as_posix()) or 0 < size <= _NO_ITEMS
