"""Run `avdctl ps --json` over and over, and publish what it lists."""

import asyncio
import logging
import math
import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Any

from ingest.json_values import parse_json
from ingest.sources.avdctl.translate import SOURCE, failed_snapshot, translate
from ingest.sources.outbox import Outbox, heartbeat
from schemas.errors import BadRecord
from schemas.events import from_json_object
from schemas.masking import mask

_log = logging.getLogger(__name__)
TOPIC = "emulator"
COMMAND_SECONDS = 60
_MAX_OUTPUT = 1 << 20


class _Failed(Exception):
    """The text is the cause. It leaves out the command's arguments, which may hold a password."""


async def _read(stream: asyncio.StreamReader | None) -> bytes:
    """Read to the end, keeping no more than the limit. What is cut is no longer valid JSON."""
    kept = b""
    while stream and (piece := await stream.read(_MAX_OUTPUT)):
        kept = (kept + piece)[-_MAX_OUTPUT:]
    return kept


async def _output(command: Sequence[str], seconds: float) -> bytes:
    try:
        process = await asyncio.create_subprocess_exec(
            *command, "ps", "--json", stdin=DEVNULL, stdout=PIPE, stderr=PIPE, process_group=0
        )
    except OSError as error:
        raise _Failed(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        async with asyncio.timeout(seconds):
            output, errors, status = await asyncio.gather(_read(process.stdout), _read(process.stderr), process.wait())
    except (TimeoutError, asyncio.CancelledError) as error:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # What hangs is often adb, which avdctl has started.
        with suppress(TimeoutError):  # A daemon that has left the group may still hold the pipes.
            await asyncio.wait_for(process.communicate(), 2)
        if isinstance(error, TimeoutError):
            raise _Failed(f"{command[0]} did not finish in {seconds:g} seconds") from None
        raise
    if status:
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise _Failed(f"{command[0]} ended with status {status}: {mask(last_line[:4000])[:500]}".removesuffix(": "))
    return output


async def take_snapshot(command: Sequence[str], host: str, seconds: float = COMMAND_SECONDS) -> dict[str, Any]:
    # An emulator that becomes ready while the command runs may be missing from its list, and has not vanished.
    began = time.time_ns()
    try:
        snapshot = translate(parse_json(await _output(command, seconds)), host, began)
        from_json_object(snapshot, TOPIC, began)  # so that a wrong value is a failed snapshot, and not a lost one
    except _Failed as error:
        return failed_snapshot(host, began, str(error))
    except BadRecord as bad:
        return failed_snapshot(host, began, f"cannot read the output of {command[0]}: {bad.cause}")
    return snapshot


async def collect(command: Sequence[str], host: str, interval: float, outbox: Outbox) -> None:
    """Publish a snapshot and a heartbeat at each interval, until cancelled."""
    ttl, trouble = COMMAND_SECONDS + math.ceil(3 * interval), ""
    while True:
        due = time.monotonic() + interval
        snapshot = await take_snapshot(command, host)
        was, trouble = trouble, snapshot.get("message", "")
        if bool(was) != bool(trouble):
            _log.warning("host %s: %s", host, f"{trouble}; trying again until it works" if trouble else "working again")
        alive = heartbeat(ttl, not trouble, host=host, source=SOURCE, message=trouble, time=snapshot["time"])
        await outbox.deliver(TOPIC, [{**snapshot, "ttl": ttl}])
        await outbox.deliver(TOPIC, [alive])
        await asyncio.sleep(due - time.monotonic())
