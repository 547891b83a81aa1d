"""Run the notifier: as a command, or as the child of `phaseline up`, which runs this module.

The child reads its orders from standard input, where no process list shows them. That pipe closes however the parent
ends, `kill -9` included, and the child then ends too.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from pydantic import SecretStr

from phaseline.client import Client
from phaseline.notify.receiver import receivers_of
from phaseline.notify.routes import Route
from phaseline.notify.running import keep_notifying
from phaseline.notify.store import open_store
from phaseline.process.logs import LogFormat, announce, mask_tracebacks, start_logging
from phaseline.process.supervisor import Supervisor
from schemas.errors import UserError

_log = logging.getLogger("phaseline.notify")
_RESTART_SECONDS = (1, 60)
_STOP_SECONDS = 15


@dataclass(frozen=True)
class Orders:
    routes: Sequence[Route]
    url: str
    token: SecretStr | None
    public_url: str
    data_folder: str
    log_format: LogFormat


def notify(orders: Orders, is_child: bool = False) -> None:
    """Runs until Ctrl-C or SIGTERM."""
    receivers = receivers_of(orders.routes)

    async def main(supervisor: Supervisor) -> None:
        store = supervisor.enter_context(open_store(Path(orders.data_folder), [each.address for each in receivers]))
        # A proxy that the environment names is for the receivers, and could not reach the parent.
        client = Client.of_url(orders.url, orders.token, trust_env=not is_child)
        await supervisor.enter_async_context(client)
        if not is_child:
            announce(f"The notifier is watching {client.place}. Ctrl-C stops it.", orders.log_format)
        await keep_notifying(supervisor, client, receivers, store, orders.public_url)

    start_logging(orders.log_format)
    asyncio.run(Supervisor().run(main, catch_signals=True))


async def keep_child(orders: Orders) -> None:
    """Start the notifier again whenever it ends, and stop it when cancelled."""
    line = msgspec.json.encode(orders, enc_hook=SecretStr.get_secret_value) + b"\n"
    variables = {name: value for name, value in os.environ.items() if not name.upper().startswith("PHASELINE_")}
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)  # so that it runs the same code
    pause, longest_pause = _RESTART_SECONDS
    while True:
        # In a session of its own, so that Ctrl-C reaches only the parent, which stops its parts in order.
        child = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", __name__, stdin=asyncio.subprocess.PIPE, env=variables, start_new_session=True
        )
        assert child.stdin
        started = time.monotonic()
        try:
            child.stdin.write(line)
            await child.wait()
        finally:
            child.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(child.wait(), _STOP_SECONDS)
        if time.monotonic() - started > longest_pause:
            pause = _RESTART_SECONDS[0]
        _log.warning("the notifier ended with status %s; starting it again in %d s", child.returncode, pause)
        await asyncio.sleep(pause)
        pause = min(2 * pause, longest_pause)


def _end_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait(_STOP_SECONDS)  # A receiver may keep a thread waiting.
    os._exit(1)


def _secret(_: type, value: Any) -> SecretStr:
    return SecretStr(value)


if __name__ == "__main__":
    mask_tracebacks()
    if given := sys.stdin.buffer.readline():
        threading.Thread(target=_end_with_parent, daemon=True).start()
        try:
            notify(msgspec.json.decode(given, type=Orders, dec_hook=_secret), is_child=True)
        except UserError as error:
            _log.error("%s", error)
            sys.exit(1)
