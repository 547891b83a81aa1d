"""Read a tar archive as the folder that it holds. No name in it is ever used as a path."""

import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import PurePath
from typing import IO, Literal, NamedTuple, Self

from ingest.files.bundles import Bundles, is_hidden
from ingest.files.lines import READ_ERRORS, Source
from schemas.errors import BadRecord
from schemas.masking import mask

_CUT = "the archive is cut or corrupt"
_FAULTS = (tarfile.TarError, ValueError, OverflowError, RecursionError)  # The last three come from odd headers.
_EXTENSIONS = (b"L", b"K", b"x", b"X", b"g")
_MAX_EXTENSION = 1 << 20


class Member(NamedTuple):
    name: str
    modified: int  # in seconds
    file: IO[bytes] | None  # None if it is of no concern


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """`tarfile` would take a damaged header for the archive's end, and say nothing."""
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError:
            raise tarfile.ReadError from None

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """`tarfile` would read a long name or an extended header into memory, whatever its size."""
        if self.type in _EXTENSIONS and self.size > _MAX_EXTENSION:
            raise tarfile.ReadError
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def shown(name: str) -> str:
    """A member's name, as a message may quote it."""
    return mask(ascii(name[-300:])[1:-1])


def is_tar(start: bytes) -> bool:
    return start.startswith((b"ustar\0", b"ustar  \0"), 257)


def _files(source: IO[bytes], mode: Literal["r|", "r:"]) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    with tarfile.open(fileobj=source, mode=mode, tarinfo=_Header) as archive:
        while entry := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            if entry.isfile() and not any(map(is_hidden, PurePath(entry.name).parts)):
                # A sparse file may claim any size, and no export is one.
                yield entry, None if entry.issparse() else archive.extractfile(entry)


def _keep(entry: tarfile.TarInfo, file: IO[bytes], waiting: IO[bytes]) -> None:
    """Add a file to the archive in `waiting`, whole or not at all."""
    header, start = tarfile.TarInfo(entry.name), waiting.tell()
    header.size, header.mtime = max(entry.size, 0), min(max(int(entry.mtime), 0), 2**32)
    try:
        waiting.write(header.tobuf())
        shutil.copyfileobj(file, waiting)
        waiting.write(bytes(-header.size % tarfile.BLOCKSIZE))
    except BaseException:
        waiting.truncate(waiting.seek(start))
        raise


def members(source: Source) -> Iterator[Member]:
    """Yield each file, which is readable until the next. Raises BadRecord after the last that is whole."""
    bundles, fault = Bundles(), "holds no files"
    # Only a later name may show that a file is a bundle's clutter, so files wait on disk until all names are known.
    with tempfile.TemporaryFile() as waiting:
        try:
            for entry, file in _files(source, "r|"):
                fault = ""
                bundles.note(path := PurePath(entry.name))
                if file is None or bundles.is_clutter(path, entry.size):
                    yield Member(entry.name, 0, None)
                else:
                    _keep(entry, file, waiting)
            while source.read(1 << 16):  # gzip has its checksum at the end.
                pass
        except READ_ERRORS as error:
            fault = f"cannot read further: {error}"
        except _FAULTS:
            fault = f"cannot read further: {_CUT}"
        waiting.write(bytes(tarfile.BLOCKSIZE))  # which ends an archive
        waiting.seek(0)
        for entry, file in _files(waiting, "r:"):
            is_clutter = bundles.is_clutter(PurePath(entry.name), entry.size)
            yield Member(entry.name, int(entry.mtime), None if is_clutter else file)
    if fault:
        raise BadRecord(fault)
