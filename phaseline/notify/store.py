"""The file of what each receiver has been told. It holds no address, only a slow, salted hash of each."""

import logging
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from hashlib import scrypt
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from pydantic import SecretStr

from phaseline.notify.ledger import Ledger, first_ledger
from schemas.errors import UserError
from schemas.times import MINUTE

_log = logging.getLogger(__name__)
_LOCK_SECONDS = 2  # for a predecessor that is just ending


class _Content(msgspec.Struct):
    salt: bytes
    ledgers: dict[str, Ledger]


def _read(file: Path) -> _Content:
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Content)
    except FileNotFoundError:
        pass
    except ValueError:  # To repeat a message is better than to send none.
        _log.warning("%s is damaged, so what is wrong now will be told again", file)
    return _Content(secrets.token_bytes(16), {})


class Store:
    """`ledgers` has one for each address, in their order."""

    def __init__(self, file: Path, addresses: Sequence[SecretStr]) -> None:
        content = _read(file)
        self._file, self._salt = file, content.salt
        # An address may hold a password that a fast hash would let someone guess.
        self._keys = [
            scrypt(each.get_secret_value().encode(), salt=self._salt, n=1 << 14, r=8, p=1, dklen=16).hex()
            for each in addresses
        ]
        self.ledgers = [content.ledgers.get(key) or first_ledger(content.ledgers.values()) for key in self._keys]
        self._is_failing = False
        self._write()

    def _write(self) -> None:
        fresh = self._file.with_suffix(".new")
        with open(fresh, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(msgspec.json.encode(_Content(self._salt, dict(zip(self._keys, self.ledgers, strict=True)))))
            file.flush()
            os.fsync(file.fileno())
        fresh.replace(self._file)
        folder = os.open(self._file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        self._written = list(self.ledgers)

    def record(self, place: int, ledger: Ledger) -> None:
        """Durable on return, unless the disk refuses. Messages go on even then, since that is when they matter."""
        self.ledgers[place], written = ledger, self._written[place]
        if ledger.entries == written.entries and (ledger.looked or 0) - (written.looked or 0) < MINUTE:
            return
        try:
            self._write()
        except OSError as error:
            if not self._is_failing:
                _log.warning("cannot write %s (%s), so a restart may repeat messages", self._file, error.strerror)
            self._is_failing = True
        else:
            self._is_failing = False


@contextmanager
def open_store(data_folder: Path, addresses: Sequence[SecretStr]) -> Iterator[Store]:
    with ExitStack() as stack:
        try:
            data_folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            stack.enter_context(FileLock(data_folder / "notify.lock", _LOCK_SECONDS))
            store = Store(data_folder / "notify.json", addresses)
        except Timeout:
            raise UserError(
                f"another notifier is using the data folder {data_folder}; stop it, or choose another --data-dir"
            ) from None
        except OSError as error:
            raise UserError(
                f"cannot use {data_folder} as the data folder ({error.strerror}); choose another --data-dir"
            ) from None
        yield store
