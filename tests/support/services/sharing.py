"""Use one server for many tests, where starting it again would cost more than the tests do."""

from contextlib import ExitStack, contextmanager

from filelock import FileLock

from history.schema.migrate import migrate
from history.writer import close_gates


@contextmanager
def shared_by_processes(folder, name, start):
    """Yields the address that `start()` does. The first process to ask runs the server, until all have done with it."""
    folder.mkdir(exist_ok=True)
    turn, address = FileLock(folder / "turn"), folder / "address"
    with ExitStack() as held:
        with turn:
            if address.exists():
                held.enter_context(FileLock(folder / f"{name}.guest"))
            else:
                address.write_text(held.enter_context(start()))
                held.callback(_see_guests_out, turn, address)
            found = address.read_text()
        yield found


def _see_guests_out(turn, address):
    with turn:
        address.unlink()  # A latecomer starts a server of its own.
        guests = list(address.parent.glob("*.guest"))
    for guest in guests:
        with FileLock(guest):
            pass


class ReusedHistory:
    """Emptying the tables takes a tenth of the time of making them, so they are made again only if they changed."""

    def __init__(self, database):
        self._database, self._as_made = database, None

    def _definitions(self):
        # A table that was dropped or exchanged has another UUID.
        return self._database.rows(
            "SELECT name, engine, uuid, create_table_query, if(name = 'private_migrations', total_rows, 0)"
            " FROM system.tables WHERE database = 'phaseline' AND NOT startsWith(name, 'private_gate') ORDER BY name"
        )

    def emptied(self):
        if self._definitions() == self._as_made:
            close_gates(self._database)
            for name, engine, *_ in self._as_made:
                if engine != "View" and name != "private_migrations":
                    self._database.command(f"TRUNCATE TABLE phaseline.{name} SYNC")
                    self._database.command(f"SYSTEM START MERGES phaseline.{name}")
        else:
            self._database.command("DROP DATABASE IF EXISTS phaseline SYNC")
            migrate(self._database)
            self._as_made = self._definitions()
        return self._database
