"""A readiness probe that asks VERDICT_URL, and remembers the verdict in VERDICT_FILE for when Phaseline is down."""

import json
import os
import sys
from http.client import HTTPException
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

SECONDS = 2  # well within the probe's timeoutSeconds
WRONG_CALL = (200, 400, 401, 403)  # when the answer holds no verdict

Answer = tuple[int | None, str]  # the status if there was one, and the body or the trouble


def fetch(request: Request) -> Answer:
    try:
        try:
            response = build_opener(ProxyHandler({})).open(request)
        except HTTPError as error:
            response = error
        return response.status, response.read().decode(errors="replace")
    except (OSError, HTTPException) as error:
        return None, str(error)


def fetch_in_time(request: Request) -> Answer:
    # A socket's timeout would not cover a name lookup that hangs.
    answers: SimpleQueue[Answer] = SimpleQueue()
    Thread(target=lambda: answers.put(fetch(request)), daemon=True).start()
    try:
        return answers.get(timeout=SECONDS)
    except Empty:
        return None, f"no answer in {SECONDS} s"


def verdict_in(text: str) -> tuple[bool, str] | None:
    """The body decides, since a proxy with nothing behind it answers 503 too."""
    try:
        body = json.loads(text)
        return body["passed"] is True, body["message"]
    except (ValueError, KeyError, TypeError):
        return None


def judge(url: str, memory: Path) -> tuple[bool, str]:
    status, text = fetch_in_time(Request(url))
    if verdict := verdict_in(text):
        draft = memory.with_suffix(".new")
        draft.write_text(text, "utf-8")
        draft.replace(memory)
        return verdict
    trouble = f"{status} {text[:300]}" if status else text
    if memory.exists() and (last := verdict_in(memory.read_text("utf-8"))):
        return last[0], f"the last verdict stands: {last[1]} ({trouble})"
    if status in WRONG_CALL:
        return False, f"the call is wrong; check VERDICT_URL and open_routes ({trouble})"
    return True, f"no verdict yet ({trouble})"


if __name__ == "__main__":
    passed, why = judge(os.environ["VERDICT_URL"], Path(os.environ["VERDICT_FILE"]))
    print(why)
    sys.exit(0 if passed else 1)
