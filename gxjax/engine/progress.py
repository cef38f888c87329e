"""Progress with a time estimate, on standard error, for passes that turn out to be long."""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 3.0
_SECONDS_BETWEEN_LOG_LINES = 30.0


def tracked(results: Iterable[T], total: int, label: str, warm_up: int) -> Iterator[T]:
    """Pass results through. The first `warm_up` include compilation, so they set no pace.

    A terminal gets one line that is redrawn; a log file gets a new line now and then.
    """
    interactive = sys.stderr is not None and sys.stderr.isatty()
    paced_from = time.monotonic()
    due, shown = paced_from + _QUIET_SECONDS, False
    try:
        for done, result in enumerate(results, start=1):
            now = time.monotonic()
            if done <= warm_up:
                paced_from = now
            elif now >= due and 2 * warm_up <= done < total:
                left = (now - paced_from) / (done - warm_up) * (total - done)
                if shown or left >= _QUIET_SECONDS:
                    line = (
                        f"{label}: {done / total:.0%}, about {timedelta(seconds=round(left))} left"
                    )
                    _show(f"\r\x1b[K{line}" if interactive else f"{line}\n")
                    due, shown = now + (0.2 if interactive else _SECONDS_BETWEEN_LOG_LINES), True
            yield result
    finally:
        if shown and interactive:
            _show("\r\x1b[K")


def _show(text: str) -> None:
    if sys.stderr is not None:
        with contextlib.suppress(OSError):  # a run outlasts whoever was watching it
            print(text, end="", file=sys.stderr, flush=True)
