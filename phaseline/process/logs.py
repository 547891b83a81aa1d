"""What long-running commands log, with its secrets masked."""

import json
import logging
import sys
import threading
import traceback
from types import TracebackType
from typing import Literal

from schemas.masking import mask
from schemas.times import SECOND, format_time

LogFormat = Literal["text", "json"]

# The libraries log each retry, and some log addresses. What they cannot get past reaches the user as one error.
_LEVELS = {
    **dict.fromkeys(["aiokafka", "clickhouse_connect", "urllib3", "jgo", "httpx"], logging.CRITICAL),
    **dict.fromkeys(["faust", "mode"], logging.ERROR),
}


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask(super().format(record))


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(round(record.created * 1000) * (SECOND // 1000)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": mask(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = mask(self.formatException(record.exc_info))
        return json.dumps(line)


def start_logging(log_format: LogFormat) -> None:
    handler = logging.StreamHandler()
    text = _Text("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.setFormatter(_JsonLines() if log_format == "json" else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    for name, level in _LEVELS.items():
        logging.getLogger(name).setLevel(level)


def _print_traceback(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
    sys.stderr.write(mask("".join(traceback.format_exception(kind, error, trace))))


def mask_tracebacks() -> None:
    """Python prints an exception that nothing caught by itself, and not through the log."""

    def of_thread(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_type is not SystemExit:
            _print_traceback(failure.exc_type, failure.exc_value, failure.exc_traceback)

    sys.excepthook, threading.excepthook = _print_traceback, of_thread
    sys.unraisablehook = lambda failure: _print_traceback(failure.exc_type, failure.exc_value, failure.exc_traceback)


def announce(message: str, log_format: LogFormat) -> None:
    """Text is for a person, on standard output. As JSON it is a line of the log like any other."""
    if log_format == "json":
        logging.getLogger("phaseline").handle(logging.LogRecord("phaseline", logging.INFO, "", 0, message, (), None))
    else:
        print(message, flush=True)
