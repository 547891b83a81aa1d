"""Times on the command line."""

import time

import typer

from schemas.times import format_time, parse_query_time


def resolved(text: str) -> str:
    """An age becomes a time, so that several requests are about one instant."""
    return format_time(max(0, parse_query_time(text, time.time_ns())))


def checked_time(text: str | None) -> str | None:
    try:
        if text is not None:
            resolved(text)
    except (ValueError, OverflowError) as error:
        raise typer.BadParameter(f"{error}; or give an age such as -15m") from None
    return text
