"""Progress with a time estimate, on standard error, for passes that turn out to be long."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS, _SECONDS_BETWEEN_REDRAWS, _SECONDS_BETWEEN_LOG_LINES = 3.0, 0.2, 30.0


def tracked(results: Iterable[T], total: int, label: str, warm_up: int) -> Iterator[T]:
    """Pass results through. A terminal gets a bar, and a log file a new line now and then.

    The first `warm_up` results include compilation, so they set no pace.
    """
    interactive = sys.stderr is not None and sys.stderr.isatty()
    pause = _SECONDS_BETWEEN_REDRAWS if interactive else _SECONDS_BETWEEN_LOG_LINES
    paced_from = time.monotonic()
    due, show = paced_from + _QUIET_SECONDS, None
    with contextlib.ExitStack() as stack:
        for done, result in enumerate(results, start=1):
            now = time.monotonic()
            if done <= warm_up:
                paced_from = now
            elif now >= due and 2 * warm_up <= done < total:
                seconds = (now - paced_from) / (done - warm_up) * (total - done)
                if show or seconds >= _QUIET_SECONDS:
                    left, due = timedelta(seconds=round(seconds)), now + pause
                    with contextlib.suppress(OSError):  # a run outlasts whoever was watching it
                        show = show or (stack.enter_context(_bar()) if interactive else _log)
                        show(f"{label}: {done / total:.0%}, about {left} left", done / total)
            yield result


@contextlib.contextmanager
def _bar() -> Iterator[Callable[[str, float], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    bar = Progress(
        BarColumn(20),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("", total=1)
    bar.start()
    try:
        yield lambda text, share: bar.update(task, description=text, completed=share, refresh=True)
    finally:
        with contextlib.suppress(OSError):
            bar.stop()


def _log(text: str, share: float) -> None:
    """Print a line, since rich's bars write nothing to a file until they end."""
    if sys.stderr is not None:
        print(text, file=sys.stderr, flush=True)
