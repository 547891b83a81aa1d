"""A tone says how a state should strike a reader."""

from typing import Literal, get_args

Tone = Literal["bad", "warning", "busy", "none", "good"]
TONES: tuple[Tone, ...] = get_args(Tone)  # the worst first

_WORDS: dict[Tone, str] = {
    "bad": """
        Failed Rejected failed boot_failed start_failed stop_failed upload_failed dead_lettered abandoned unreachable
        unreadable rejected timed_out lost terminated
    """,
    "warning": "RunningDegraded RollingBack StoppedPartial unknown vanished retrying expired reclaimed paused pending",
    "busy": """
        Starting Updating Draining Deleting selected scheduled initializing cloned booting starting stopping cleanup
    """,
    "good": """
        Running RunningAll running ready recording active open ok reachable completed succeeded uploaded released
        resolved deleted
    """,
}
USUAL_TONES = {word: tone for tone, words in _WORDS.items() for word in words.split()}  # of the built-in states
