"""What a collector has to remember across a restart."""

import json
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from schemas.errors import UserError


class Position:
    """JSON values by key, in a file that one process at a time may hold."""

    def __init__(self, file: Path) -> None:
        self._file = file
        try:
            file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._database = sqlite3.connect(file, timeout=0)
            self._database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                " CREATE TABLE IF NOT EXISTS position (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID; COMMIT"
            )
        except (OSError, sqlite3.Error) as error:
            if "locked" in str(error):
                raise UserError(f"this collector is already running with {file}; stop it first") from None
            raise self._unusable(error) from None

    def get(self, key: str, default: Any = None) -> Any:
        row = self._database.execute("SELECT value FROM position WHERE key = ?", [key]).fetchone()
        return json.loads(row[0]) if row else default

    def under(self, prefix: str) -> dict[str, Any]:
        """The values whose keys start with `prefix`, by the rest of their keys."""
        rows = self._database.execute(
            "SELECT key, value FROM position WHERE key >= ? AND key < ?", [prefix, f"{prefix}\U0010ffff"]
        )
        return {key.removeprefix(prefix): json.loads(value) for key, value in rows}

    def save(self, changes: Mapping[str, Any]) -> None:
        """Write all the changes to disk, or none. A value of None removes its key."""
        try:
            with self._database:
                for key, value in changes.items():
                    if value is None:
                        self._database.execute("DELETE FROM position WHERE key = ?", [key])
                    else:
                        self._database.execute("REPLACE INTO position VALUES (?, ?)", [key, json.dumps(value)])
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def close(self) -> None:
        self._database.close()

    def _unusable(self, error: Exception) -> UserError:
        return UserError(f"cannot keep the collector's position in {self._file} ({error}); check --data-dir")
