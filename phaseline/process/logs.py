"""What long-running commands log."""

import json
import logging
from typing import Literal

from schemas.times import SECOND, format_time

LogFormat = Literal["text", "json"]

# The libraries log each retry, and some log addresses. What they cannot get past reaches the user as one error.
_LEVELS = {
    **dict.fromkeys(["aiokafka", "clickhouse_connect", "urllib3", "jgo", "httpx"], logging.CRITICAL),
    **dict.fromkeys(["faust", "mode"], logging.ERROR),
}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(round(record.created * 1000) * (SECOND // 1000)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging(log_format: LogFormat) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.setFormatter(_JsonLines() if log_format == "json" else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    for name, level in _LEVELS.items():
        logging.getLogger(name).setLevel(level)


def announce(message: str, log_format: LogFormat) -> None:
    """Text is for a person, on standard output. As JSON it is a line of the log like any other."""
    if log_format == "json":
        logging.getLogger("phaseline").handle(logging.LogRecord("phaseline", logging.INFO, "", 0, message, (), None))
    else:
        print(message, flush=True)
