"""What this machine gives gxjax: its cores, and a place for caches."""

import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def count_cores() -> int:
    """Those that this process may use, which under a scheduler are not all."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gxjax"


_N_THREADS = min(count_cores(), 16)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(_N_THREADS, thread_name_prefix=f"gxjax-data-{process}")


def in_order(work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """Like `map`, on every core, and only a few items ahead of its consumer."""
    pool = _pool(os.getpid())
    return outcomes((pool.submit(work, item) for item in items), ahead=2 * _N_THREADS + 1)


def outcomes(started: Iterator[Future[Outcome]], ahead: int) -> Iterator[Outcome]:
    """Drawing from `started` starts a task. A short queue keeps threads busy in bounded memory."""
    waiting = deque(itertools.islice(started, ahead))
    while waiting:
        yield waiting.popleft().result()
        waiting.extend(itertools.islice(started, 1))
