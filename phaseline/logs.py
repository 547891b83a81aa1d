"""What long-running commands log."""

import logging

# The libraries log each retry, and some log addresses. What they cannot get past reaches the user as one error.
_LEVELS = {
    **dict.fromkeys(["aiokafka", "clickhouse_connect", "urllib3", "jgo", "httpx"], logging.CRITICAL),
    **dict.fromkeys(["faust", "mode"], logging.ERROR),
}


def start_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for name, level in _LEVELS.items():
        logging.getLogger(name).setLevel(level)
