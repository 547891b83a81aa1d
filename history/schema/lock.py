"""One process at a time may change a server's tables. The lock is a table, since only one can create that.

That holds across replicas too, which all take the changes to their database from one log.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from uuid import uuid4

from history.database import Database
from schemas.errors import Unavailable

LAPSE_SECONDS = 20.0
_RENEW_SECONDS = 2.0
_WAIT_SECONDS = 0.2
_LOCK = "private_lock"


def _lease(database: Database) -> str | None:
    """Its holder, and how often that has renewed it."""
    rows = database.rows(f"SELECT comment FROM system.tables WHERE database = 'phaseline' AND name = '{_LOCK}'")
    return rows[0][0] if rows else None


def _holds(database: Database, holder: str) -> bool:
    return (_lease(database) or "").startswith(holder)


def _acquire(database: Database, holder: str) -> None:
    seen, since = None, time.monotonic()
    while True:
        if not (lease := _lease(database)):  # Even a statement that changes nothing goes to every replica.
            database.command(f"CREATE TABLE IF NOT EXISTS phaseline.{_LOCK} (n UInt8) ENGINE = Null COMMENT '{holder}'")
            lease = _lease(database)
        if lease == holder:
            return
        if lease != seen:
            seen, since = lease, time.monotonic()
        elif lease and time.monotonic() - since > LAPSE_SECONDS:
            # Its holder has died. The new name stays taken, so a second waiter cannot break the next holder's lock.
            with suppress(Unavailable):
                database.command(f"RENAME TABLE phaseline.{_LOCK} TO phaseline.{_LOCK}_{lease.partition(' ')[0]}")
        time.sleep(_WAIT_SECONDS)


def _renew(database: Database, holder: str, released: threading.Event) -> None:
    for renewal in count():
        if released.wait(_RENEW_SECONDS):
            return
        with suppress(Unavailable):
            if _holds(database, holder):
                database.command(f"ALTER TABLE phaseline.{_LOCK} MODIFY COMMENT '{holder} {renewal}'")


@contextmanager
def tables_locked(database: Database) -> Iterator[None]:
    if not database.is_shared:  # The data folder's lock is enough, and a crash frees that at once.
        yield
        return
    holder, released = uuid4().hex, threading.Event()
    _acquire(database, holder)
    renewing = threading.Thread(target=_renew, args=(database, holder, released))
    renewing.start()
    try:
        yield
    finally:
        released.set()
        renewing.join()
        with suppress(Unavailable):  # Then it lapses.
            if _holds(database, holder):
                database.command(f"DROP TABLE phaseline.{_LOCK} SYNC")
